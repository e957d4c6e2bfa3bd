package pass

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/graph"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/policy"
	"github.com/kubewait/kubewait/dependent/internal/removal"
	"github.com/kubewait/kubewait/dependent/internal/write"
	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/engine"
	"github.com/kubewait/kubewait/waitfor"
)

// errUnknownValue is that of a value which only a pass can get.
var errUnknownValue = errors.New("a plan cannot know it")

// Plan serves dependent.Workflow.Plan. It is a pass with dry runs for writes, and with no waits and no report. It has
// a memory of its own, so it starts from what is stored, as a new leader does.
func Plan(ctx context.Context, w *Workflow, owner client.Object) ([]apply.Change, error) {
	owner, err := w.waiter.AsItWouldBeStored(ctx, owner)
	if err != nil || w.waiter.IsPaused(owner) || isTornDown(w, owner) {
		return nil, err
	}
	memory, err := w.newMemory(owner)
	if err != nil {
		return nil, err
	}
	p := newPass(w, owner, memory, passOrPlan{
		conditions: storedConditions{w, owner}, applyObjects: policy.PlanApply, findKind: w.installed.Look,
		backend: apply.Backend{NewWriter: write.NewPlanWriter, HasPrivateViews: true}, judge: apply.AlwaysReady{},
	})
	p.status.shown = withoutStoredState(&w.recordConfig, owner)

	results := excludeSteps(p)
	if !p.isTeardown {
		if err := checkRestore(ctx, p); err != nil {
			return nil, err
		}
		// One step at a time, so that two which declare one object always settle it in the same way.
		graph.Walk(w.graph, graph.FirstToLast, 1, func(i int) { results[i] = planStep(newRun(ctx, p, i, results)) })
	}
	var removed effects
	if !hasNothingToRemove(p, results) {
		removed = planRemoval(ctx, p, results)
	}
	all := gatherEffects(p, results, &removed)
	return all.Changes, errors.Join(all.errs...)
}

// storedConditions reads those that the owner has, with no memory.
type storedConditions struct {
	workflow *Workflow
	owner    client.Object
}

// State implements record.Conditions.
func (c storedConditions) State(name string) decide.State {
	var formerNames []string
	if n := c.workflow.graph.Find(name); n != nil {
		formerNames = n.FormerNames
	}
	return c.workflow.waiter.Peek(c.owner, engine.Wait{Name: name}, formerNames...)
}

// storedWait returns the state that the owner stores for the step's wait, if that is for this key.
func storedWait(run *stepRun, key string) decide.State {
	return run.pass.workflow.waiter.Peek(run.pass.owner, run.ReadyWait(waitfor.Subject{}, key), run.Node.FormerNames...)
}

// planStep is applyStep for a plan. It gives the state Blocked to a step that may or may not be included.
func planStep(ctx context.Context, run *stepRun) (result Result) {
	switch ofRequired := switchesOfRequired(run); {
	case ofRequired.isOff():
		return Result{switches: ofRequired}
	case slices.ContainsFunc(run.Required, func(parent *Step) bool { return run.resultOf(parent).State == Blocked }):
		return unknownStep(run, Result{Progress: Progress{State: Blocked}}, errUnknownValue)
	case run.Type == OnDelete:
		return Result{isApplied: true}
	}
	answers, err := askSwitches(ctx, run)
	if err == nil && run.memory.kindWasMissing && followsNewDefinition(run) {
		err = errUnknownValue
	}
	switch {
	case err != nil:
		return unknownStep(run, Result{Progress: Progress{State: Blocked}}, err)
	case answers.isOff():
		return Result{switches: answers}
	case run.HasObjects():
		result, err = planObjectStep(ctx, run)
	default:
		result, err = planFunctionStep(ctx, run)
	}
	if err != nil {
		return unknownStep(run, result, err)
	}
	result.isApplied = true
	return result
}

// unknownStep returns the result of a step that a plan cannot foresee, because of err.
func unknownStep(run *stepRun, result Result, err error) Result {
	result.isApplied, result.value = false, unknownValue()
	result.effects.Changes = append(result.effects.Changes, changeOf(run, apply.Unknown, "")...)
	// A function that is not given a value may well panic.
	if err = run.errorOf(err); !errors.Is(err, errUnknownValue) {
		result.fail(run.Name, err)
	}
	return result
}

func unknownValue() value { return value{lazy: &lazyValue{isDone: true, err: errUnknownValue}} }

// followsNewDefinition reports whether an earlier step would create a CRD, which may be that of this step's kind.
func followsNewDefinition(run *stepRun) bool {
	createsCRD := func(c apply.Change) bool { return c.Action == apply.Create && c.Kind.GroupKind() == kinds.CRD }
	return slices.ContainsFunc(run.pass.workflow.steps, func(other *Step) bool {
		return run.Node.Follows(other.Node) && slices.ContainsFunc(run.resultOf(other).effects.Changes, createsCRD)
	})
}

func planObjectStep(ctx context.Context, run *stepRun) (result Result, err error) {
	desired, err := desire(ctx, run)
	if err == nil {
		if run.endsWithItsJobs() && storedWait(run, desired.WaitKey).Once {
			recordSucceededJobs(run, desired)
		}
		applied := applyDesired(ctx, run, desired, viewNeeds{})
		applied.addTo(&result)
		err = applied.Err
		if err == nil && !applied.IsApplied {
			err = errors.New(desired.Subject() + ": " + applied.Verdict.Message)
		}
	}
	if isOwnKindMissing(run, err) { // An earlier step may be about to install it.
		err = errUnknownValue
	}
	return result, err
}

// planFunctionStep calls neither Ensure nor the function of a Do step. It checks the subject of a Wait step only
// for the sake of its value, since a check can have effects: it may take a rollout's turn.
func planFunctionStep(ctx context.Context, run *stepRun) (result Result, err error) {
	key, keyErr := waitKeyOf(ctx, run)
	declared, err := declareSubject(ctx, run)
	if err = cmp.Or(keyErr, err); err != nil {
		return result, err
	}
	work := work{waitKey: key}
	if run.Type == Do {
		work = workOf(run, key)
	}
	stored := storedWait(run, work.waitKey)
	if (run.Type == Do && !work.isRecorded(run) || run.Type == External && !wasReadyForSpec(run)) && !stored.Once {
		result.effects.Changes = changeOf(run, apply.Run, "")
	}
	switch {
	case run.Type == External:
		result.value = unknownValue()
	case run.ValueType.Size() == 0:
		result.value = knownValue(reflect.Zero(run.ValueType).Interface())
	default:
		result.value = lazily(ctx, func() (any, error) {
			verdict, err := run.pass.workflow.waiter.Check(ctx, declared.subject)
			if err == nil && verdict.State != condition.Met && !stored.Released {
				err = errUnknownValue
			}
			return declared.value, err
		})
	}
	return result, nil
}

// planRemoval is removeSteps for a plan. It returns what would be deleted, and the errors.
func planRemoval(ctx context.Context, p *pass, planned []Result) (removed effects) {
	s := surveySteps(ctx, p, planned)
	if s.CascadeErr != nil {
		return effects{errs: []error{s.CascadeErr}}
	}
	for i, step := range p.workflow.steps {
		if step.Type == OnDelete && p.isTeardown && !slices.Contains(p.record.Get().Teardown.Finished, step.Name) {
			result := planOnDelete(newRun(ctx, p, i, s.results))
			removed.add(&result.effects)
		}
	}
	for _, step := range s.Steps {
		changes, err := removal.PlanDeletions(ctx, s.Survey, step)
		removed.Changes = append(removed.Changes, changes...)
		if hasFailed := step.Node != nil && planned[step.Node.Index].effects.errs != nil; err != nil && !hasFailed {
			removed.errs = append(removed.errs, fmt.Errorf("step %q: %w", step.Name, err))
		}
	}
	return removed
}

func planOnDelete(ctx context.Context, run *stepRun) (result Result) {
	isSkipped, err := skipsOnDelete(ctx, run)
	switch {
	case err != nil:
		return unknownStep(run, result, err)
	case !isSkipped:
		result.effects.Changes = changeOf(run, apply.Run, "")
	}
	return result
}
