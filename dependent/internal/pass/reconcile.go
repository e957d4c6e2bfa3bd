// Package pass runs a workflow for one owner. [Reconcile] has the order of its stages:
//
//	begin   begin.go   Read what the owner stores, and save its finalizer.
//	apply   apply.go   Run each step once those before it proceed.
//	remove  remove.go  Delete what is no longer wanted, last step first.
//	report  report.go  Sum up, write the status, set timers and send Events.
//
// Each stage returns what it has come to as a [Result] for each step, and nothing that it calls comes back into this
// package, but for the author's functions: a stepRun gives them earlier steps' values, and checks what they return.
// [Plan] is a pass with another writer.
package pass

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/engine"
	"github.com/kubewait/kubewait/internal/owner"
	"github.com/kubewait/kubewait/waitfor"
)

// Reconcile serves dependent.Workflow.Reconcile.
func Reconcile(ctx context.Context, w *Workflow, owner client.Object) *Report {
	waits := w.waiter.Begin(owner)
	waits.Scope(w.config.Name)
	switch {
	case waits.Registration() == nil:
		return reportNothing(ctx, w, waits, false)
	case isTornDown(w, owner) && w.services.Kube.Cluster() == nil:
		return reportNothing(ctx, w, waits, true)
	}
	memory, err := memoryOf(w, waits.Registration(), owner)
	if err != nil {
		waits.Fail(err)
		return reportNothing(ctx, w, waits, false)
	}
	memory.inUse.Lock()
	defer memory.inUse.Unlock()
	if memory.isTornDown || isTornDown(w, owner) {
		isFirstSight := memory.recordMemory.Record() == nil // An earlier process may have torn it down.
		memory.recordMemory.Load(&w.recordConfig, owner, memory.owner, waits)
		err := w.releaseJobs(ctx, memory)
		memory.isTornDown = memory.isTornDown || isFirstSight && err == nil
		waits.Fail(err)
		return reportNothing(ctx, w, waits, true)
	}
	memory.isInPass.Store(true)
	defer memory.isInPass.Store(false)

	var results []Result
	var undeclared undeclaredResult
	p, err := begin(ctx, w, waits, owner, memory)
	switch {
	case err != nil:
		results = make([]Result, len(w.steps))
	case waits.Paused():
		results = pauseSteps(p)
	case p.isTeardown:
		results, undeclared = removeSteps(ctx, p, excludeSteps(p))
	default:
		results, undeclared = removeSteps(ctx, p, applySteps(ctx, p))
	}
	r := report(ctx, p, results, undeclared, err)
	if owner.GetDeletionTimestamp() == nil {
		memory.isAtRest.Store(r.Met)
	}
	return r
}

// isTornDown reports whether the owner is being deleted, and the workflow has nothing more to do with that.
func isTornDown(w *Workflow, owner client.Object) bool {
	return owner.GetDeletionTimestamp() != nil && !w.recordConfig.HasFinalizer(owner.GetFinalizers())
}

// reportNothing ends a pass that has come to no step.
func reportNothing(ctx context.Context, w *Workflow, waits *engine.Pass, isComplete bool) *Report {
	return &Report{
		Outcome: waitfor.Outcome(waits.Commit(ctx)), Proceed: isComplete, Met: isComplete,
		steps: &w.stepList, Results: make([]Result, len(w.steps)),
	}
}

// memoryOf returns what the workflow remembers of the owner, which is nothing in its first pass.
func memoryOf(w *Workflow, registration *owner.Registration, obj client.Object) (*ownerMemory, error) {
	if memory := w.memories.Find(registration); memory != nil {
		return memory, nil
	}
	memory, err := w.newMemory(obj)
	if err != nil {
		return nil, err
	}
	return w.memories.Get(registration, func() *ownerMemory { return memory }), nil
}
