package pass

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/removal"
	"github.com/kubewait/kubewait/waitfor"
)

// hasNothingToRemove is the quick answer for an owner at rest: each object in view is wanted by its own
// step, and no step has more to do. It decodes no object.
func hasNothingToRemove(p *pass, results []Result) bool {
	rec := p.record.Get()
	if p.isTeardown || len(rec.Jobs) > 0 || len(p.workflow.recordConfig.Undeclared(rec)) > 0 {
		return false
	}
	for i, step := range p.workflow.steps {
		if results[i].isOff() || step.Settings.Kind.Is(kinds.Job) {
			return false
		}
		if !step.HasObjects() || !results[i].isApplied {
			continue
		}
		// It may have objects where it has not looked.
		if len(rec.Namespaces(step.recorded)) > 0 || !p.objects[i].View.HasLoaded(p.shared.Owner.Namespace) {
			return false
		}
	}
	return p.shared.IsAllWanted(p.access)
}

// surveyResult is what removal starts from.
type surveyResult struct {
	*removal.Survey
	// results are those that were given, with the last answers of their switches.
	results []Result
	// declared has one for each step. That of a step with no resources is nil.
	declared []*removal.SurveyedStep
}

// surveySteps asks what is left to ask, and has package removal read the objects and decide.
func surveySteps(ctx context.Context, p *pass, applied []Result) surveyResult {
	s := surveyResult{results: slices.Clone(applied), declared: make([]*removal.SurveyedStep, len(applied))}
	in := removal.SurveyInput{
		Workflow: &p.workflow.recordConfig, Record: p.record, Shared: &p.shared, Access: p.access,
		IsTeardown: p.isTeardown, IsReloaded: p.isTeardown && p.memory.knowsAllObjects(),
		DeletionVersion: ptr.Deref(p.memory.deletionVersion.Load(), ""),
		ReadsUndeclared: p.isTeardown || !p.memory.areUndeclaredDone,
		PruneUndeclared: p.workflow.config.PruneUndeclared, AreAllApplied: true,
	}
	for i := range s.results {
		ctx, run := newRun(ctx, p, i, s.results)
		result := &s.results[i]
		if result.isOff() {
			result.switches = askBeforeDeleting(ctx, run, result.switches)
			p.memory.objects[i].Forget()
		}
		in.AreAllApplied = in.AreAllApplied && (result.isApplied || result.isOff())
		if run.hasResources() {
			s.declared[i] = describeForRemoval(ctx, run, result)
			in.Declared = append(in.Declared, s.declared[i])
		}
	}
	s.Survey = removal.NewSurvey(ctx, in)
	p.memory.isReloaded = s.IsReloaded
	for _, step := range in.Declared {
		memory := &p.memory.steps[step.Node.Index]
		memory.isUnreadable = step.IsUnreadable
		if step.Former != nil && step.Err == nil && s.CascadeErr == nil {
			memory.hasSearchedFormer = true
		}
	}
	return s
}

// describeForRemoval says what a step that has resources wants in this pass.
func describeForRemoval(ctx context.Context, run *stepRun, result *Result) *removal.SurveyedStep {
	step := &removal.SurveyedStep{
		Step: removal.Step{
			Name: run.Name, Kind: run.Settings.Kind.GVK.GroupKind(), AreLeftoversUnused: result.isApplied || result.isOff(),
			AllowDataLoss: run.Settings.AllowDataLoss, SwitchedOffBy: result.switchedOffBy,
			IsBackedUp: run.isBackedUp, HasRetainWhen: run.RetainWhen != nil,
			// An inactive step's objects are not the workflow's to delete.
			GarbageCollect: run.Cleanup == GarbageCollect || result.inclusion == inactive,
		},
		Recorded: run.recorded, Node: run.Node, IsInactive: result.inclusion == inactive,
		WasReady: lastStateOf(run).Reason == waitfor.ReasonMet,
	}
	switch {
	case result.isOff():
		step.Intent, step.SwitchErr = removal.WantsNothing, cmp.Or(result.activeErr, askIfRetainedWhileOff(ctx, run))
	case result.isDesiredKnown:
		step.Intent, step.SwitchErr = removal.WantsObjects, askIfRetained(ctx, run)
	}
	step.Retain = run.Cleanup == Retain || run.memory.isRetained
	if !run.HasObjects() {
		return step
	}
	step.Objects, step.Wants = run.objects, run.objects.Memory.Wants
	switch result.inclusion {
	case included:
		step.NeedsReading = result.isApplied || step.Kind == kinds.Job
	case inactive: // In teardown its Jobs lose the finalizer, and objects of format 3 their references to themselves.
		step.NeedsReading = run.pass.isTeardown && run.isRecorded()
	case excluded:
		step.NeedsReading = !run.memory.isEmpty
		if run.pass.workflow.config.HasFormer && !run.memory.hasSearchedFormer {
			step.Former = formerSearchOf(ctx, run)
		}
	}
	return step
}
