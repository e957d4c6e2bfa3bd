package dependent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/objects"
	"github.com/kubewait/kubewait/waitfor"
)

// deletionKey gives a deletion a deadline of its own.
const deletionKey = "delete"

// removeSteps deletes the steps that are removing, last first.
func (p *pass) removeSteps(ctx context.Context) {
	nodes := p.workflow.graph.nodes
	if !slices.ContainsFunc(nodes, func(n *node) bool { return p.runOf(n).removing }) {
		return
	}
	workers := 1 // Steps that are gone need no more.
	for _, n := range nodes {
		r := p.runOf(n)
		if !r.removing {
			continue
		}
		r.memory.objects.DropPlan()
		if !r.inactive {
			if err := guard(ctx, func() error { return r.askActive(r.context(ctx)) }); !errors.Is(err, ErrNoValue) {
				r.activeErr = err
			}
		}
		if r.hasResourcesToRemove() {
			workers = p.workflow.concurrency
		}
	}
	walk(nodes, leavesFirst, workers, func(n *node) {
		r := p.runOf(n)
		if r.removing {
			r.remove(r.context(ctx))
		}
		r.noteUpToDate()
	})
}

func (r *stepRun) hasResourcesToRemove() bool {
	_, removes := r.step.action.(remover)
	return removes && !r.inactive && !r.memory.gone
}

// remove deletes the step's resources, once the steps after it allow that.
func (r *stepRun) remove(ctx context.Context) {
	if r.isHeldByLaterStep() {
		return
	}
	if r.pass.teardown && r.step.runsOnDelete() {
		r.runOnDelete(ctx)
		return
	}
	r.announceRemoval(ctx)
	if r.hasResourcesToRemove() {
		defer r.step.observe(time.Now())
		if !r.awaitDeletion(ctx) {
			r.pass.recheckRemoval()
			return
		}
		r.announceLeftInPlace(ctx)
		r.forgetResources()
	}
	r.message, r.err, r.proceeds = "", nil, true
	r.showRemoved()
}

// isHeldByLaterStep blocks the step while a later one may still need it.
func (r *stepRun) isHeldByLaterStep() bool {
	for _, child := range r.step.children {
		switch later := r.pass.runOf(child); {
		case !later.removing && !later.upToDate:
			r.awaitedFollower = child.name
		case later.awaitedFollower != "":
			r.awaitedFollower = later.awaitedFollower
		case later.removing && !later.proceeds:
			r.awaitedFollower = ""
			r.block("waits for the deletion of " + child.name)
			return true
		}
	}
	switch {
	case r.awaitedFollower == "":
		return false
	case r.hasResourcesToRemove() && r.before.Reason != "":
		r.block(fmt.Sprintf("waits for %s and the steps after it to be applied without it", r.awaitedFollower))
	default: // It has nothing to show, though earlier steps still wait.
		r.showRemoved()
	}
	return true
}

func (r *stepRun) showRemoved() {
	_, removes := r.step.action.(remover)
	switch {
	case r.inactive:
		r.state = StepInactive
	case !r.pass.teardown:
		r.state = StepExcluded
	case removes && (r.keepsResources() || r.leavesToCollector()):
		r.state = StepKept
	default:
		r.state = StepDeleted
		r.pass.waits.Set(metav1.Condition{Type: r.step.name, Status: metav1.ConditionFalse, Reason: ReasonDeleted})
		return
	}
	r.pass.waits.Remove(r.step.name)
}

func (r *stepRun) awaitDeletion(ctx context.Context) (gone bool) {
	if r.activeErr != nil {
		r.reportFailure(ctx, deletionKey, r.activeErr)
		r.proceeds = false
		return false
	}
	wait := r.step.plainWait(r.probe("deleting", func(ctx context.Context) (condition.Verdict, error) {
		if err := r.pass.checkForOrphaning(ctx); err != nil {
			return condition.Verdict{}, err
		}
		return r.step.action.(remover).remove(ctx, r)
	}), deletionKey)
	if wait.OnTimeout == waitfor.Proceed() {
		wait.OnTimeout = waitfor.RequeueAfter(objects.RecheckLater)
	}
	out := r.pass.waits.Until(ctx, wait)
	if r.conclude(out); r.state == StepWaiting {
		r.state = StepDeleting
	}
	return out.Met()
}

// recheckRemoval sets a timer, since no timeout policy may end a deletion and a Resource
// has no events.
func (p *pass) recheckRemoval() {
	p.owner.WakeAt(p.workflow.services.Clock.Now().Add(objects.RecheckLater))
}

// forgetResources notes that the step's resources are gone, or left for good.
func (r *stepRun) forgetResources() {
	r.memory.noteGone()
	if r.step.cleanup == Retain || r.pass.owner.Record(r.step.name).IsEmpty() {
		return
	}
	r.pass.owner.UpdateRecord(r.step.name, func(record *objects.StepRecord) {
		record.Namespaces, record.Failed, record.Replicas = nil, nil, nil
		if neverRunsAgain := r.step.objects.CreateOnly && !r.pass.teardown; !neverRunsAgain {
			record.Succeeded = nil
		}
	})
}

// keepsResources reports whether the step's resources must outlive the owner.
func (r *stepRun) keepsResources() bool {
	return r.step.cleanup == Retain || r.pass.teardown && r.pass.memory.orphanedBecause() != ""
}

// leavesToCollector reports whether the step's resources are left to a garbage collector.
func (r *stepRun) leavesToCollector() bool {
	return r.pass.teardown && r.step.cleanup == GarbageCollect
}
