package pass

import (
	"context"
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/events"
	"github.com/kubewait/kubewait/dependent/internal/graph"
	"github.com/kubewait/kubewait/dependent/internal/record"
	"github.com/kubewait/kubewait/dependent/internal/removal"
	"github.com/kubewait/kubewait/waitfor"
)

// removeSteps is the third stage. It deletes the steps that are switched off and the objects that have left their
// step, last step first, and lets go of Jobs that have ended. It returns the steps' results with that added.
func removeSteps(ctx context.Context, p *pass, applied []Result) ([]Result, undeclaredResult) {
	if hasNothingToRemove(p, applied) {
		p.memory.sentEvents.ForgetAllKept()
		return applied, undeclaredResult{}
	}
	s := surveySteps(ctx, p, applied)
	forgetWantedAgain(&p.memory.sentEvents, s.Survey)

	workers := 1 // Goroutines pay only if some step has work to do.
	if slices.ContainsFunc(s.Steps, s.HasWork) {
		workers = p.workflow.config.Concurrency
	}
	graph.Walk(p.workflow.graph, graph.LastToFirst, workers, func(i int) {
		ctx, run := newRun(ctx, p, i, s.results)
		s.results[i] = removeStep(ctx, run, s.Survey, s.declared[i])
	})
	undeclared := removeUndeclared(ctx, p, s)

	jobErrs := removal.FinishJobs(ctx, s.Survey, p.isTeardown)
	for _, step := range s.Steps {
		if step.Node != nil {
			s.results[step.Node.Index].fail(step.Name, jobErrs[step])
		} else {
			undeclared.fail(p, step.Name, jobErrs[step])
		}
	}
	return s.results, undeclared
}

// forgetWantedAgain has an object that is back in its step told of again, when it is next left in place.
func forgetWantedAgain(sent *events.Memory, survey *removal.Survey) {
	if survey.IsAllWanted {
		sent.ForgetAllKept()
	}
	for _, step := range survey.Steps {
		for _, d := range survey.Decided(step) {
			if d.Disposal == removal.Wanted {
				sent.ForgetKept(step.Kind, client.ObjectKeyFromObject(d.Object))
			}
		}
	}
}

// removeStep returns a step's result with its removal added. That of each later step has it already.
// surveyed is nil for a step that has no resources.
func removeStep(ctx context.Context, run *stepRun, survey *removal.Survey, surveyed *removal.SurveyedStep) Result {
	result, later := *run.resultOf(run.Step), laterStepsOf(run)
	result.unappliedStep = later.unapplied
	switch {
	case result.isOff():
		return removeSwitchedOff(ctx, run, survey, surveyed, result, later)
	case !result.isApplied || later.deleting != "":
		// Its resources may still refer to what earlier steps no longer want.
		result.unappliedStep = run.Name
	case later.unapplied == "" && surveyed != nil && surveyed.IsRead:
		return prune(ctx, run, survey, surveyed, result)
	}
	return result
}

// removeSwitchedOff deletes a step, once no later one can need it.
func removeSwitchedOff(
	ctx context.Context, run *stepRun, survey *removal.Survey, surveyed *removal.SurveyedStep,
	result Result, later laterSteps,
) Result {
	switch {
	case later.deleting != "":
		// Earlier steps then say that they wait for this one's deletion, and not for an apply.
		result.unappliedStep, result.Progress = "", block(run, "waits for the deletion of "+later.deleting)
		result.fail(run.Name, removal.RemoveSelfReferences(ctx, survey, surveyed))
	case later.unapplied != "" && survey.HasWork(surveyed) && run.isRecorded():
		result.Progress = block(run, "waits for "+later.unapplied+" and the steps after it to be applied without it")
	case later.unapplied != "":
		// It has nothing to delete, and so is not Blocked. It only passes the wait on to earlier steps.
		return finishRemoval(run, survey, surveyed, result)
	case survey.HasWork(surveyed) && surveyed.SwitchErr == nil && isRetainAnswerOutdated(run):
		result.Progress, result.effects.wakeAfter = block(run, "waits for RetainWhen to see the saved status"), time.Second
	case survey.HasWork(surveyed) && !run.pass.isTeardown && isStoredAsMetWithNoCheck(run):
		// If the write after a deletion were lost, and the step switched on again, it would be ready with no resource.
		run.pass.waits.RemoveWait(run.Name)
		result.Progress, result.effects.wakeAfter = Progress{State: Deleting, Message: "is about to be deleted"}, shortly
	case run.Type == OnDelete && run.pass.isTeardown:
		return withWork(result, runOnDelete(ctx, run, survey.CascadeErr))
	default:
		return deleteStep(ctx, run, survey, surveyed, result)
	}
	return result
}

// isStoredAsMetWithNoCheck reports whether the owner has a condition that lets a pass take the step for ready unseen.
func isStoredAsMetWithNoCheck(run *stepRun) bool {
	stored := run.pass.waits.Stored(run.Name)
	return stored.Once || stored.Reason == waitfor.ReasonMet && stored.MustOutlastRestart()
}

// laterSteps names those that keep a step's resources from going. Each name is empty if there is no such step.
type laterSteps struct {
	// unapplied is an included step that is yet to be applied, and deleting a next step that is yet to be deleted.
	unapplied, deleting string
}

func laterStepsOf(run *stepRun) (later laterSteps) {
	for _, child := range run.Node.Children {
		switch result := &run.results[child.Index]; {
		case result.unappliedStep != "":
			later.unapplied = result.unappliedStep
		case result.isOff() && !result.proceeds:
			later.deleting = child.Name
		}
	}
	return later
}

// withWork returns the result with the progress and the effects of more work on its step.
func withWork(result, work Result) Result {
	result.Progress = work.Progress
	result.effects.add(&work.effects)
	return result
}

// prune deletes the objects that have left a step that is applied. It does not wait for them.
func prune(
	ctx context.Context, run *stepRun, survey *removal.Survey, surveyed *removal.SurveyedStep, result Result,
) Result {
	removed := removal.CarryOut(ctx, survey, surveyed)
	result.effects.addRemoval(surveyed, removed)
	switch {
	case removed.Err != nil:
		result.fail(run.Name, fmt.Errorf("pruning: %w", removed.Err))
	case removed.Verdict.State == condition.Met:
		trimNamespaces(run)
	case !run.objects.View.IsWatched():
		result.effects.wakeAfter = recheckUnwatched
	}
	return result
}

// trimNamespaces takes from the record the namespaces in which the step neither has nor wants an object.
func trimNamespaces(run *stepRun) {
	recorded := run.pass.record.Get().Namespaces(run.recorded)
	if len(recorded) == 0 || run.objects.View.IsStale() {
		return
	}
	var used []string
	for _, wanted := range run.objects.Memory.Objects() {
		used = append(used, wanted.Key.Namespace)
	}
	for _, obj := range run.objects.All() {
		used = append(used, obj.GetNamespace())
	}
	used = record.AsRecorded(run.pass.shared.Owner.OtherNamespaces(used))
	if !slices.Equal(used, recorded) {
		run.pass.record.Update(func(r *record.Record) { r.Set(run.recorded, used) })
	}
}

// deleteStep deletes the resources of a step that is switched off, once the steps after it allow that.
func deleteStep(
	ctx context.Context, run *stepRun, survey *removal.Survey, surveyed *removal.SurveyedStep, result Result,
) Result {
	// A step that has a condition gets one last check, which ends its wait.
	if survey.HasWork(surveyed) || surveyed != nil && run.prior.Reason != "" {
		result = withWork(result, awaitDeletion(ctx, run, survey, surveyed))
		if result.State != Deleted {
			// No timeout policy may end a deletion, and an external resource has no events.
			result.effects.WakeBy(run.pass.shared.After(apply.RecheckLater))
			return result
		}
	}
	result.Progress = Progress{proceeds: true}
	return finishRemoval(run, survey, surveyed, result)
}

// finishRemoval sets the state and the condition of a step that is switched off and has nothing more to do.
func finishRemoval(run *stepRun, survey *removal.Survey, surveyed *removal.SurveyedStep, result Result) Result {
	p := run.pass
	run.memory.waitKey, run.memory.checks = "", checkMemory{}
	run.memory.lastApplied, run.memory.finishedWork = nil, work{}
	if !p.isTeardown {
		p.record.SetDone(run.Name, "")
		p.record.SetWasReady(run.Name, false)
	}
	if surveyed != nil {
		noticeUntouched(run, surveyed, &result)
		if isChoiceFinal := p.isTeardown && run.RetainWhen != nil && surveyed.Retain; isChoiceFinal {
			p.record.FinishTeardownOf(run.Name, record.TeardownEnd{IsRetained: true})
		}
		if isDeleted := result.inclusion == excluded && result.proceeds; isDeleted && surveyed.IsRead {
			noteGone(run)
		}
	}
	switch {
	case result.inclusion == inactive:
		result.State = Inactive
	case !p.isTeardown:
		result.State = Excluded
	case surveyed != nil && (run.Cleanup != InOrder || surveyed.Retain || survey.Has(surveyed, removal.KeepForGood)):
		result.State = Kept
	default:
		result.State = Deleted
	}
	if result.State == Deleted { // The owner's conditions show how far its teardown has come.
		p.waits.Block(run.Name, record.ReasonDeleted, "")
		hideCondition(p, run.Step)
	} else {
		p.waits.RemoveWait(run.Name)
	}
	return result
}

// noticeUntouched tells of what a step that is switched off may have, and could not look at.
func noticeUntouched(run *stepRun, surveyed *removal.SurveyedStep, result *Result) {
	switch {
	case !run.isRecorded():
	case result.inclusion == inactive && !run.memory.kindWasMissing:
		result.effects.events.AddNotice("inactive", run.Name, "is inactive, so whatever it has made is left in place")
	case surveyed.MayHaveCRD:
		result.effects.events.AddNotice("missing", run.Name,
			"leaves any %s in place, if its CRD still exists but serves no version", surveyed.Kind.Kind)
	}
}

// noteGone spares later passes the reading of a deleted step, if its objects have all gone. In teardown the record
// needs that only if the reading may fail, as it does once a RoleBinding has gone. Each change costs a write.
func noteGone(run *stepRun) {
	p := run.pass
	run.memory.isEmpty = len(run.objects.All()) == 0 && !run.objects.View.IsStale() && !run.memory.isUnreadable
	switch {
	case !run.isRecorded(), p.isTeardown && !run.mayBecomeUnreadable:
	case run.memory.isEmpty:
		p.record.Update(func(r *record.Record) { r.SetEmpty(run.recorded) })
	case p.isTeardown:
		p.record.FinishTeardownOf(run.Name, record.TeardownEnd{})
	}
}
