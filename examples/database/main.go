// Database runs the operator of a three-member store, and prints what the API server
// stores while a Database is created, upgraded, grown and deleted. The operator is in
// operator/ and its objects are in store/; this file only stages the demo.
//
//	go run ./examples/database [--plan] [-v] [--kubeconfig FILE]
//
// With --plan, the operator in handwritten/ creates a Database instead, and the demo prints
// what a takeover would change.
//
// Without --kubeconfig it starts a control plane of its own on loopback, which needs
// kube-controller-manager.
package main

import (
	"context"
	"embed"
	"errors"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	v1 "github.com/kubewait/kubewait/examples/database/api/v1"
	"github.com/kubewait/kubewait/examples/database/fakestore"
	"github.com/kubewait/kubewait/examples/database/operator"
	"github.com/kubewait/kubewait/examples/database/store"
	"github.com/kubewait/kubewait/examples/internal/demo"
)

//go:embed config/*.yaml
var manifests embed.FS

var database = demo.Example{
	Name: "database", Manifests: manifests, AddToScheme: v1.AddToScheme, Workloads: true, NoSimulation: true, Play: play, Plan: plan,
}

func main() { demo.Main(database) }

func storeConfig(s *demo.Stage) store.Config {
	return store.Config{Admin: fakestore.New(s.Client, s.Say), Retry: 500 * time.Millisecond, BackupTimeout: 30 * time.Second}
}

// newDatabase has an image that starts on any cluster. No real database runs.
func newDatabase(s *demo.Stage) *v1.Database {
	return &v1.Database{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: "orders"},
		Spec:       v1.DatabaseSpec{Image: "nginx:1.28", StorageGiB: 1, TLS: true},
	}
}

func play(ctx context.Context, s *demo.Stage) error {
	errs := []error{
		operator.Setup(s.Manager, storeConfig(s)),
		s.Follow(ctx, &v1.Database{}, demo.Lifecycle, readyCondition),
		s.Follow(ctx, &corev1.PersistentVolumeClaim{}, demo.Lifecycle, capacity),
	}
	for _, kind := range []client.Object{&corev1.Secret{}, &appsv1.StatefulSet{}, &corev1.Pod{}, &batchv1.Job{}} {
		errs = append(errs, s.Follow(ctx, kind, demo.Lifecycle))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	s.StartOperator()

	db := newDatabase(s)
	edit := func(spec string) func() error {
		return func() error {
			return s.Client.Patch(ctx, db, client.RawPatch(types.MergePatchType, []byte(`{"spec":`+spec+`}`)))
		}
	}
	ready := condition.Status("Ready", metav1.ConditionTrue)

	for _, scene := range []struct {
		say   string
		do    func() error
		until condition.Condition
	}{
		{"Creating a Database with TLS. Its members start together, and are then bootstrapped.",
			func() error { return s.Client.Create(ctx, db) }, ready},
		{"Suspending it, with a new image and no TLS. Nothing changes.",
			edit(`{"suspend":true,"image":"nginx:1.29","tls":false}`), condition.Status("Ready", metav1.ConditionFalse)},
		{"Resuming it. The members restart one at a time, and the certificate goes last.",
			edit(`{"suspend":false}`), ready},
		{"Growing its volumes. The StatefulSets are replaced, and the Pods stay.",
			edit(`{"storageGiB":2}`), ready},
		{"Deleting it. A last backup comes first.",
			func() error { return s.Client.Delete(ctx, db) }, condition.Deleted()},
	} {
		s.Say("%s", scene.say)
		if err := scene.do(); err != nil {
			return err
		}
		if err := s.Await(ctx, db, scene.until); err != nil {
			return err
		}
	}
	for _, claim := range store.Claims(db) {
		if err := s.Await(ctx, claim, condition.Deleted()); err != nil {
			return err
		}
	}
	s.Say("The Database is gone. The backup's Job stays as a record.")
	return nil
}

// readyCondition leaves out the condition of each step, since Ready names the one that holds.
func readyCondition(before, after *unstructured.Unstructured) []string {
	for _, line := range demo.Conditions(before, after) {
		if rest, isReady := strings.CutPrefix(line, "Ready "); isReady {
			return []string{"Ready " + strings.Replace(strings.TrimSpace(rest), "database.kubewait.example/store: ", "", 1)}
		}
	}
	return nil
}

func capacity(before, after *unstructured.Unstructured) []string {
	if before == nil || after == nil {
		return nil
	}
	was, _, _ := unstructured.NestedString(before.Object, "status", "capacity", "storage")
	is, _, _ := unstructured.NestedString(after.Object, "status", "capacity", "storage")
	if is == was {
		return nil
	}
	return []string{"holds " + is}
}
