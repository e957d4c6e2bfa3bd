package dependent

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/kubewait/kubewait/dependent/internal/inventory"
	"github.com/kubewait/kubewait/internal/kube"
)

// ErrNoValue is wrapped by the errors of [Step.Value] and [Step.From] when the step has nothing to give
// in this pass: it is switched off, it did not run, or it was released before it had answered. While the
// owner is being deleted, only [OnDelete] and [Workflow.OnReport] are given values.
//
// A value that exists but could not be read is another error. That fails the step which asked for
// it, whatever its function makes of the error.
var ErrNoValue = errors.New("no value")

var (
	errNilStep = errors.New("the step is nil: assign it before the workflow runs")
	// errUnknownValue is that of a value which only a pass can get.
	errUnknownValue = errors.New("a plan cannot know it")
)

// yield is a step's value in one pass, and what came of its asking for those of others.
type yield struct {
	value    any
	hasValue bool
	// fetch gets a value that the step's own run did not, when a later step first asks for it.
	fetch *fetch
	// readsStored is set if the step's function may read earlier steps' stored objects.
	readsStored bool
	// missed is why the step could not be given a value that it asked for. Its function may ask on any goroutine.
	missed atomic.Pointer[error]
}

// A fetch is a part of the work of the step that asks for it.
type fetch struct {
	mu    sync.Mutex
	get   func(context.Context) (any, error)
	done  bool
	value any
	err   error
}

type runKey struct{}

// context returns the context for the step's functions, in which Value works.
func (r *stepRun) context(ctx context.Context) context.Context {
	return context.WithValue(ctx, runKey{}, r)
}

// Value returns what the step yielded in this pass. Call it in a function of a
// later step, with the context that the function was given. It is an error unless
// that step is After this one, directly or through others.
//
// An object is the caller's own copy. A step that was not checked in this pass,
// because it is remembered, paced or met Once, gives the value of its last check; after
// a restart it is checked once more for that. A step released by [waitfor.Proceed] gives
// a value that may not be ready.
func (s *Step[O, T]) Value(ctx context.Context) (T, error) {
	var none T
	if s == nil {
		return none, errNilStep
	}
	caller, ok := ctx.Value(runKey{}).(*stepRun)
	if !ok {
		return none, fmt.Errorf("step %q: call Value with the context given to a later step, or From after the pass", s.declared.name)
	}
	n := caller.pass.workflow.graph.byDeclaration[&s.declared]
	if n == nil || !caller.step.follows(n) {
		return none, fmt.Errorf("step %q reads the Value of %q, which does not come before it: add After", caller.step.name, s.declared.name)
	}
	return s.unpackUnless(caller.valueOf(ctx, n))
}

// From returns what the step yielded in the pass that r reports, ready or not.
func (s *Step[O, T]) From(r Report) (T, error) {
	var none T
	if s == nil {
		return none, errNilStep
	}
	if r.workflow == nil || r.workflow.graph.byDeclaration[&s.declared] == nil {
		return none, fmt.Errorf("step %q is not part of the reported workflow", s.declared.name)
	}
	n := r.workflow.graph.byDeclaration[&s.declared]
	n.readFromReport.Store(true)
	value, err := any(nil), ErrNoValue
	switch source := &r.runs[n.index]; {
	case source.hasValue:
		value, err = source.value, nil
	case source.fetch != nil && source.fetch.done:
		value, err = source.fetch.value, source.fetch.err
	case source.pass.reportContext != nil:
		value, err = source.storedValue(source.pass.reportContext)
	}
	return s.unpackUnless(value, describeValueError(n, err))
}

func (s *Step[O, T]) unpackUnless(value any, err error) (T, error) {
	if err != nil {
		var none T
		return none, err
	}
	return s.unpack(value), nil
}

// valueOf returns the value of an earlier step.
func (r *stepRun) valueOf(ctx context.Context, n *node) (value any, err error) {
	switch source := r.pass.runOf(n); {
	case source.hasValue:
		return source.value, nil
	case r.readsStored:
		value, err = source.storedValue(ctx)
	case source.fetch != nil:
		value, err = source.fetchValue(ctx)
	default:
		err = ErrNoValue
	}
	if err = describeValueError(n, err); err != nil && !errors.Is(err, ErrNoValue) {
		r.missed.Store(&err)
	}
	return value, err
}

func describeValueError(n *node, err error) error {
	switch {
	case err == nil:
		return nil
	case err == ErrNoValue: //nolint:errorlint // One that a fetch has wrapped is about another step, and is a failure here.
		return fmt.Errorf("step %q has %w in this pass", n.name, ErrNoValue)
	case errors.Is(err, ErrNoValue):
		return fmt.Errorf("getting the value of step %q: %s", n.name, err.Error())
	}
	return fmt.Errorf("getting the value of step %q: %w", n.name, err)
}

// missedValue returns the error of a value that the step has asked for and not got, if that was a failure.
func (y *yield) missedValue() error {
	if err := y.missed.Load(); err != nil {
		return *err
	}
	return nil
}

// give sets the step's value.
func (y *yield) give(value any) { y.value, y.hasValue = value, true }

// readStoredValues lets the step's function read earlier steps' stored objects.
func (y *yield) readStoredValues() { y.readsStored = true }

// giveOnDemand has get called when a later step first asks for the value.
func (y *yield) giveOnDemand(get func(context.Context) (any, error)) {
	y.hasValue, y.fetch = false, &fetch{get: get}
}

// lastValue is the value of a step's last check.
type lastValue struct {
	value      any
	key        string
	generation int64
}

// carryValue bridges the passes in which a step's check is skipped or fails.
func (r *stepRun) carryValue(ctx context.Context, key string, checked bool, goal target) {
	last := r.memory.last
	isCurrent := last != nil && last.key == key && (key != "" || last.generation == r.pass.owner.Generation())
	switch {
	case r.step.hasObjects():
		if !r.hasValue && (r.proceeds || !checked) {
			r.giveStored(ctx)
		}
	case checked && r.hasValue:
		r.rememberValue(r.value)
	case isCurrent:
		r.give(last.value)
	case !checked && r.proceeds && goal.fetchValue != nil:
		r.giveOnDemand(goal.fetchValue)
	}
}

// giveStored makes the objects that a step has its value, when it has not been able to apply them.
func (r *stepRun) giveStored(ctx context.Context) {
	r.giveOnDemand(r.storedValue)
	if r.proceeds || r.step.readFromReport.Load() {
		_, _ = r.fetchValue(ctx) // Whoever asks for the value is given the error.
	}
}

func (r *stepRun) rememberValue(value any) {
	r.memory.last = &lastValue{value: value, key: r.memory.key, generation: r.pass.owner.Generation()}
}

func (r *stepRun) fetchValue(ctx context.Context) (any, error) {
	f := r.fetch
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.done {
		return f.value, f.err
	}
	ctx, cancel := context.WithTimeout(r.context(ctx), kube.RequestTimeout)
	defer cancel()
	f.done, f.err = true, guard(ctx, func() (err error) {
		f.value, err = f.get(ctx)
		return err
	})
	if f.err == nil && !r.step.hasObjects() {
		r.rememberValue(f.value)
	}
	return f.value, f.err
}

// storedValue reads an Object or Objects step's value from the cluster, without running it.
func (r *stepRun) storedValue(ctx context.Context) (any, error) {
	action, hasObjects := r.step.action.(objectsAction)
	if !hasObjects || r.standing == inactive || r.memory.isEmpty {
		return nil, ErrNoValue
	}
	if err := r.pass.cover(ctx, &r.objects, r.step.recorded); err != nil {
		return nil, err
	}
	var held []*inventory.Held
	for _, obj := range r.objects.Stored() {
		held = append(held, inventory.Whole(obj))
	}
	if action.single && len(held) == 0 {
		return nil, ErrNoValue
	}
	return storedObjects{r.step.objects.Kind, held}, nil
}
