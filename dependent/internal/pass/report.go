package pass

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/panics"
	"github.com/kubewait/kubewait/dependent/internal/record"
	"github.com/kubewait/kubewait/waitfor"
)

// report is the last stage. It saves the record, sums up the steps, calls OnReport, and makes the one status
// write. Then it sets the timers, and sends the Events. beginErr is that of the first stage.
func report(ctx context.Context, p *pass, results []Result, undeclared undeclaredResult, beginErr error) *Report {
	all := gatherEffects(p, results, &undeclared.effects)
	recordSecrets(p, &all)
	saveErr := finishSavingStatus(ctx, p)
	isComplete, err := false, beginErr
	if err == nil {
		isComplete, err = conclude(ctx, p, results, undeclared.holding)
	}
	if err != nil && !p.record.IsStale() {
		setSummary(p, waitfor.ReasonCheckFailed, err.Error())
	}
	failOutcome(p, append(all.errs, err, saveErr))
	saveReplacements(p, results, all.Replacements)
	p.record.CopySavedToOwner()

	isMet := isComplete && len(releasedOf(p.workflow.steps, results)) == 0
	r := Report{Proceed: isComplete, Met: isMet, steps: &p.workflow.stepList, Results: results, Changes: all.Changes}
	if onReport := p.workflow.getOnReport(); onReport != nil && !p.record.IsStale() {
		if err := callOnReport(ctx, p, r, onReport); err != nil {
			p.waits.Fail(fmt.Errorf("OnReport: %w", err))
		}
	}
	r.Outcome = waitfor.Outcome(p.waits.Commit(ctx))
	p.memory.isReportSaved = p.waits.IsSaved()
	if p.memory.isReportSaved {
		p.memory.removedConditions = append(p.memory.removedConditions, undeclared.removedConditions...)
	}
	if !p.isTeardown { // An owner that has been let go may be gone before its conditions are saved.
		r.Proceed, r.Met = r.Proceed && r.Outcome.Proceed(), r.Met && r.Outcome.Met()
	}
	setTimers(p, &all)
	p.workflow.sender(p.owner, p.memory).Send(ctx, &all.Effects, &all.events, p.record.Refusal())
	return &r
}

// gatherEffects adds up those of all steps. The changes are by step, and then by action and name. Those of
// undeclared steps come last.
func gatherEffects(p *pass, results []Result, ofUndeclared *effects) (all effects) {
	for i, step := range p.workflow.steps {
		if results[i].isKindGone {
			all.events.AddNotice("missing", step.Name, "is inactive, as its kind is no longer served: "+
				"if the CRD still exists, its objects are left in place")
		}
		all.add(&results[i].effects)
	}
	all.add(ofUndeclared)
	indexOf := func(c apply.Change) int {
		if n := p.workflow.graph.Find(c.Step); n != nil {
			return n.Index
		}
		return len(results)
	}
	slices.SortStableFunc(all.Changes, func(a, b apply.Change) int {
		return cmp.Or(cmp.Compare(indexOf(a), indexOf(b)), apply.CompareChanges(a, b))
	})
	return all
}

// recordSecrets keeps a digest for as long as its Secret.
func recordSecrets(p *pass, all *effects) {
	for _, c := range all.Changes {
		if c.Kind.GroupKind() == kinds.Secret && (c.Action == apply.Delete || c.Action == apply.Replace) {
			p.record.SetSecret(c.Key, "")
		}
	}
	for key, digest := range all.SecretDigests {
		p.record.SetSecret(key, digest)
	}
}

// conclude saves the record and sets the summary. At the end of teardown it lets the owner go. It reports whether
// nothing is left to do. Its error is about the owner.
func conclude(ctx context.Context, p *pass, results []Result, undeclared holdingStep) (isComplete bool, err error) {
	if p.waits.Paused() {
		setSummary(p, waitfor.ReasonPaused, "the owner is paused")
		return false, nil
	}
	held := cmp.Or(holdingStepOf(p.workflow.steps, results), undeclared)
	isComplete = held.reason == "" && !p.record.IsStale()
	isTornDown := isComplete && p.isTeardown && !slices.ContainsFunc(results, func(r Result) bool { return !r.proceeds })
	if rec := p.record.Get(); isComplete && (rec.Restore.Stage != "" || len(rec.TakenOver) > 0) {
		p.record.Update(func(r *record.Record) { r.Restore.Stage, r.Restore.Checked, r.TakenOver = "", nil, nil })
	}
	if isTornDown {
		err = p.record.RemoveFinalizer(ctx)
	} else {
		err = p.record.SaveIfPossible(ctx, false)
	}
	if err != nil || p.record.IsStale() {
		return false, err
	}
	p.memory.isTornDown = isTornDown
	if isTornDown && p.workflow.services.Kube.Cluster() == nil { // No informer will tell that the owner has gone.
		p.workflow.memories.Delete(p.waits.Registration())
	}
	reason, message := summaryOf(held, releasedOf(p.workflow.steps, results), p.isTeardown)
	setSummary(p, reason, message)
	return isComplete && isTornDown == p.isTeardown, nil
}

// failOutcome adds errors, which may be nil, to the outcome of the pass. A stale owner becomes a short requeue.
func failOutcome(p *pass, errs []error) {
	if p.record.IsStale() {
		p.waits.Fail(apierrors.NewConflict(schema.GroupResource{}, "owner", record.ErrStaleOwner))
	}
	for _, err := range errs {
		if !errors.Is(err, record.ErrStaleOwner) {
			p.waits.Fail(err)
		}
	}
}

// saveReplacements adds to the status write the replacements that are begun or go on, and drops
// those of the steps that are through.
func saveReplacements(p *pass, results []Result, begun record.Replacements) {
	if p.replacements == nil && begun == nil {
		return
	}
	left := record.Replacements{}
	maps.Copy(left, p.replacements)
	maps.Copy(left, begun)
	maps.DeleteFunc(left, func(name string, _ record.Inherited) bool {
		result := &results[p.workflow.graph.Find(record.StepOfReplacement(name)).Index]
		return result.isApplied || result.inclusion == excluded
	})
	name := record.ReplacingCondition(&p.workflow.recordConfig)
	if len(left) == 0 {
		p.waits.RemoveWait(name)
		return
	}
	reason, text := left.Encode()
	p.waits.Block(name, reason, text)
}

// callOnReport has the status fields that the author sets saved with the conditions.
func callOnReport(ctx context.Context, p *pass, r Report, onReport OnReport) (err error) {
	defer panics.Recover(ctx, &err)
	r.readStored = func(step *Step) (any, error) { return storedValue(ctx, p, step, r.Results[step.Node.Index].inclusion) }
	defer func() { r.readStored = nil }()
	onReport(p.owner, &r)
	p.waits.SaveStatusFields()
	return nil
}

func setTimers(p *pass, all *effects) {
	queue, key := p.workflow.services.Queue, p.shared.Owner.Key()
	if !all.WakeAt.IsZero() {
		queue.WakeAt(key, all.WakeAt)
	}
	switch {
	case slices.ContainsFunc(all.StepConflicts, func(c apply.StepConflict) bool { return !p.shared.IsStillWanted(c) }):
		queue.Wake(key, 0)
	case len(all.Replacements) > 0: // A predicate may drop the event of the status write.
		queue.Wake(key, shortly)
	case all.wakeAfter > 0:
		queue.Wake(key, all.wakeAfter)
	}
}
