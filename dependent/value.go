package dependent

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/kube"
)

// ErrNoValue is wrapped by the errors of [Step.Value] and [Step.From] when the step has
// nothing to give in this pass: it did not run, it is excluded, or its resource could not
// be read. While the owner is being deleted, only [OnDelete] and [Workflow.OnReport] are
// given values.
var ErrNoValue = errors.New("no value")

var errNilStep = errors.New("the step is nil: assign it before the workflow runs")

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
	switch source := caller.pass.runOf(n); {
	case source.hasValue:
		return s.unpack(source.value), nil
	case caller.readsStored:
		return s.unpackFetched(source.storedValue(ctx))
	case source.fetched.fetch != nil:
		return s.unpackFetched(source.fetchValue(ctx))
	}
	return s.unpackFetched(nil, ErrNoValue)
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
	switch source := &r.runs[n.index]; {
	case source.hasValue:
		return s.unpack(source.value), nil
	case source.fetched.done:
		return s.unpackFetched(source.fetched.value, source.fetched.err)
	case source.pass.reportContext != nil:
		return s.unpackFetched(source.storedValue(source.pass.reportContext))
	}
	return s.unpackFetched(nil, ErrNoValue)
}

func (s *Step[O, T]) unpackFetched(value any, err error) (T, error) {
	var none T
	switch {
	case err == nil:
		return s.unpack(value), nil
	case errors.Is(err, ErrNoValue):
		return none, fmt.Errorf("step %q has %w in this pass", s.declared.name, ErrNoValue)
	}
	return none, fmt.Errorf("step %q has %w in this pass: %w", s.declared.name, ErrNoValue, err)
}

// yield sets the step's value.
func (r *stepRun) yield(value any) { r.value, r.hasValue = value, true }

// lastValue is the value of a step's last check.
type lastValue struct {
	value      any
	key        string
	generation int64
	ok         bool
}

// carryValue bridges the passes in which a step's check is skipped or fails.
func (r *stepRun) carryValue(key string, checked bool, goal target) {
	last, generation := &r.memory.last, r.pass.owner.Generation()
	isCurrent := last.ok && last.key == key && (key != "" || last.generation == generation)
	switch {
	case checked && r.hasValue:
		r.rememberValue(key, r.value)
	case isCurrent:
		r.yield(last.value)
	case !checked && r.proceeds && goal.fetchValue != nil:
		r.hasValue, r.fetched.fetch = false, goal.fetchValue
	}
}

func (r *stepRun) rememberValue(key string, value any) {
	// A watched object is read in every pass, so a copy would only take up room.
	if !r.step.hasObjects() || !r.step.watches() {
		r.memory.last = lastValue{value: value, key: key, generation: r.pass.owner.Generation(), ok: true}
	}
}

// A fetchedValue is got when a later step first asks for it, as a part of that step's
// work: an error fails that step's check.
type fetchedValue struct {
	// mu is held while the step's memory and objects are used for another step.
	mu    sync.Mutex
	fetch func(context.Context) (any, error)
	done  bool
	value any
	err   error
}

func (r *stepRun) fetchValue(ctx context.Context) (any, error) {
	f := &r.fetched
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.done {
		return f.value, f.err
	}
	ctx, cancel := context.WithTimeout(r.context(ctx), kube.RequestTimeout)
	defer cancel()
	f.done, f.err = true, guard(ctx, func() (err error) {
		f.value, err = f.fetch(ctx)
		return err
	})
	if f.err == nil {
		r.rememberValue(r.memory.key, f.value)
	}
	return f.value, f.err
}

// storedValue reads an Object or Objects step's value from the cluster, without running it.
func (r *stepRun) storedValue(ctx context.Context) (any, error) {
	action, hasObjects := r.step.action.(objectsAction)
	if !hasObjects || r.inactive || r.memory.gone {
		return nil, ErrNoValue
	}
	r.fetched.mu.Lock()
	defer r.fetched.mu.Unlock()
	return action.readStored(ctx, r)
}

// An unreadyError says why a value could not be fetched, though nothing went wrong.
type unreadyError string

func (e unreadyError) Error() string { return string(e) }

func notFetched(verdict condition.Verdict, err error) error {
	if err != nil {
		return err
	}
	return unreadyError(verdict.Message)
}
