package pass

import (
	"context"
	"slices"
	"time"

	"github.com/kubewait/kubewait/dependent/internal/graph"
)

// applySteps is the second stage, for an owner that lives. Each step runs as soon as those before it proceed.
func applySteps(ctx context.Context, p *pass) []Result {
	w := p.workflow
	results := make([]Result, len(w.steps))
	graph.Walk(w.graph, graph.FirstToLast, w.config.Concurrency, func(i int) {
		results[i] = applyStep(newRun(ctx, p, i, results))
	})
	return results
}

// applyStep runs a step, unless an earlier one holds it back or a switch takes it out of the workflow.
func applyStep(ctx context.Context, run *stepRun) (result Result) {
	ofRequired, blocker := switchesOfRequired(run), blockerOf(run)
	if run.Type == External && (ofRequired.isOff() || blocker == nil) {
		run.pass.record.SetStarted(run.Name)
	}
	switch {
	case ofRequired.isOff():
		return Result{switches: ofRequired}
	case run.Type == OnDelete:
		return Result{Progress: Progress{State: Deferred, proceeds: blocker == nil}, isApplied: true}
	case blocker != nil:
		return Result{Progress: block(run, "waits for "+blocker.Name)}
	}
	defer run.observeDuration(time.Now())
	answers, err := askSwitches(ctx, run)
	switch {
	case answers.isOff():
	case err != nil:
		result = failBeforeWait(ctx, run, run.memory.waitKey, err)
	case run.HasObjects():
		result = applyObjectStep(ctx, run)
	default:
		result = applyFunctionStep(ctx, run)
	}
	result.switches = answers
	return result
}

// blockerOf returns a step that this one has to wait for, or nil.
func blockerOf(run *stepRun) *graph.Node {
	for _, parent := range run.Node.Parents {
		if result := &run.results[parent.Index]; !result.proceeds && !result.isOff() {
			return parent
		}
	}
	return nil
}

// excludeSteps takes the place of applySteps for an owner that is being deleted.
func excludeSteps(p *pass) []Result {
	return slices.Repeat([]Result{{switches: switches{inclusion: excluded}}}, len(p.workflow.steps))
}

// pauseSteps takes the place of applySteps and removeSteps for an owner that is paused. It stops the steps' clocks.
func pauseSteps(p *pass) []Result {
	for _, step := range p.workflow.steps {
		p.waits.Pause(step.Name)
		hideCondition(p, step)
	}
	return slices.Repeat([]Result{{Progress: Progress{State: Paused}}}, len(p.workflow.steps))
}
