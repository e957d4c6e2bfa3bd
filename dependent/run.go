package dependent

import (
	"context"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/kubewait/kubewait/waitfor"
)

// These timers stand in for events that may never come.
const (
	soon         = 5 * time.Second
	recheckAfter = 30 * time.Second
)

// A run is one pass of a workflow over one owner.
type run struct {
	flow        *flow
	owner       client.Object
	pass        *waitfor.Pass
	ownerMemory *ownerMemory
	turns       []turn // by node
	// shown is the owner as the author's functions are given it.
	shown client.Object
	// teardown is set when the owner is being deleted.
	teardown bool
	// orphaned reports whether that deletion is to leave everything in place.
	orphaned func() (bool, error)

	// mu guards what steps share: saved, and the owner's memory beyond each step's own.
	mu    sync.Mutex
	saved savedMeta
}

func (f *flow) reconcile(ctx context.Context, owner client.Object) Report {
	r := &run{flow: f, owner: owner, pass: f.waiter.Begin(owner), turns: make([]turn, len(f.nodes))}
	for i, n := range f.nodes {
		r.turns[i] = turn{run: r, node: n, result: result{state: StepSkipped}}
	}
	complete := r.pass.Until(ctx).Proceed() && r.execute(ctx)
	out := r.pass.Commit(ctx)
	// An owner that has been let go may be gone before its conditions are saved.
	return Report{Outcome: out, flow: f, turns: r.turns,
		proceed: complete && (r.teardown || out.Proceed()), met: complete && (r.teardown || out.Met())}
}

// execute does all but the status write, and reports whether nothing is left to do.
func (r *run) execute(ctx context.Context) bool {
	r.teardown = r.owner.GetDeletionTimestamp() != nil
	if r.teardown && !controllerutil.ContainsFinalizer(r.owner, r.flow.marks.finalizer) {
		r.flow.memories.forget(r.owner)
		return true
	}
	if err := r.recall(ctx); err != nil {
		r.pass.Fail(err)
		return false
	}
	r.ownerMemory.pass.Lock()
	defer r.ownerMemory.pass.Unlock()
	for i := range r.turns {
		r.turns[i].memory = &r.ownerMemory.steps[i]
	}
	r.saved = r.flow.marks.savedOn(r.owner)
	defer r.publish()

	if err := r.open(ctx); err != nil {
		r.failOnOwner(err)
		return false
	}
	r.shown = withoutRecords(r.owner)
	if r.teardown {
		return r.tearDown(ctx)
	}
	walk(r.flow.nodes, rootsFirst, r.flow.concurrency, func(n *node) { r.turns[n.index].advance(ctx) })
	r.deleteExcluded(ctx)
	r.tidy(ctx)
	return r.summarize()
}

func (r *run) wake(after time.Duration) {
	r.flow.waiter.Notify(client.ObjectKeyFromObject(r.owner), after)
}
