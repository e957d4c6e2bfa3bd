package pass

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/removal"
	"github.com/kubewait/kubewait/internal/feed"
)

// This file follows the deletion of an owner outside its passes.

const (
	// eventWithin is how long a pass waits for the event of a deletion that the cache has shown it.
	eventWithin = time.Second
	eventPoll   = 2 * time.Millisecond
)

// noticeDeletion is told of every owner's events, before their memories are. It gives one to an owner that
// is being deleted and has had no pass yet, since only now do its finalizers show the cascade.
func (w *Workflow) noticeDeletion(current client.Object) {
	if current.GetDeletionTimestamp() == nil || !w.recordConfig.HasFinalizer(current.GetFinalizers()) {
		return
	}
	if registration, err := w.services.Owners.RegistrationOf(current); err == nil {
		_, _ = memoryOf(w, registration, current) // The owner's pass meets the same error.
	}
}

// awaitDeletionEvent lets the informer's handler catch up with its cache. An owner from elsewhere has no event.
func awaitDeletionEvent(ctx context.Context, p *pass) {
	if p.workflow.services.Kube.Cluster() == nil || p.record.Get().Teardown.Cascade != "" {
		return
	}
	_ = wait.PollUntilContextTimeout(ctx, eventPoll, eventWithin, true, func(context.Context) (bool, error) {
		return p.memory.deletionVersion.Load() != nil, nil
	})
}

// releaseJobs is for an owner that is being deleted, or has gone, without the workflow's finalizer. Nothing else would
// take that off its Jobs. The caller holds memory.inUse.
func (w *Workflow) releaseJobs(ctx context.Context, memory *ownerMemory) error {
	rec := memory.recordMemory.Record()
	if rec == nil || memory.isTornDown || memory.areJobsReleased {
		return nil
	}
	err := removal.ReleaseJobs(ctx, w.services.Kube, w.names, memory.owner, rec)
	memory.areJobsReleased = err == nil
	return err
}

// ownerGone tells of the steps that an owner has left behind by going without the workflow's finalizer, and releases
// its Jobs. An owner also leaves the cache when it moves to another shard, so the API server is asked first.
func (w *Workflow) ownerGone(memory *ownerMemory) {
	ctx := w.services.Owners.Lifetime()
	if ctx == nil || ctx.Err() != nil {
		return
	}
	memory.inUse.Lock()
	defer memory.inUse.Unlock()
	left := slices.DeleteFunc(slices.Clone(w.steps), func(step *Step) bool { return memory.whyNotTornDown(step) == "" })
	rec := memory.recordMemory.Record()
	if len(left) == 0 && (rec == nil || memory.isTornDown || len(rec.StepsWith(kinds.Job)) == 0) {
		return
	}
	ctx = log.IntoContext(ctx, log.FromContext(ctx).WithValues("owner", memory.owner.String()))
	ctx, cancel := context.WithTimeout(ctx, feed.Grace)
	defer cancel()
	_ = feed.Backoff().Until(ctx, true, true, func(ctx context.Context) (isDone bool, _ error) {
		if live, err := memory.owner.Read(ctx, w.services.Kube); err != nil || live != nil {
			return live != nil, nil //nolint:nilerr // It is tried again.
		}
		for _, step := range left {
			w.sender(memory.owner.Metadata(), memory).SendNotTornDown(ctx, step.Name, memory.whyNotTornDown(step))
		}
		left = nil
		return w.releaseJobs(ctx, memory) == nil, nil
	})
}
