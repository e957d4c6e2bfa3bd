package pass

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/inventory"
	"github.com/kubewait/kubewait/dependent/internal/panics"
	"github.com/kubewait/kubewait/dependent/internal/removal"
	"github.com/kubewait/kubewait/internal/decide"
)

// A stepRun is what the work on one step in one pass starts from. The author's functions find it in their
// context, and read the values of earlier steps through it.
type stepRun struct {
	*Step
	pass   *pass
	memory *stepMemory
	// objects is zero unless it is an Object or Objects step.
	objects *apply.Step
	// prior is the step's condition at the start of the pass.
	prior *decide.State
	// results has one for each step. Only those of the steps that this one waits for may be read.
	results []Result
	// readsStored is set while the function of an OnDelete step may be called. It is given objects as they are stored.
	readsStored bool
	// missed is why the step's function was not given a value that exists. It may ask on any goroutine.
	missed atomic.Pointer[error]
}

type runKey struct{}

// newRun also returns the context for the step's functions.
func newRun(ctx context.Context, p *pass, index int, results []Result) (context.Context, *stepRun) {
	run := &stepRun{
		Step: p.workflow.steps[index], pass: p, memory: &p.memory.steps[index],
		objects: &p.objects[index], prior: &p.prior[index], results: results,
	}
	return context.WithValue(ctx, runKey{}, run), run
}

func (r *stepRun) resultOf(step *Step) *Result { return &r.results[step.Node.Index] }

// isRecorded reports whether the step may have resources, by the owner's record.
func (r *stepRun) isRecorded() bool { return r.pass.record.Get().Has(r.recorded) }

// isWorkVoid reports whether what the step has finished before the owner's restore does not count.
func (r *stepRun) isWorkVoid() bool { return slices.Contains(r.pass.record.Get().Restore.Void, r.Name) }

// errorOf returns what a call of the step's function comes to, given its own error. A value that
// could not be read outweighs whatever the function has made of that.
func (r *stepRun) errorOf(err error) error {
	if missed := r.missed.Swap(nil); missed != nil {
		return *missed
	}
	// An error that is or wraps a nil pointer panics when it is read. Let it do so here, where that is recovered.
	if err != nil && !errors.Is(err, ErrNoValue) {
		_ = err.Error()
	}
	return err
}

// valueOf returns the value of an earlier step.
func (r *stepRun) valueOf(ctx context.Context, source *Step) (content any, err error) {
	switch given := r.resultOf(source); {
	case given.value.isKnown:
		return given.value.content, nil
	case r.readsStored:
		content, err = storedValue(ctx, r.pass, source, given.inclusion)
	case given.value.lazy != nil:
		content, err = given.value.lazy.get(ctx)
	default:
		err = ErrNoValue
	}
	if err = explainValueError(source, err); err != nil && !errors.Is(err, ErrNoValue) {
		r.missed.Store(&err)
	}
	return content, err
}

// lazily returns a value that is fetched when it is first asked for. fetch may call the step's functions.
func (r *stepRun) lazily(fetch func(context.Context) (any, error)) value {
	return value{lazy: &lazyValue{fetch: func(ctx context.Context) (content any, err error) {
		defer panics.Recover(ctx, &err)
		return fetch(context.WithValue(ctx, runKey{}, r))
	}}}
}

// Value serves dependent.Step.Value. The value of an Object or Objects step is a []client.Object of copies.
func Value(ctx context.Context, origin *Declaration) (any, error) {
	caller, ok := ctx.Value(runKey{}).(*stepRun)
	if !ok {
		return nil, fmt.Errorf("step %q: call Value with the context given to a later step, or From after the pass",
			origin.Name)
	}
	source := caller.pass.workflow.byOrigin[origin]
	if source == nil || !caller.Node.Follows(source.Node) {
		return nil, fmt.Errorf("step %q reads the Value of %q, which does not come before it: add After",
			caller.Name, origin.Name)
	}
	content, err := caller.valueOf(ctx, source)
	return forAuthor(source, content), err
}

// storedValue reads an Object or Objects step's value from the cluster, without running it.
func storedValue(ctx context.Context, p *pass, step *Step, inclusion inclusion) (any, error) {
	objects := &p.objects[step.Node.Index]
	if !step.HasObjects() || inclusion == inactive || p.memory.steps[step.Node.Index].isEmpty {
		return nil, ErrNoValue
	}
	if err := removal.LoadRecorded(ctx, objects, p.record.Get().Namespaces(step.recorded)); err != nil {
		return nil, err
	}
	var items []*inventory.Item
	for _, obj := range apply.StoredObjects(objects) {
		items = append(items, inventory.ItemOf(obj))
	}
	if step.Type == Object && len(items) == 0 {
		return nil, ErrNoValue
	}
	return items, nil
}
