package pass

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/kubewait/kubewait/dependent/internal/apply"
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
	// readsValues is set for the functions that remove a step. They are given values that this pass has not got.
	readsValues bool
	// inputs has the values that the functions of an External or Wait step have read, by *Step.
	inputs sync.Map
	// isChangingStatus is set while the function that was given to SaveStatus runs, under the locks of the write.
	isChangingStatus atomic.Bool
	// hasChangedStatus is set once a SaveStatus in the present call has saved something new.
	hasChangedStatus atomic.Bool
	// saveErr is that of the last SaveStatus in the present call.
	saveErr atomic.Pointer[error]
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
// could not be read, or a status that could not be saved, outweighs whatever the function has made of that.
func (r *stepRun) errorOf(err error) error {
	if saveErr := r.saveErr.Swap(nil); saveErr != nil && *saveErr != nil {
		return *saveErr
	}
	if missed := r.missed.Swap(nil); missed != nil {
		return *missed
	}
	// An error that is or wraps a nil pointer panics when it is read. Let it do so here, where that is recovered.
	if err != nil && !errors.Is(err, ErrNoValue) {
		_ = err.Error()
	}
	return err
}
