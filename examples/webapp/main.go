// Webapp runs an operator whose whole reconciler is a workflow, and prints what
// the API server stores while an App is created, upgraded, taken off its Ingress
// and deleted. The operator is in operator.go, desired.go and database.go; the
// other files only stage the demo.
//
//	go run ./examples/webapp [-v] [--kubeconfig FILE]
//
// Without --kubeconfig it starts a control plane of its own on loopback.
package main

import (
	"context"
	"embed"
	"errors"
	"net/http/httptest"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/examples/internal/demo"
	v1 "github.com/kubewait/kubewait/examples/webapp/api/v1"
)

//go:embed config/*.yaml
var manifests embed.FS

var webapp = demo.Example{Name: "webapp", Manifests: manifests, AddToScheme: v1.AddToScheme, Workloads: true, Play: play}

func main() { demo.Main(webapp) }

func play(ctx context.Context, s *demo.Stage) error {
	cloud := httptest.NewServer(newCloud(s.Say))
	// The cloud lasts as long as the operator, which needs it to clean up after an interrupt.
	closeCloud := manager.RunnableFunc(func(ctx context.Context) error {
		<-ctx.Done()
		cloud.Close()
		return nil
	})

	errs := []error{s.Manager.Add(closeCloud), setup(s.Manager, cloud.URL), s.Follow(ctx, &v1.App{}, demo.Lifecycle, demo.Conditions)}
	for _, kind := range []client.Object{&batchv1.Job{}, &appsv1.Deployment{}, &corev1.Service{}, &networkingv1.Ingress{}} {
		errs = append(errs, s.Follow(ctx, kind, demo.Lifecycle))
	}
	if s.Simulate {
		errs = append(errs, simulateWorkloads(s.Manager, s.Client))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	s.StartOperator()

	name := metav1.ObjectMeta{Namespace: s.Namespace, Name: "shop"}
	app := &v1.App{ObjectMeta: name, Spec: v1.AppSpec{Image: "nginx:1.28", Credentials: "shop-login", Host: "shop.example.com"}}
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: app.Spec.Credentials},
		StringData: map[string]string{"password": "only-for-the-demo"},
	}
	edit := func(change func(*v1.AppSpec)) error {
		before := app.DeepCopy()
		change(&app.Spec)
		return s.Client.Patch(ctx, app, client.MergeFrom(before))
	}
	ready := condition.Status("Ready", metav1.ConditionTrue)

	for _, scene := range []struct {
		say   string
		do    func() error
		until condition.Condition
	}{
		{"Creating an App. Every step waits for a Secret that does not exist yet.",
			func() error { return s.Client.Create(ctx, app) }, condition.Status("Ready", metav1.ConditionFalse)},
		{"Creating the Secret. The steps follow in order.",
			func() error { return s.Client.Create(ctx, secret) }, ready},
		{"Upgrading the App. A new Job migrates the database before the Deployment changes.",
			func() error { return edit(func(spec *v1.AppSpec) { spec.Image = "nginx:1.29" }) }, ready},
		{"Switching the Ingress off.",
			func() error { return edit(func(spec *v1.AppSpec) { spec.Host = "" }) }, ready},
		{"Deleting the App. Its resources go in reverse order.",
			func() error { return s.Client.Delete(ctx, app) }, condition.Deleted()},
	} {
		s.Say("%s", scene.say)
		if err := scene.do(); err != nil {
			return err
		}
		if err := s.Await(ctx, app, scene.until); err != nil {
			return err
		}
	}
	s.Say("The App is gone, and so is its database. The user's Secret stays.")
	return nil
}
