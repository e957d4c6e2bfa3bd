package pass

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/installed"
	"github.com/kubewait/kubewait/dependent/internal/panics"
	"github.com/kubewait/kubewait/dependent/internal/policy"
	"github.com/kubewait/kubewait/dependent/internal/record"
	"github.com/kubewait/kubewait/internal/engine"
	"github.com/kubewait/kubewait/waitfor"
)

// maxDesiredCalls bounds how often desired is called in one check, when what it has read keeps changing.
const maxDesiredCalls = 3

// applyObjectStep runs an Object or Objects step. It applies the objects whenever the step's wait is due, and
// then hands that the verdict.
func applyObjectStep(ctx context.Context, run *stepRun) Result {
	desired, err := desire(ctx, run)
	switch {
	case isOwnKindMissing(run, err):
		return awaitKind(ctx, run)
	case err != nil:
		return failBeforeWait(ctx, run, run.memory.waitKey, err)
	}
	run.memory.noteRun(desired.WaitKey)
	wait := openWait(ctx, run, run.ReadyWait(waitfor.Subject{}, desired.WaitKey),
		engine.OpenOptions{Subject: desired.Subject(), ChecksAfterOnce: true}, waitfor.ReasonWaiting)
	if wait.WasMetOnce() {
		recordSucceededJobs(run, desired)
	}
	result := Result{isDesiredKnown: !desired.IsPostponed, effects: effects{Effects: desired.Effects}}
	for checks := 0; wait.Next(); checks++ {
		needs := viewNeeds{isReloaded: wait.needsReload(checks), isFresh: !wait.IsMet()}
		applied := applyDesired(wait.Context(), run, desired, needs)
		desired = applied.desired
		applied.addTo(&result)
		if errors.Is(applied.Err, apply.ErrStoredChanged) { // The pass is void, as over a stale owner.
			run.pass.record.SetStale()
			applied.Err = record.ErrStaleOwner
		}
		if meta.IsNoMatchError(applied.Err) {
			wait.setVerdict(kindIsMissing(run, &result.effects), nil)
			break
		}
		if isAsDesired := applied.IsApplied && !applied.IsInLoop && applied.Err == nil; isAsDesired && wait.WasMetOnce() {
			wait.StayMet() // Once is about readiness alone.
		} else {
			wait.setVerdict(applied.Verdict, applied.Err)
		}
		// An object is replaced only once the status has its size, and that is written at the end of the pass.
		if len(applied.Effects.Replacements) > 0 {
			break
		}
	}
	result.Progress = wait.close()
	if !result.value.isKnown {
		result.value = unappliedValue(ctx, run, result.Progress)
	}
	return result
}

// recordSucceededJobs gives the record the ends of a step's Jobs, so that none runs again after the
// record was lost. It is for a step whose wait has been met under the key of desired.
func recordSucceededJobs(run *stepRun, desired *apply.Desired) {
	if run.endsWithItsJobs() && desired.IsWaitKeyCurrent() {
		run.pass.record.AddJobEnds(policy.SucceededJobEnds(run.objects, desired, run.pass.record.Get().Jobs))
	}
}

// appliedObjects is what has come of applying a step's objects once.
type appliedObjects struct {
	apply.Result
	// desired is what the step wants by now.
	desired *apply.Desired
}

// addTo brings the step's result up to date, but for its Progress.
func (a *appliedObjects) addTo(result *Result) {
	result.effects.Add(a.Effects)
	result.isDesiredKnown, result.isApplied = !a.desired.IsPostponed, a.IsApplied
	if a.IsApplied {
		result.value = knownValue(a.Objects)
	}
}

// viewNeeds says what a check asks of the step's view, beyond having loaded the objects.
type viewNeeds struct {
	// isFresh rules out what a broken feed has last known. isReloaded rules out all but the API server's answer.
	isFresh, isReloaded bool
}

// applyDesired takes the objects to their desired state. If the desired function has built on one that has changed
// since, it calls that again.
func applyDesired(ctx context.Context, run *stepRun, desired *apply.Desired, needs viewNeeds) appliedObjects {
	var effects apply.Effects
	result := applyOnce(ctx, run, desired, needs)
	if result.Err == nil && result.Verdict.State != condition.Met && run.objects.View.IsStale() {
		effects, result = result.Effects, applyOnce(ctx, run, desired, viewNeeds{isFresh: true})
	}
	for calls := 1; errors.Is(result.Err, apply.ErrStoredChanged) && calls < maxDesiredCalls; calls++ {
		again, err := desire(ctx, run)
		if err != nil {
			result.Err = err
			break
		}
		effects.Add(result.Effects)
		effects.Add(again.Effects)
		desired, result = again, applyOnce(ctx, run, again, viewNeeds{isFresh: true})
	}
	result.Effects.Add(effects)
	return appliedObjects{result, desired}
}

func applyOnce(ctx context.Context, run *stepRun, desired *apply.Desired, needs viewNeeds) (result apply.Result) {
	defer panics.Recover(ctx, &result.Err)
	if err := prepareObjects(ctx, run, desired, needs); err != nil {
		return apply.Result{Err: err}
	}
	run.objects.IsWorkVoid = run.isWorkVoid()
	result = run.pass.applyObjects(ctx, run.objects, desired, factsOf(run.pass), beforeChangeOf(run))
	run.pass.record.AddJobEnds(result.Effects.JobEnds)
	if result.IsApplied {
		run.memory.sawObjectsGo = false
		recordReferences(run, len(result.Objects) > 0)
		if run.isReadInTeardown {
			run.memory.lastApplied = result.Objects
		}
	}
	return result
}

// recordReferences keeps the record's Unreferenced up to date for a step that has been applied.
func recordReferences(run *stepRun, hasObjects bool) {
	s, isListed := run.objects, slices.Contains(run.pass.record.Get().Unreferenced, run.Name)
	lacksReference := func(obj client.Object) bool {
		return s.NeedsReference(client.ObjectKeyFromObject(obj)) && !s.Owner.IsReferredToBy(obj)
	}
	isUnreferenced := s.GivesNoReference || !hasObjects || isListed && slices.ContainsFunc(s.All(), lacksReference)
	if isUnreferenced != isListed {
		run.pass.record.Update(func(r *record.Record) { r.SetUnreferenced(run.Name, isUnreferenced) })
	}
}

// prepareObjects reads what the step has, and then records where it is about to write. In that order, a
// namespace which the operator may not read is never recorded.
func prepareObjects(ctx context.Context, run *stepRun, desired *apply.Desired, needs viewNeeds) error {
	err := run.objects.View.Load(ctx, desired.Namespaces())
	if err == nil && needs.isFresh {
		err = run.objects.View.Refresh(ctx)
	}
	if err == nil && needs.isReloaded {
		err = run.objects.View.Reload(ctx)
	}
	if err == nil {
		err = voidWorkOnMissingData(ctx, run, desired)
	}
	if err == nil {
		err = recordInputBeforeTakeover(ctx, run, desired)
	}
	if err != nil {
		return err
	}
	if run.IfInstalled && run.objects.HasLostAll() {
		run.memory.sawObjectsGo = true
	}
	return run.pass.record.AddStep(ctx, run.recorded, desired.Namespaces(), desired.NeedsFinalizer())
}

func factsOf(p *pass) policy.Facts {
	return policy.Facts{
		JobEnds: p.record.Get().Jobs, Replacements: p.replacements, AreReplacementsStored: p.areReplacementsStored,
		IsOwnerMarked: p.isOwnerMarked,
	}
}

func beforeChangeOf(run *stepRun) policy.BeforeChange {
	if run.BeforeChange == nil {
		return policy.BeforeChange{}
	}
	ask := func(ctx context.Context, next client.ObjectKey) (condition.Verdict, error) {
		verdict, err := run.BeforeChange(ctx, run.pass.shownOwner(), next)
		return verdict, run.errorOf(err)
	}
	return policy.BeforeChange{Ask: ask, Retry: run.BeforeChangeRetry}
}

// isOwnKindMissing tells a step's kind that is not installed from one that its desired function has asked for.
func isOwnKindMissing(run *stepRun, err error) bool {
	missing, isMissing := errors.AsType[*meta.NoKindMatchError](err)
	return isMissing && run.Settings.Kind.Is(missing.GroupKind)
}

// awaitKind runs a step whose kind is not installed.
func awaitKind(ctx context.Context, run *stepRun) (result Result) {
	run.memory.noteRun("")
	wait := openWait(ctx, run, run.plainWait(""), engine.OpenOptions{Subject: run.Settings.Kind.GVK.Kind},
		waitfor.ReasonWaiting)
	// Nothing is looked up again before the next pass, so a Poll does not block.
	if wait.Next() {
		wait.setVerdict(kindIsMissing(run, &result.effects), nil)
	}
	result.Progress = wait.close()
	result.value = unappliedValue(ctx, run, result.Progress)
	return result
}

// kindIsMissing returns the verdict on such a step, and adds the timer that stands in for its events.
func kindIsMissing(run *stepRun, to *effects) condition.Verdict {
	if run.isWatched() {
		to.wakeAfter = installed.Recheck
	}
	return apply.Pending("its kind is not installed")
}
