package pass

import (
	"context"
	"slices"
	"time"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/record"
	"github.com/kubewait/kubewait/dependent/internal/removal"
	"github.com/kubewait/kubewait/internal/engine"
	"github.com/kubewait/kubewait/waitfor"
)

// deletionKey gives a deletion a deadline of its own.
const deletionKey = "delete"

// awaitDeletion deletes a step's resources whenever its wait for that is due, and hands the wait the
// verdict. The state is Deleted once they are gone.
func awaitDeletion(
	ctx context.Context, run *stepRun, survey *removal.Survey, surveyed *removal.SurveyedStep,
) (result Result) {
	defer run.observeDuration(time.Now())
	options := run.plainWait(deletionKey)
	if options.OnTimeout == waitfor.Proceed() { // No policy lets a deletion be skipped.
		options.OnTimeout = waitfor.RequeueAfter(apply.RecheckLater)
	}
	if surveyed.SwitchErr != nil && survey.HasWork(surveyed) {
		result.Progress = failCheck(ctx, run, options, surveyed.SwitchErr)
		return result
	}
	wait := openWait(ctx, run, options, engine.OpenOptions{Subject: "deleting"}, record.ReasonDeleting)
	for checks := 0; wait.Next(); checks++ {
		switch ctx := wait.Context(); {
		case !survey.HasWork(surveyed):
			wait.setVerdict(apply.Met(""), nil)
		case survey.CascadeErr != nil && surveyed.Err == nil:
			wait.setVerdict(condition.Verdict{}, survey.CascadeErr)
		case run.Type == External:
			deleted := deleteExternal(ctx, run, survey.Decided(surveyed)[0].Decision)
			result.effects.add(&deleted.effects)
			wait.setVerdict(deleted.verdict, deleted.err)
		default:
			removed := deleteObjects(ctx, survey, surveyed, wait.needsReload(checks))
			result.effects.addRemoval(surveyed, removed)
			wait.setVerdict(removed.Verdict, removed.Err)
		}
	}
	result.Progress = wait.close()
	switch result.State {
	case Waiting:
		result.State = Deleting
	case Ready:
		result.State = Deleted
	}
	return result
}

func deleteObjects(
	ctx context.Context, survey *removal.Survey, surveyed *removal.SurveyedStep, needsReload bool,
) removal.Result {
	if needsReload && surveyed.Err == nil && len(survey.Decided(surveyed)) > 0 {
		if err := surveyed.Objects.View.Reload(ctx); err != nil {
			return removal.Result{Err: err}
		}
	}
	return removal.CarryOut(ctx, survey, surveyed)
}

// externalDeletion is what has come of the decision on an External step's resource.
type externalDeletion struct {
	verdict condition.Verdict
	err     error
	effects effects
}

// deleteExternal calls Delete, unless the resource is to stay.
func deleteExternal(ctx context.Context, run *stepRun, decision removal.Decision) (deleted externalDeletion) {
	p := run.pass
	if slices.Contains(p.record.Get().Unstarted, run.Name) {
		return externalDeletion{verdict: apply.Met("it was never created")}
	}
	if decision.Disposal != removal.Delete {
		if run.isRecorded() || p.isTeardown && !run.CanBeSwitchedOff {
			deleted.effects.events.AddNotice("kept", run.Name,
				"leaves its external resource in place, because %s", decision.Reason)
		}
		deleted.verdict = apply.Met("left in place")
		return deleted
	}
	err := prepareCall(ctx, p)
	if err == nil {
		err = p.record.ConfirmDeletion(ctx)
	}
	if err != nil {
		return externalDeletion{err: err}
	}
	run.readsValues = true
	deleted.verdict, deleted.err = call(ctx, run, run.Delete)
	if deleted.verdict.State != condition.Met || failureIn(deleted.err) != nil {
		return deleted
	}
	if run.isRecorded() {
		deleted.effects.Changes = changeOf(run, apply.Delete, decision.Reason)
	}
	// Delete is not called again: what it needs may be the next to go.
	p.record.Update(func(r *record.Record) {
		r.SetEmpty(run.recorded)
		r.Gone = append(r.Gone, run.Name)
	})
	return deleted
}

// runOnDelete runs an OnDelete step in teardown. cascadeErr is why it is not known whether to skip it, or nil.
func runOnDelete(ctx context.Context, run *stepRun, cascadeErr error) (result Result) {
	p, teardown := run.pass, run.pass.record.Get().Teardown
	switch {
	case slices.Contains(teardown.GivenUp, run.Name):
		return Result{Progress: Progress{State: Released, Message: run.prior.Text, proceeds: true}}
	case slices.Contains(teardown.Finished, run.Name):
		return Result{Progress: Progress{State: Ready, Message: run.prior.Text, proceeds: true}}
	}
	defer run.observeDuration(time.Now())
	isSkipped, err := false, cascadeErr
	if err == nil {
		isSkipped, err = skipsOnDelete(ctx, run)
	}
	switch {
	case isSkipped:
		if why := teardown.WhyOrphaned(); why != "" {
			result.effects.events.AddNotice("kept", run.Name, "is skipped, because %s", why)
		}
		p.waits.RemoveWait(run.Name)
		result.Progress = Progress{State: Excluded, proceeds: true}
		return result
	case err != nil: // No timeout may give up a function that was never called.
		result = failOutsideWait(run, err)
	default:
		run.readsValues = true
		result = callUntilMet(ctx, run, run.Call, run.plainWait(deletionKey), record.ReasonDeleting)
	}
	if !result.proceeds {
		result.effects.WakeBy(p.shared.After(apply.RecheckLater))
		return result
	}
	if result.State == Released {
		result.effects.events.AddGivenUp(run.Name, MessageOf(run.Step, &result))
	}
	p.record.FinishTeardownOf(run.Name, record.TeardownEnd{IsGivenUp: result.State == Released})
	result.fail(run.Name, p.record.SaveIfPossible(ctx, false))
	return result
}

// skipsOnDelete reports whether an OnDelete step is switched off, or its owner is deleted with the Orphan policy.
func skipsOnDelete(ctx context.Context, run *stepRun) (bool, error) {
	if run.pass.record.Get().Teardown.WhyOrphaned() != "" {
		return true, nil
	}
	return isSwitchedOffInTeardown(ctx, run, map[*Step]bool{})
}
