package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

const (
	secretSize = 50_000
	// secretsLimit is the most that an operator may hold in all, in megabytes.
	secretsLimit = 5
	// touchedEvery says how many of the other Secrets change while an operator runs.
	touchedEvery = 10
)

var hasToken = condition.Field(".data.token")

// measureSecrets measures all that an operator adds to the heap for one Secret among many.
// It runs once, since the heap does not depend on the machine's load.
func measureSecrets(ctx context.Context, s *settings, t *table) error {
	for _, variant := range []struct {
		name        string
		annotations map[string]string
	}{
		{"", nil},
		{", each copied into an annotation", map[string]string{corev1.LastAppliedConfigAnnotation: strings.Repeat("x", secretSize)}},
	} {
		namespace, err := newNamespace(ctx)
		if err != nil {
			return err
		}
		among := secretStore{namespace, s.secrets, variant.annotations}
		if err := among.write(ctx, 1, func(ctx context.Context, obj client.Object) error { return testbed.Client().Create(ctx, obj) }); err != nil {
			return err
		}
		theirs, err := among.heapOf(ctx, secretByHand, false)
		if err != nil {
			return err
		}
		for _, side := range []struct {
			name     string
			operator operator
			applies  bool
		}{
			{"a wait", awaiting(secretWait), false},
			{"a step", running(secretStep), true},
		} {
			ours, err := among.heapOf(ctx, side.operator, side.applies)
			if err != nil {
				return err
			}
			work := fmt.Sprintf("one Secret among %s of %d kB%s: heap of %s", grouped(s.secrets), secretSize/1000, variant.name, side.name)
			t.add(heading{work, "metadata watch + live Get", megabytes, upToMegabytes(secretsLimit)}, ours, theirs)
		}
		if err := testbed.Client().DeleteAllOf(ctx, &corev1.Secret{}, client.InNamespace(namespace)); err != nil {
			return err
		}
	}
	return nil
}

// A secretStore is a namespace full of Secrets that the operator has no use for.
type secretStore struct {
	namespace   string
	size        int
	annotations map[string]string
}

// write sends a new version of every nth Secret.
func (s secretStore) write(ctx context.Context, nth int, send func(context.Context, client.Object) error) error {
	data := map[string][]byte{"payload": make([]byte, secretSize), "version": []byte(time.Now().String())}
	return inParallel(ctx, (s.size+nth-1)/nth, func(ctx context.Context, i int) error {
		secret := &corev1.Secret{ObjectMeta: named(s.namespace, fmt.Sprint("other-", i*nth)), Data: data}
		secret.Annotations = s.annotations
		return send(ctx, secret.DeepCopy()) // The reply is decoded into its maps.
	})
}

// heapOf returns what the operator adds to the heap.
func (s secretStore) heapOf(ctx context.Context, op operator, applies bool) (float64, error) {
	return heapAddedBy(func() (float64, error) { return s.heapWhenMet(ctx, op, applies) })
}

// heapWhenMet takes one owner from waiting to met, and returns the size of the whole heap at that point.
// It creates the Secret, unless the operator applies it.
func (s secretStore) heapWhenMet(ctx context.Context, op operator, applies bool) (heap float64, err error) {
	api, secret := testbed.Client(), newLogin(s.namespace)
	if !applies {
		if err := api.Create(ctx, secret); err != nil {
			return 0, err
		}
	}
	f := &fleet{namespace: s.namespace, size: 1, operator: op, journal: newJournal(1)}
	defer f.haltInto(&err)
	if err := f.startWaiting(ctx); err != nil {
		return 0, err
	}
	if err := s.write(ctx, touchedEvery, func(ctx context.Context, obj client.Object) error { return api.Update(ctx, obj) }); err != nil {
		return 0, err
	}
	issue := edit{"/api/v1/namespaces/" + s.namespace + "/secrets/" + secret.Name, `{"stringData":{"token":"not a real token"}}`}
	if _, err := f.costOf(ctx, script{Edits: []edit{issue}}, 0, 1); err != nil {
		return 0, err
	}
	heap = liveHeap()
	if err := f.halt(); err != nil {
		return 0, err
	}
	if err := api.Delete(ctx, secret); err != nil {
		return 0, err
	}
	owner := &ownerv1.Owner{ObjectMeta: named(s.namespace, ownerName(0))}
	if err := api.Patch(ctx, owner, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))); err != nil {
		return 0, err
	}
	return heap, api.Delete(ctx, owner)
}

func newLogin(namespace string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: named(namespace, subjectName(0)), Data: map[string][]byte{"payload": make([]byte, secretSize)}}
}

func secretWait(owner *ownerv1.Owner, _ *journal) waitfor.Wait {
	secret := &corev1.Secret{ObjectMeta: named(owner.Namespace, owner.Spec.Target)}
	return waitfor.Wait{Name: waitName, For: waitfor.Object(secret, hasToken), Timeout: time.Hour}
}

func secretStep() []step {
	desired := func(_ context.Context, owner *ownerv1.Owner) (*corev1.Secret, error) {
		return newLogin(owner.Namespace), nil
	}
	return []step{dependent.Object("Login", &corev1.Secret{}, desired).ReadyWhen(hasToken)}
}

// secretByHand caches only metadata, from which slimMetadata drops what is large.
func secretByHand(_ context.Context, mgr manager.Manager, j *journal) error {
	isAwaited := predicate.NewPredicateFuncs(func(obj client.Object) bool { return obj.GetName() == subjectName(0) })
	return forOwners(mgr).Watches(&corev1.Secret{}, enqueueNamespace(mgr.GetClient()), builder.OnlyMetadata, builder.WithPredicates(isAwaited)).
		Complete(checking(mgr.GetClient(), j, func(ctx context.Context, owner *ownerv1.Owner) (bool, error) {
			var secret corev1.Secret
			err := mgr.GetAPIReader().Get(ctx, client.ObjectKey{Namespace: owner.Namespace, Name: owner.Spec.Target}, &secret)
			return len(secret.Data["token"]) > 0, err
		}))
}

// slimMetadata is every cache's transform. Only secretByHand caches what it changes.
func slimMetadata(obj any) (any, error) {
	if metadata, ok := obj.(*metav1.PartialObjectMetadata); ok {
		metadata.Annotations, metadata.ManagedFields = nil, nil
	}
	return obj, nil
}
