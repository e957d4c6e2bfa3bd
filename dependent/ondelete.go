package dependent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/objects"
	"github.com/kubewait/kubewait/waitfor"
)

// OnDelete declares a step that runs only while the owner is being deleted. It calls f
// until that reports Met, and the steps that it is [Step.After] are deleted only then, even
// if the owner is deleted in the foreground. In f, the Value of such an Object or Objects
// step is what is stored in the cluster.
//
// Give it a [Step.Timeout] with [waitfor.Proceed], so that the owner can go even if f
// never succeeds, as when its namespace is being deleted. The claims, volumes, Namespaces
// and CRDs of the steps before it are then left in place. It is skipped if it is
// switched off, or if the owner is deleted with the Orphan policy.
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
	r.readStoredValues()
	return target{subject: ownerFunc(a).subject(r)}, nil
}

func (onDeleteAction) plan(ctx context.Context, r *stepRun) error {
	if !r.pass.teardown {
		return nil
	}
	if hasEnded, _ := r.hasOnDeleteEnded(); hasEnded {
		return nil
	}
	skipped, err := r.skipsOnDelete(ctx)
	if err == nil && !skipped {
		r.report(ctx, Run, "")
	}
	return err
}

func (r *stepRun) hasOnDeleteEnded() (hasEnded, wasGivenUp bool) {
	t := r.pass.recordedTeardown()
	return slices.Contains(t.Finished, r.step.name), slices.Contains(t.GivenUp, r.step.name)
}

// runOnDelete runs an OnDelete step in teardown.
func (m *removing) runOnDelete(ctx context.Context, r *stepRun) {
	p := m.pass
	if hasEnded, wasGivenUp := r.hasOnDeleteEnded(); hasEnded {
		r.progress = progress{state: StepReady, message: r.before.Text, proceeds: true}
		if wasGivenUp {
			r.state = StepReleased
		}
		return
	}
	defer r.step.observe(time.Now())
	var goal target
	skipped := false
	err := guard(ctx, func() (err error) {
		if m.unknownCascade != nil {
			return m.unknownCascade
		}
		if skipped, err = r.skipsOnDelete(ctx); err == nil && !skipped {
			goal, err = r.step.action.prepare(ctx, r)
		}
		return err
	})
	switch {
	case skipped:
		r.progress = progress{state: StepExcluded, proceeds: true}
		p.waits.Remove(r.step.name)
		return
	case err != nil: // No timeout may give up a function that was never called.
		r.failOutsideWait(err)
	default:
		r.await(ctx, r.step.plainWait(goal.subject, deletionKey), ReasonDeleting)
	}
	if !r.proceeds {
		p.recheckAfter(objects.RecheckLater)
		return
	}

	isGivenUp := r.state == StepReleased
	p.owner.update(func(record *record) {
		t := &record.Teardown
		if t.UID, t.Finished = p.memory.identity.UID, append(t.Finished, r.step.name); isGivenUp {
			t.GivenUp = append(t.GivenUp, r.step.name)
		}
	})
	if r.fail(p.owner.saveIfPossible(ctx, false)); isGivenUp {
		p.announce(ctx, corev1.EventTypeWarning, eventGivenUp, fmt.Sprintf("Step %s is given up, and teardown goes on without it: %s", r.step.name, r.text()))
		m.deciding.Lock()
		defer m.deciding.Unlock()
		p.decide(ctx, m.all)
	}
}

func (r *stepRun) skipsOnDelete(ctx context.Context) (bool, error) {
	orphanedBecause := r.pass.recordedTeardown().orphanedBecause()
	if orphanedBecause == "" {
		return r.wouldBeExcluded(ctx, map[*node]bool{})
	}
	r.pass.sayOnce(ctx, "kept "+r.step.name, fmt.Sprintf("Step %s is skipped, because %s", r.step.name, orphanedBecause))
	return true, nil
}

// wouldBeExcluded reports whether the step, or one that it requires, is switched off. In
// teardown no step has a value, so a function that needs one counts as switched on.
func (r *stepRun) wouldBeExcluded(ctx context.Context, asked map[*node]bool) (bool, error) {
	if asked[r.step] {
		return false, nil
	}
	asked[r.step] = true
	if r.standing == inactive || r.activeErr != nil {
		return r.standing == inactive, r.activeErr
	}
	for _, parent := range r.step.required {
		if excluded, err := r.pass.runOf(parent).wouldBeExcluded(ctx, asked); excluded || err != nil {
			return excluded, err
		}
	}
	isIncluded, err := r.isIncluded(r.context(ctx))
	if errors.Is(err, ErrNoValue) {
		return false, nil
	}
	return err == nil && !isIncluded, err
}
