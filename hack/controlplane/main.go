// Controlplane starts the control plane that the tests would get, installing it
// if need be, and prints the directory of its binaries.
package main

import (
	"context"
	"fmt"
	"log"
	"path/filepath"

	"github.com/kubewait/kubewait/test/envtest"
)

func main() {
	plane, err := envtest.Start(context.Background(), envtest.Options{})
	if err != nil {
		log.Fatal(err)
	}
	if err := plane.Stop(); err != nil {
		log.Fatal(err)
	}
	fmt.Println(filepath.Dir(plane.Kubectl()))
}
