package workflows

import (
	"context"
	"fmt"
	"sync/atomic"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/waitfor"
)

var (
	met     = condition.Verdict{State: condition.Met}
	pending = condition.Verdict{State: condition.Pending, Message: "not yet"}
)

// from adapts a function that cannot fail.
func from[D any](desired func(*App) D) func(context.Context, *App) (D, error) {
	return func(_ context.Context, app *App) (D, error) { return desired(app), nil }
}

func isOn(_ context.Context, app *App) (bool, error) { return app.Spec.Target != "off", nil }

// configStep keeps the owner's value in the ConfigMap that at names.
func configStep(name string, at *corev1.ConfigMap) *dependent.Step[*App, *corev1.ConfigMap] {
	where := named(at.Namespace, at.Name)
	return dependent.Object(name, &corev1.ConfigMap{}, from(func(app *App) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: where, Data: map[string]string{"value": app.Spec.Value}}
	}))
}

// shardsStep has as many ConfigMaps as the owner's count.
func shardsStep() *dependent.Step[*App, []*corev1.ConfigMap] {
	return dependent.Objects("Shards", &corev1.ConfigMap{}, from(func(app *App) (shards []*corev1.ConfigMap) {
		for i := range app.Spec.Count {
			shards = append(shards, configMapAt("", fmt.Sprint("shard-", i)))
		}
		return shards
	}))
}

// webStep leaves replicas to others, and spells a quantity as the server does not.
func webStep() *dependent.Step[*App, *appsv1.Deployment] {
	return dependent.Object("Web", &appsv1.Deployment{}, from(deploymentOf))
}

func deploymentOf(app *App) *appsv1.Deployment {
	labels := map[string]string{"app": "web"}
	return &appsv1.Deployment{ObjectMeta: named("", "web"), Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "web", Image: "web:v" + app.Spec.Value,
			Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"cpu": resource.MustParse("1000m")}},
		}}}},
	}}
}

func customStep(name string, kind testbed.Kind) *dependent.Step[*App, *unstructured.Unstructured] {
	return dependent.Object(name, kind.Object("", ""), from(func(app *App) *unstructured.Unstructured {
		obj := kind.Object("", "custom")
		obj.Object["spec"] = map[string]any{"value": app.Spec.Value, "sizes": []int{1, 2}}
		return obj
	}))
}

// secretStep waits for a Secret that the test provides.
func secretStep() *dependent.Step[*App, *corev1.Secret] {
	return dependent.Wait("Login", func(_ context.Context, app *App) (*corev1.Secret, waitfor.Subject, error) {
		secret := &corev1.Secret{ObjectMeta: named(app.Namespace, "login")}
		return secret, waitfor.Object(secret, condition.Exists()), nil
	})
}

// A database is an external resource that is ready, and gone, at once.
type database struct{ exists atomic.Bool }

func (d *database) Ensure(context.Context, *App) (string, condition.Verdict, error) {
	d.exists.Store(true)
	return "db.example.com", met, nil
}

func (d *database) Delete(context.Context, *App) (condition.Verdict, error) {
	d.exists.Store(false)
	return met, nil
}

func (d *database) step() *dependent.Step[*App, string] {
	return dependent.External("Database", d, waitfor.Await())
}
