package envtest_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/test/envtest"
)

func ExampleStart() {
	ctx := context.Background()
	plane, err := envtest.Start(ctx, envtest.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = plane.Stop() }()

	c, err := client.New(plane.Config(), client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	var ns corev1.Namespace
	if err := c.Get(ctx, client.ObjectKey{Name: "default"}, &ns); err != nil {
		log.Fatal(err)
	}
	fmt.Println(ns.Name, ns.Status.Phase)
	// Output: default Active
}
