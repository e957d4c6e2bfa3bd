package tutorial

import (
	"context"
	"errors"
	"flag"
	"log"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	v1 "github.com/kubewait/kubewait/examples/tutorial/api/v1"
	"github.com/kubewait/kubewait/test/envtest"
)

var (
	server *rest.Config
	scheme = runtime.NewScheme()
)

func TestMain(m *testing.M) {
	flag.Parse()
	if testing.Short() {
		return // Every test here needs a control plane.
	}
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1.AddToScheme(scheme)); err != nil {
		log.Fatal(err)
	}
	plane, err := envtest.Start(context.Background(), envtest.Options{CRDPaths: []string{"config"}})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = plane.Stop() }()
	server = plane.Config()
	m.Run()
}
