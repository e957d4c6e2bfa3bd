package dependent

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
)

// remove finds the step's objects by their labels, uncached, and never calls desired.
func (s *objectSet) remove(ctx context.Context, t *turn) (condition.Verdict, error) {
	// Memory adds those whose labels have been stripped.
	floors := map[client.ObjectKey]string{}
	for key, last := range t.memory.objects {
		floors[key] = last.resourceVersion
	}
	for _, where := range s.places(t) {
		found, err := t.list(ctx, where, t.name)
		if err != nil {
			return condition.Verdict{}, err
		}
		for i := range found {
			floors[client.ObjectKeyFromObject(&found[i])] = found[i].ResourceVersion
		}
	}
	sum := tally{kind: s.kind}
	byName := func(a, b client.ObjectKey) int { return strings.Compare(a.String(), b.String()) }
	for _, key := range slices.SortedFunc(maps.Keys(floors), byName) {
		verdict, err := t.removeObject(ctx, s.kind, key, floors[key])
		sum.add(key, verdict, err)
	}
	return sum.verdict(), sum.err()
}

// removeObject reports Met once the step has nothing more to do with the object.
func (t *turn) removeObject(ctx context.Context, k *kind, key client.ObjectKey, floor string) (condition.Verdict, error) {
	live, err := t.read(ctx, k, key, floor)
	if err == nil && live == nil && floor == "" {
		live, err = t.readLive(ctx, k, key)
	}
	for try := 1; err == nil && live != nil && t.answersFor(live); try++ {
		if try > maxTries {
			return condition.Verdict{}, errReadAgain
		}
		stays := t.keeps() || t.collected() && t.isReferencedBy(live)
		switch {
		case !t.teardown && t.wantedElsewhere(k, key):
			// It is moving to another step, which takes it over in a later pass.
			t.wake(time.Second)
			return pending("another step is yet to take it over"), nil
		case t.holds(k, live) || t.keeps() && t.isReferencedBy(live):
			_, err = t.release(ctx, live, t.keeps())
		case stays:
			return met("left in place"), nil
		case live.GetDeletionTimestamp() == nil:
			err = t.delete(ctx, live)
		case t.deletedWhen != nil:
			return t.deletedWhen.Evaluate(live), nil
		default:
			return condition.Deleted().Evaluate(live), nil
		}
		if err == nil || errors.Is(err, errReadAgain) {
			live, err = t.readLive(ctx, k, key)
		}
	}
	if err != nil && !meta.IsNoMatchError(err) {
		return condition.Verdict{}, err
	}
	delete(t.memory.objects, key)
	return met("gone"), nil
}

// answersFor reports whether obj is this step's to delete.
func (t *turn) answersFor(obj client.Object) bool {
	if step, labelled := obj.GetLabels()[t.flow.marks.step]; labelled && step != t.name {
		return false
	}
	if t.owns(obj) {
		return true
	}
	// Its marks have been stripped, and nobody has put others on it.
	_, claimed := obj.GetAnnotations()[t.flow.marks.owner]
	controller := metav1.GetControllerOfNoCopy(obj)
	return obj.GetUID() != "" && obj.GetUID() == t.memory.objects[client.ObjectKeyFromObject(obj)].uid &&
		!claimed && (controller == nil || t.refersToOwner(*controller))
}

func (t *turn) wantedElsewhere(k *kind, key client.ObjectKey) bool {
	for i := range t.turns {
		if other := &t.turns[i]; other != t && t.wantedBy(other.name, k, key) {
			return true
		}
	}
	return false
}

// delete deletes the object as it was read, and no other. It names a propagation
// policy because a Job's default is to leave its Pods behind.
func (t *turn) delete(ctx context.Context, obj client.Object) error {
	propagation := metav1.DeletePropagationBackground
	if t.foreground {
		propagation = metav1.DeletePropagationForeground
	}
	err := t.flow.waiter.Client().Delete(ctx, obj.DeepCopyObject().(client.Object), client.PropagationPolicy(propagation),
		client.Preconditions{UID: new(obj.GetUID()), ResourceVersion: new(obj.GetResourceVersion())})
	if apierrors.IsConflict(err) {
		return errReadAgain
	}
	return client.IgnoreNotFound(err)
}

// release takes the workflow's finalizer off obj, and with disown its reference to
// the owner too. It returns nil if the object is gone.
func (t *turn) release(ctx context.Context, obj client.Object, disown bool) (client.Object, error) {
	changes := map[string]any{"resourceVersion": obj.GetResourceVersion(), "finalizers": without(obj.GetFinalizers(), t.flow.marks.finalizer)}
	if disown {
		changes["ownerReferences"] = slices.DeleteFunc(slices.Clone(obj.GetOwnerReferences()), t.refersToOwner)
	}
	released := obj.DeepCopyObject().(client.Object)
	err := t.patchMetadata(ctx, released, changes)
	switch {
	case apierrors.IsConflict(err):
		return nil, errReadAgain
	case err != nil:
		return nil, client.IgnoreNotFound(err)
	}
	return released, nil
}
