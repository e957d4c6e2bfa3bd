package histories

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
)

// A teardown judges what follows the owner's deletion.
type teardown struct {
	ending
	// before is the situation just before the deletion.
	before situation
}

func (r *run) playEnding(ctx context.Context) error {
	end := teardown{r.history.ending, r.settled()}
	r.log.Logger().Info("EVENT", "number", r.event.Load(), "deletion", end.policy)
	if end.deletion.down {
		r.stopOperator()
	} else {
		r.operator.killAt(end.deletion.killAtWrite)
	}
	r.outside.noteEvent(event{}, end.before.model, end.before.model)
	if err := r.deleteOwner(ctx, end.ending); err != nil {
		return err
	}
	if end.deletion.down {
		if err := r.startOperator(0); err != nil {
			return err
		}
	}
	if err := r.settle(ctx, end.check, end.awaitedWhileHeld); err != nil {
		return err
	}

	r.event.Add(1)
	if end.isLetGo {
		return r.letGo(ctx, end)
	}
	if end.release.down {
		r.stopOperator()
	}
	r.backupsMayFinish.Store(true)
	release := event{changes: []change{{verb: resume}, {verb: mend}}, restart: end.release}
	if err := r.begin(ctx, release, end.before.after(release)); err != nil {
		return err
	}
	if err := r.settle(ctx, end.check, end.awaited); err != nil {
		return err
	}
	state := r.state()
	if end.mayGoUnseen() || r.mayDependOnRestarts {
		state = ""
	}
	r.states = append(r.states, "", state)
	return nil
}

func (r *run) deleteOwner(ctx context.Context, e ending) error {
	if e.isBusy {
		r.stopOperator()
		r.worker.Lock()
		defer r.worker.Unlock()
		if err := r.startOperator(0); err != nil {
			return err
		}
		r.operator.awaitWatchOfOwners()
	}
	if err := testbed.Client().Delete(ctx, r.blankOwner(), client.PropagationPolicy(e.policy)); err != nil || !e.isBusy {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, r.patience, true, func(ctx context.Context) (bool, error) {
		now, err := r.look(ctx)
		return now.unfinished() == "" || now.owner != nil && !slices.Contains(now.owner.Finalizers, metav1.FinalizerOrphanDependents), err
	})
}

// letGo removes the finalizer by hand. The owner then goes, and no object is left that cannot.
func (r *run) letGo(ctx context.Context, end teardown) error {
	if err := errors.Join(r.removeFinalizer(ctx), r.mendObjects(ctx)); err != nil {
		return err
	}
	return r.settle(ctx, func(situation) *fault { return nil }, func(w situation) *fault {
		if w.now.owner != nil {
			return broke(teardownIsExact, "the owner stays, though its finalizer was removed")
		}
		for _, o := range w.now.ids() {
			if stored := w.now.objects[o]; end.hasFinalizer() && stored.whole != nil && slices.Contains(stored.whole.GetFinalizers(), flowName) {
				return broke(teardownIsExact, "%s keeps the workflow's finalizer", o)
			}
		}
		return nil
	})
}

func (t teardown) orphans() bool { return t.policy == metav1.DeletePropagationOrphan }

// orphaningShows reports whether the operator can know of it: it saw the deletion, or an
// object has lost its reference.
func (t teardown) orphaningShows() bool {
	for o, stored := range t.before.now.objects {
		if stored.refersToOwner && t.before.isUndisturbed() && !t.mayHaveOldReferences(stored) && t.before.wanted()[o] != "" {
			return true
		}
	}
	return !t.mayGoUnseen()
}

// hasFinalizer reports whether the workflow has any say in the teardown.
func (t teardown) hasFinalizer() bool {
	return slices.Contains(t.before.now.owner.Finalizers, flowName)
}

// mayLackFinalizer reports whether a release may need one that the pause has kept it from adding.
func (t teardown) mayLackFinalizer() bool { return !t.hasFinalizer() && t.before.spec.Suspend }

func (m model) backups() []step {
	return slices.DeleteFunc(m.stepsThatAreOn(), func(s step) bool { return s.kind != backup })
}

// isData reports whether teardown needs consent to delete the object or resource with no backup.
func (m model) isData(o objectID, stored object) bool {
	isBackedUp := func(s step) bool {
		return s.kind == backup && slices.ContainsFunc(m.parents(s), func(parent step) bool {
			return parent.kind == external && (parent.id == stored.holder || m.comesAfter(parent, stored.holder))
		})
	}
	return m.holdsDataWithoutConsent(o, stored) ||
		o.isExternal() && !m.step(stored.holder).has(allowDataLoss) && slices.ContainsFunc(m.declared(), isBackedUp)
}

// lacksBackup reports whether the object holds data that stays, because a backup of it may have been given up.
func (w situation) lacksBackup(o objectID, stored object) bool {
	_, isDeclared := w.holderOf(stored)
	return w.isData(o, stored) && slices.ContainsFunc(w.backups(), func(s step) bool {
		coversIt := !isDeclared || w.comesAfter(s, stored.holder)
		return coversIt && s.has(timeoutProceed) && !w.now.progress[s.id].hasEnded
	})
}

// isMoving reports whether the spec has the object in another step than the one that holds it.
// The cleanup policy of either may then apply.
func (t teardown) isMoving(o objectID, stored object) bool {
	to := t.before.wanted()[o]
	return to != "" && to != stored.holder
}

// mayHaveOldReferences reports whether a release may have been kept from writing to the object. The garbage collector
// then goes by the owner references of an earlier release.
func (t teardown) mayHaveOldReferences(stored object) bool {
	_, isDeclared := t.before.holderOf(stored)
	return stored.refersToOwner && (!isDeclared || !t.before.isUndisturbed() || t.before.isOfAnInactiveStep(stored))
}

// whyKeep says why an object must outlast its owner, or returns "".
func (t teardown) whyKeep(w situation, o objectID, stored object) string {
	collectorIsFirst := t.policy == metav1.DeletePropagationForeground || !t.hasFinalizer()
	switch {
	case stored.isForeign():
		return "the workflow did not create it"
	case t.orphans() && t.orphaningShows():
		return "it was orphaned"
	case t.orphans() && w.isData(o, stored) && (!stored.refersToOwner || t.hasFinalizer()):
		return "it is data, and was orphaned"
	case w.isOfAnInactiveStep(stored) && !stored.refersToOwner:
		return "its step is inactive"
	case collectorIsFirst && t.mayHaveOldReferences(stored):
		return ""
	case w.isRetained(stored) && !t.isMoving(o, stored):
		return "it is retained"
	default:
		return ""
	}
}

func (t teardown) check(w situation) *fault {
	for _, o := range t.before.now.ids() {
		stored := t.before.now.objects[o]
		if found := cmp.Or(t.checkIsNotLost(w, o, stored), t.checkOwnerWaitsFor(w, o)); found != nil {
			return found
		}
	}
	return nil
}

func (t teardown) checkIsNotLost(w situation, o objectID, stored object) *fault {
	if !w.now.hasLost(o, stored) {
		return nil
	}
	if t.whyKeep(w, o, stored) != "" {
		return broke(nothingIsLost, "%s was deleted, though %s", o, t.whyKeep(w, o, stored))
	}
	if t.policy == metav1.DeletePropagationForeground && t.mayHaveOldReferences(stored) || t.mayLackFinalizer() {
		return nil
	}
	for _, s := range w.backups() {
		p := w.now.progress[s.id]
		mayBeGivenUp := s.has(timeoutProceed) && time.Since(p.earliestStart) >= deadline
		if !p.hasEnded && w.comesAfter(s, stored.holder) && (!mayBeGivenUp || w.lacksBackup(o, stored)) {
			return broke(nothingIsLost, "%s was deleted before the backup %s had finished", o, s.id)
		}
	}
	return nil
}

// holdsOwner reports whether the workflow has to wait for an object that cannot go.
func (t teardown) holdsOwner(w situation, o objectID) bool {
	stored := w.now.objects[o]
	holder, isDeclared := w.holderOf(stored)
	if !isDeclared || !stored.isStuck() || t.orphans() || t.mayGoUnseen() {
		return false
	}
	return w.isYetToBeDeletedBy(holder, o)
}

func (t teardown) checkOwnerWaitsFor(w situation, o objectID) *fault {
	if w.now.owner == nil && !t.mayLackFinalizer() && t.holdsOwner(w, o) {
		return broke(teardownIsExact, "the owner is gone, and %s is still terminating", o)
	}
	return nil
}

// awaitedWhileHeld is for the first part of the ending, in which the owner goes only if nothing holds it.
func (t teardown) awaitedWhileHeld(w situation) *fault {
	if w.now.owner == nil || w.spec.Suspend {
		return nil
	}
	if found := w.awaitedTimeout(); found != nil {
		return found
	}
	mayHold := func(o objectID) bool {
		stored := w.now.objects[o]
		return stored.isStuck() && (!w.countsAsGone(stored) || t.policy == metav1.DeletePropagationForeground)
	}
	waitsForEver := func(s step) bool { return !s.has(timeoutProceed) }
	if len(w.failing) > 0 || slices.ContainsFunc(w.now.ids(), mayHold) ||
		slices.ContainsFunc(w.backups(), waitsForEver) {
		return nil
	}
	return broke(teardownIsExact, "the owner stays, and nothing holds it")
}

func (t teardown) awaited(w situation) *fault {
	if w.now.owner != nil {
		return broke(teardownIsExact, "the owner stays")
	}
	if t.orphans() || t.mayLackFinalizer() {
		return nil
	}
	for _, s := range w.backups() {
		p := w.now.progress[s.id]
		if !p.hasEnded && p.state != dependent.StepReleased {
			return broke(teardownIsExact, "the backup %s was not taken", s.id)
		}
	}
	for _, o := range w.now.ids() {
		stored := w.now.objects[o]
		_, isDeclared := w.holderOf(stored)
		mayStay := t.whyKeep(w, o, stored) != "" || w.isRetained(stored) || w.lacksBackup(o, stored) ||
			t.mayGoUnseen() && w.isData(o, stored) ||
			t.isMoving(o, stored) && w.step(w.wanted()[o]).retains() || o.isExternal() && !isDeclared
		if !mayStay {
			return broke(teardownIsExact, "%s of %s stays", o, stored.holder)
		}
	}
	return nil
}
