package dependent

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/waitfor"
)

// deletionKey gives a deletion a deadline of its own.
const deletionKey = "delete"

// tearDown deletes every step, and lets the owner go once all are gone.
func (r *run) tearDown(ctx context.Context) bool {
	for i := range r.turns {
		r.turns[i].doomed = true
	}
	r.orphaned = sync.OnceValues(func() (bool, error) { return r.detectOrphaning(ctx) })
	r.deleteExcluded(ctx)
	if !r.summarize() {
		return false
	}
	if err := r.save(ctx, dropFinalizer); err != nil {
		r.failOnOwner(err)
		return false
	}
	r.flow.memories.forget(r.owner)
	return true
}

// deleteExcluded deletes the doomed steps, leaves first.
func (r *run) deleteExcluded(ctx context.Context) {
	if !slices.ContainsFunc(r.flow.nodes, func(n *node) bool { return r.turns[n.index].doomed }) {
		return
	}
	// Steps that are gone need no workers.
	limit := 1
	for i := range r.turns {
		t := &r.turns[i]
		if !t.doomed {
			continue
		}
		t.memory.plan = nil // Another step may now take its objects over.
		if t.inactive {
			continue
		}
		ctx := context.WithValue(ctx, turnKey{}, t)
		if err := guard(ctx, func() error { return t.askActive(ctx) }); !errors.Is(err, ErrNoValue) {
			t.activeErr = err
		}
		if !t.memory.gone && !t.inactive {
			limit = r.flow.concurrency
		}
	}
	walk(r.flow.nodes, leavesFirst, limit, func(n *node) {
		if t := &r.turns[n.index]; t.doomed {
			t.retreat(ctx)
		}
	})
}

// retreat gives a doomed step its turn.
func (t *turn) retreat(ctx context.Context) {
	for _, child := range t.children {
		if !t.turns[child.index].proceeds {
			t.block("waits for the deletion of " + child.name)
			return
		}
	}
	action, removes := t.action.(remover)
	if removes && !t.inactive && !t.memory.gone {
		defer t.observe(time.Now())
		if !t.awaitDeletion(context.WithValue(ctx, turnKey{}, t), action) {
			// No timeout policy may end a deletion, and a Resource has no events.
			t.wake(recheckAfter)
			return
		}
		t.forgetStep()
	}
	t.result = result{proceeds: true}
	switch {
	case t.inactive:
		t.state = StepInactive
	case !t.teardown:
		t.state = StepExcluded
	case removes && (t.keeps() || t.collected()):
		t.state = StepKept
	default:
		t.state = StepDeleted
		t.pass.Set(metav1.Condition{Type: t.name, Status: metav1.ConditionFalse, Reason: ReasonDeleted})
		return
	}
	t.pass.Remove(t.name)
}

func (t *turn) awaitDeletion(ctx context.Context, action remover) (gone bool) {
	if t.activeErr != nil {
		t.reportFailure(ctx, deletionKey, t.activeErr)
		t.proceeds = false
		return false
	}
	wait := t.wait(t.probe("deleting", func(ctx context.Context) (condition.Verdict, error) {
		if t.teardown {
			if _, err := t.orphaned(); err != nil {
				return condition.Verdict{}, err
			}
		}
		return action.remove(ctx, t)
	}), deletionKey)
	wait.Remember = 0
	if wait.OnTimeout == waitfor.Proceed() {
		wait.OnTimeout = waitfor.RequeueAfter(recheckAfter)
	}
	out := t.pass.Until(ctx, wait)
	t.conclude(out)
	if t.state == StepWaiting {
		t.state = StepDeleting
	}
	return out.Met()
}

// keeps reports whether a doomed step's resources must outlive the owner.
func (t *turn) keeps() bool {
	return t.cleanup == Retain || t.teardown && t.ownerMemory.orphaning.Load()
}

// collected reports whether a doomed step's resources are left to a garbage collector.
func (t *turn) collected() bool { return t.teardown && t.cleanup == GarbageCollect }
