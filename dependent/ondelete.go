package dependent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/objects"
	"github.com/kubewait/kubewait/waitfor"
)

// OnDelete declares a step that runs only while the owner is being deleted. It calls f
// until that reports Met, and the steps that it is [Step.After] are deleted only then.
// In f, the Value of such an Object or Objects step is what is stored in the cluster.
//
// Give it a [Step.Timeout] with [waitfor.Proceed], so that the owner can go even if f
// never succeeds, as when its namespace is being deleted. It is skipped if it is
// excluded or inactive, or if the owner is deleted with the Orphan policy.
//
// If the operator stops before Met is saved, f is called again: make it safe to repeat.
func OnDelete[O client.Object](name string, f func(context.Context, O) (condition.Verdict, error), m waitfor.Mode) *Step[O, struct{}] {
	return newStep[O, struct{}](name, onDeleteAction(forAnyOwner(f))).Mode(m).require(f != nil, "OnDelete needs a function")
}

type onDeleteAction ownerFunc

func (onDeleteAction) traits() traits {
	return traits{description: "an OnDelete step", shape: `(["%s"])`}
}

func (a onDeleteAction) prepare(_ context.Context, r *stepRun) (target, error) {
	return target{subject: ownerFunc(a).subject(r)}, nil
}

// runOnDelete runs an OnDelete step in teardown.
func (r *stepRun) runOnDelete(ctx context.Context) {
	owner, name := r.pass.owner, r.step.name
	if owner.Record(name).Finished {
		r.state, r.message, r.proceeds = StepReady, r.before.Text, true
		if r.before.Released {
			r.state = StepReleased
		}
	} else if r.awaitOnDelete(ctx); !r.proceeds {
		r.pass.recheckRemoval()
		return
	}
	// Earlier steps go next, so a restart must not call the function again.
	if err := owner.Save(ctx, false); err != nil {
		r.fail(err)
	}
}

func (r *stepRun) awaitOnDelete(ctx context.Context) {
	defer r.step.observe(time.Now())
	// This is outside the step's wait, so that its timeout cannot give up a function that was never called.
	if err := guard(ctx, func() error { return r.pass.checkForOrphaning(ctx) }); err != nil {
		r.block(err.Error())
		r.state, r.err = StepErrored, err // The summary then names this step, and not one that it holds.
		r.fail(err)
		return
	}
	var goal target
	skipped := false
	err := guard(ctx, func() (err error) {
		if skipped, err = r.skipsOnDelete(ctx); err == nil && !skipped {
			goal, err = r.step.action.prepare(ctx, r)
		}
		return err
	})
	switch {
	case skipped:
		r.state, r.proceeds = StepExcluded, true
		r.pass.waits.Remove(r.step.name)
		return
	case err != nil:
		r.reportFailure(ctx, deletionKey, err)
	default:
		r.readsStored = true
		r.conclude(r.pass.waits.Until(ctx, r.step.plainWait(goal.subject, deletionKey)))
	}
	if !r.proceeds {
		return
	}
	r.pass.owner.UpdateRecord(r.step.name, func(record *objects.StepRecord) {
		record.Finished = true
		record.SetOwner(r.pass.owner.Identity())
	})
	if r.state == StepReleased {
		r.pass.owner.Warn(ctx, eventGivenUp, fmt.Sprintf("Step %s is given up, and teardown goes on without it: %s", r.step.name, r.text()))
	}
}

func (r *stepRun) skipsOnDelete(ctx context.Context) (bool, error) {
	orphanedBecause := r.pass.memory.orphanedBecause()
	if orphanedBecause == "" {
		return r.wouldBeExcluded(ctx, map[*node]bool{})
	}
	if !r.memory.announced {
		r.memory.announced = true
		r.pass.owner.sayLeftInPlace(ctx, fmt.Sprintf("Step %s is skipped, because %s", r.step.name, orphanedBecause))
	}
	return true, nil
}

// wouldBeExcluded reports whether the step, or one that it requires, is switched off. In
// teardown no step has a value, so a function that needs one counts as switched on.
func (r *stepRun) wouldBeExcluded(ctx context.Context, asked map[*node]bool) (bool, error) {
	if asked[r.step] {
		return false, nil
	}
	asked[r.step] = true
	if r.inactive || r.activeErr != nil {
		return r.inactive, r.activeErr
	}
	for _, parent := range r.step.requires {
		if excluded, err := r.pass.runOf(parent).wouldBeExcluded(ctx, asked); excluded || err != nil {
			return excluded, err
		}
	}
	included, err := r.isIncluded(r.context(ctx))
	if errors.Is(err, ErrNoValue) {
		return false, nil
	}
	return err == nil && !included, err
}
