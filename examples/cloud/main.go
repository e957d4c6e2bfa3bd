// Cloud runs an operator that gives each Shop a bucket and a database in a fake cloud on loopback, and prints
// what happens while a Shop is created, resized and deleted. The operator is in operator.go, resource.go and
// client.go. docs/outside-systems.md explains it.
//
//	go run ./examples/cloud [-v] [--kubeconfig FILE]
//
// Without --kubeconfig it starts a control plane of its own on loopback.
package main

import (
	"context"
	"embed"
	"errors"
	"net/http"
	"net/http/httptest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubewait/kubewait/condition"
	v1 "github.com/kubewait/kubewait/examples/cloud/api/v1"
	"github.com/kubewait/kubewait/examples/cloud/fakecloud"
	"github.com/kubewait/kubewait/examples/internal/demo"
)

//go:embed config/*.yaml
var manifests embed.FS

var example = demo.Example{Name: "cloud", Manifests: manifests, AddToScheme: v1.AddToScheme, Play: play}

var ready = condition.Status("Ready", metav1.ConditionTrue)

func main() { demo.Main(example) }

// newShop returns a Shop, and the Secret with the token of its account. Both have the token as their name.
func newShop(namespace, token string) (*v1.Shop, *corev1.Secret) {
	name := metav1.ObjectMeta{Namespace: namespace, Name: token}
	return &v1.Shop{ObjectMeta: name, Spec: v1.ShopSpec{Credentials: token, Size: 10}},
		&corev1.Secret{ObjectMeta: name, StringData: map[string]string{"token": token}}
}

func play(ctx context.Context, s *demo.Stage) error {
	const token = "books"
	cloud := fakecloud.New(func(string, *http.Request) {})
	server := httptest.NewServer(cloud)
	// The cloud lasts as long as the operator, which needs it to clean up after an interrupt.
	closeCloud := manager.RunnableFunc(func(ctx context.Context) error {
		<-ctx.Done()
		server.Close()
		return nil
	})
	err := errors.Join(s.Manager.Add(closeCloud), setup(s.Manager, server.URL),
		s.Follow(ctx, &v1.Shop{}, demo.Lifecycle, demo.Conditions))
	if err != nil {
		return err
	}
	s.StartOperator()

	shop, secret := newShop(s.Namespace, token)
	var before fakecloud.Usage
	for _, scene := range []struct {
		say   string
		do    func() error
		until condition.Condition
	}{
		{"Creating a Shop. It gets a bucket, which is then published.",
			func() error { return errors.Join(s.Client.Create(ctx, secret), s.Client.Create(ctx, shop)) },
			condition.Status("CDN", metav1.ConditionTrue)},
		{"Waiting for the database.", func() error { return nil }, ready},
		{"Resizing the database.", func() error { return resize(ctx, s.Client, shop) }, ready},
		{"Deleting the Shop.", func() error { return s.Client.Delete(ctx, shop) }, condition.Deleted()},
	} {
		s.Say("%s", scene.say)
		if err := scene.do(); err != nil {
			return err
		}
		if err := s.Await(ctx, shop, scene.until); err != nil {
			return err
		}
		after := cloud.Usage(token)
		calls := func(api string) int { return after.Calls[api] - before.Calls[api] }
		s.Say("Calls for that: %d to buckets, %d to the CDN, %d to databases. Databases in the cloud: %d.",
			calls(fakecloud.Buckets), calls(fakecloud.CDN), calls(fakecloud.Databases), after.Existing[fakecloud.Databases])
		before = after
	}
	return nil
}

func resize(ctx context.Context, c client.Client, shop *v1.Shop) error {
	return c.Patch(ctx, shop, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"size":20}}`)))
}
