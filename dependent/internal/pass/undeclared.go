package pass

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/record"
	"github.com/kubewait/kubewait/dependent/internal/removal"
	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/waitfor"
)

// undeclaredResult is what has come of the steps that an earlier release had, and this one has not.
type undeclaredResult struct {
	holding holdingStep
	effects effects
	// removedConditions are those that this pass takes off the owner.
	removedConditions []string
}

// removeUndeclared takes the conditions of undeclared steps off the owner, and carries out what has been decided
// for their objects. In teardown those wait for every OnDelete step, and no step waits for them: which
// of them needs which is no longer known.
func removeUndeclared(ctx context.Context, p *pass, s surveyResult) (u undeclaredResult) {
	for _, step := range p.workflow.recordConfig.Undeclared(p.record.Get()) {
		if step.Kind == record.ExternalKind {
			u.effects.events.AddNotice("undeclared", step.Name,
				"is no longer declared, so its external resource is left in place: "+
					"name it in Formerly, or declare it with an IncludeWhen that is false to delete it")
		}
		if _, hasObjects := step.ObjectKind(); !hasObjects && u.removeCondition(p, step.Name) {
			dropFromRecord(p, step)
		}
	}
	isAwaitedOnDelete := func(step *Step) bool { return step.Type == OnDelete && !s.results[step.Node.Index].proceeds }
	if s.CascadeErr != nil || p.isTeardown && slices.ContainsFunc(p.workflow.steps, isAwaitedOnDelete) {
		return u
	}
	p.memory.areUndeclaredDone = true
	for _, step := range s.Steps {
		if step.Node == nil && !u.removeStep(ctx, p, s.Survey, step) {
			p.memory.areUndeclaredDone = false
		}
	}
	return u
}

// removeStep is for an undeclared step that has objects. It reports whether nothing more is to be done until teardown.
func (u *undeclaredResult) removeStep(
	ctx context.Context, p *pass, survey *removal.Survey, step *removal.SurveyedStep,
) bool {
	hasNoCondition := u.removeCondition(p, step.Name)
	switch {
	case !step.IsRead:
		return hasNoCondition
	case apierrors.IsForbidden(step.Err): // A release that drops a step may well drop the right to read its kind.
		u.effects.events.AddNotice("undeclared", step.Name, "is no longer declared, and any %s of it is left in place: %v",
			step.Kind.Kind, step.Err)
		return hasNoCondition
	case step.Err == nil && len(survey.Decided(step)) == 0:
		if hasNoCondition {
			dropFromRecord(p, step.Recorded)
		}
		return hasNoCondition
	}
	removed := removal.CarryOut(ctx, survey, step)
	u.effects.addRemoval(step, removed)
	if p.isTeardown || p.workflow.config.PruneUndeclared { // Otherwise it was only a matter of an Event.
		u.fail(p, step.Name, removed.Err)
	}
	if removed.Verdict.State != condition.Met && p.isTeardown && u.holding.reason == "" {
		u.holding = holdingStep{record.ReasonDeleting, step.Name, removed.Verdict.Message}
	}
	isWatched := step.Objects.View.IsWatched()
	isDone := removed.Err == nil && removed.Verdict.State == condition.Met && !survey.Has(step, removal.Wanted)
	if !isDone && !isWatched {
		u.effects.wakeAfter = decide.Sooner(u.effects.wakeAfter, recheckUnwatched)
	}
	mayYetEnd := step.Kind == kinds.Job && isWatched // It is then to be let go.
	return hasNoCondition && isDone && !mayYetEnd
}

// stepReasons are those that a step's condition may have.
var stepReasons = []string{
	decide.Waiting, decide.CheckFailed, decide.TimedOut, decide.Failed, decide.Met, decide.Paused,
	record.ReasonBlocked, record.ReasonDeleted,
}

// removeCondition takes off the condition of an undeclared step. It reports true only if the stored owner is rid
// of it already: a pass saves the record before the status, and after a crash only the record tells of the step.
func (u *undeclaredResult) removeCondition(p *pass, name string) (isDone bool) {
	isAnothers := slices.Contains(p.memory.removedConditions, name) || p.workflow.graph.Find(name) != nil
	if isAnothers || !slices.Contains(stepReasons, p.waits.Stored(name).Reason) {
		return true
	}
	p.waits.RemoveWait(name)
	u.removedConditions, u.effects.wakeAfter = append(u.removedConditions, name), shortly
	return false
}

// fail adds an error of the named step. Nil is ignored.
func (u *undeclaredResult) fail(p *pass, name string, err error) {
	if err == nil {
		return
	}
	u.effects.errs = append(u.effects.errs, fmt.Errorf("step %q, which is no longer declared: %w", name, err))
	u.holding = holdingStep{waitfor.ReasonCheckFailed, name, err.Error()}
	if p.isTeardown {
		u.holding.reason = record.ReasonDeleting
	}
}

// dropFromRecord forgets a step that has nothing left.
func dropFromRecord(p *pass, step record.Step) {
	if !p.isTeardown && !slices.Contains(p.memory.dropped, step) {
		p.memory.dropped = append(p.memory.dropped, step)
		p.record.Update(func(r *record.Record) { r.Drop(step) })
	}
}
