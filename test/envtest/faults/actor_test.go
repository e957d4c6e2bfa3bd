package faults

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

// An actor is the truth about one owner, from its creation to its deletion.
type actor struct {
	role
	born time.Time
	// released is set just before the subject is made ready.
	released atomic.Bool
	// releasedAt is when that was.
	releasedAt atomic.Pointer[time.Time]
	// foundMet is set once a reconcile has been told that the wait is met.
	foundMet atomic.Bool
	// unruly is set once the test edits the stored times or takes readiness back.
	unruly atomic.Bool
	// flickers is set for an owner whose subject is ready for moments before its release.
	flickers atomic.Bool

	// Only checkVersion uses these. storedMet is set once a stored version has been met.
	storedMet bool
	pause     pauseHistory

	// Only the test's goroutine uses these.
	uid     types.UID
	deleted bool
}

func (w *world) actorOf(owner *ownerv1.Owner) *actor {
	a, _ := w.actors.Load(owner.Spec.Target)
	return a.(*actor)
}

func (w *world) named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.namespace, Name: name}
}

func (w *world) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: w.namespace, Name: name}
}

func (w *world) newOwner(r role) (*ownerv1.Owner, *actor) {
	id, a := strconv.FormatInt(w.serial.Add(1), 10), &actor{role: r, born: time.Now()}
	w.actors.Store(id, a)
	return &ownerv1.Owner{ObjectMeta: w.named(r.name), Spec: ownerv1.OwnerSpec{Target: id}}, a
}

// create makes an owner whose subject is not ready. It does nothing while an
// earlier owner has the name.
func (w *world) create(r role) {
	if _, err := w.stored(r.name); !apierrors.IsNotFound(err) {
		require.NoError(w.t, err)
		return
	}
	if r.subject != aProbe {
		w.createSubject(r.name)
	}
	w.createOwner(r)
}

func (w *world) createOwner(r role) {
	owner, a := w.newOwner(r)
	require.NoError(w.t, testbed.Client().Create(w.t.Context(), owner))
	a.uid, w.cast[r.name] = owner.UID, a
}

// createSubject gives the ConfigMap data. One with none may have been stripped by the cache,
// so each of its events would wake the owner, even under VerdictOnly.
func (w *world) createSubject(name string) {
	subject := &corev1.ConfigMap{ObjectMeta: w.named(name), Data: map[string]string{"readyFor": "nobody yet"}}
	subject.Labels = map[string]string{subjectLabel: name}
	require.NoError(w.t, client.IgnoreAlreadyExists(testbed.Client().Create(w.t.Context(), subject)))
}

func (w *world) deleteSubject(name string) {
	require.NoError(w.t, client.IgnoreNotFound(testbed.Client().Delete(w.t.Context(), &corev1.ConfigMap{ObjectMeta: w.named(name)})))
}

// release makes the owner's subject ready, for good.
func (w *world) release(name string) {
	a := w.cast[name]
	if a.deleted || a.released.Load() {
		return
	}
	a.releasedAt.Store(new(time.Now()))
	a.released.Store(true)
	switch {
	case a.awaitsAbsence():
		w.deleteSubject(name)
	case a.subject != aProbe:
		require.NoError(w.t, w.markReady(name, a.uid))
	case a.every == 0:
		w.notify(name)
	}
}

func (w *world) markReady(name string, uid types.UID) error {
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"data":{"readyFor":%q}}`, uid))
	return testbed.Client().Patch(w.t.Context(), &corev1.ConfigMap{ObjectMeta: w.named(name)}, patch)
}

// tryToReopen takes readiness back from a wait with Once that is stored as met, and gives
// its owner a new generation.
func (w *world) tryToReopen(name string) {
	if owner, err := w.stored(name); err == nil && standingOf(owner).Reason == waitfor.ReasonMet {
		require.NoError(w.t, w.markReady(name, "nobody"))
		w.patchOwner(name, `{"spec":{"value":"changed"}}`)
	}
}

// patchOwner does nothing if the owner is gone.
func (w *world) patchOwner(name, patch string) {
	err := testbed.Client().Patch(w.t.Context(), &ownerv1.Owner{ObjectMeta: w.named(name)}, client.RawPatch(types.MergePatchType, []byte(patch)))
	require.NoError(w.t, client.IgnoreNotFound(err))
}

func (w *world) delete(name string) {
	a := w.cast[name]
	require.NoError(w.t, client.IgnoreNotFound(testbed.Client().Delete(w.t.Context(), &ownerv1.Owner{ObjectMeta: w.named(name)})))
	a.deleted = true
	if a.awaitsAbsence() {
		a.released.Store(true) // A lagging cache may show it beside the absence that its successor waits for.
	}
}

func (w *world) stored(name string) (*ownerv1.Owner, error) {
	owner := &ownerv1.Owner{}
	return owner, testbed.Client().Get(w.t.Context(), w.key(name), owner)
}

func (w *world) mustGet(name string) *ownerv1.Owner {
	owner, err := w.stored(name)
	require.NoError(w.t, err)
	return owner
}

// standing is a wait's condition, with its suffix read.
type standing struct {
	metav1.Condition
	reschedule.Progress
}

func standingIn(c metav1.Condition) standing {
	progress, _ := reschedule.ProgressOf(c)
	return standing{c, progress}
}

func standingOf(owner *ownerv1.Owner) standing {
	var annotation struct{ Waits []metav1.Condition }
	_ = json.Unmarshal([]byte(owner.Annotations["kubewait/waits"]), &annotation) // Only StoreAnnotation has one.
	if c := meta.FindStatusCondition(append(annotation.Waits, owner.Status.Conditions...), waitName); c != nil {
		return standingIn(*c)
	}
	return standing{}
}

func (s standing) String() string { return s.Reason + " " + strconv.Quote(s.Message) }

func (s standing) inProgress() bool {
	return s.Reason == waitfor.ReasonWaiting || s.Reason == waitfor.ReasonCheckFailed
}

// awaitStanding returns the owner's stored wait once ok accepts it.
func (w *world) awaitStanding(name, what string, ok func(standing) bool) (s standing) {
	w.t.Helper()
	w.await(what, func() error {
		owner, err := w.stored(name)
		if s = standingOf(owner); err == nil && !ok(s) {
			return fmt.Errorf("%s is %v", name, s)
		}
		return err
	})
	return s
}

func (w *world) awaitReason(name, reason string) standing {
	w.t.Helper()
	return w.awaitStanding(name, "the wait comes to be "+reason, func(s standing) bool { return s.Reason == reason })
}

// awaitEnds waits until each owner is where its subject leads. It touches nothing,
// so a lost wake-up or timer stays lost.
func (w *world) awaitEnds() {
	w.t.Helper()
	w.await("every wait ends", func() error {
		var owners ownerv1.OwnerList
		if err := testbed.Client().List(w.t.Context(), &owners, client.InNamespace(w.namespace)); err != nil {
			return err
		}
		var errs []error
		for i := range owners.Items {
			errs = append(errs, w.unfinished(&owners.Items[i]))
		}
		return errors.Join(errs...)
	})
}

// waitThenMeet creates an owner, lets it come to wait, and releases it.
func (w *world) waitThenMeet(r role) {
	w.t.Helper()
	w.create(r)
	w.awaitEnds()
	w.release(r.name)
	w.awaitEnds()
}

func (w *world) unfinished(owner *ownerv1.Owner) error {
	a, s := w.actorOf(owner), standingOf(owner)
	switch released := a.released.Load(); {
	case a.deleted:
		return fmt.Errorf("%s is never torn down: %v", a.name, owner.Status.Conditions)
	case released && s.Reason != waitfor.ReasonMet:
		return fmt.Errorf("the subject of %s is ready, but the wait is %v", a.name, s)
	case released && a.workflow && !meta.IsStatusConditionTrue(owner.Status.Conditions, "Ready"):
		return fmt.Errorf("%s is never ready: %v", a.name, owner.Status.Conditions)
	case released && a.workflow:
		return w.incomplete(owner)
	case !released && a.runsOut() && s.Reason != waitfor.ReasonTimedOut:
		return fmt.Errorf("the deadline of %s is lost: %v", a.name, s)
	case !released && !a.runsOut() && s.Reason != waitfor.ReasonWaiting:
		return fmt.Errorf("%s should be waiting, but is %v", a.name, s)
	}
	return nil
}
