package dependent

import (
	"context"
	"errors"
	"fmt"
)

// ErrNoValue is wrapped by the errors of [Step.Value] and [Step.From] when the step
// has nothing to give in this pass: it did not run, or its resource could not be
// read. No step has a value while the owner is being deleted.
var ErrNoValue = errors.New("no value")

var errNilStep = errors.New("the step is nil: assign it before the workflow runs")

type turnKey struct{}

// Value returns what the step yielded in this pass. Call it in a function of a
// later step, with the context that the function was given. It is an error unless
// that step is After this one, directly or through others.
//
// An object is the caller's own copy. A step that was not checked in this pass,
// because it is remembered or paced, gives the value of its last check. A step
// released by [waitfor.Proceed] gives a value that may not be ready.
func (s *Step[O, T]) Value(ctx context.Context) (T, error) {
	var none T
	if s == nil {
		return none, errNilStep
	}
	caller, ok := ctx.Value(turnKey{}).(*turn)
	if !ok {
		return none, fmt.Errorf("step %q: call Value with the context given to a later step, or From after the pass", s.declared.name)
	}
	source := caller.flow.byDeclaration[&s.declared]
	if source == nil || !caller.follows(source) {
		return none, fmt.Errorf("step %q reads the Value of %q, which does not come before it: add After", caller.name, s.declared.name)
	}
	return s.valueOf(&caller.turns[source.index].result)
}

// From returns what the step yielded in the pass that r reports, ready or not.
func (s *Step[O, T]) From(r Report) (T, error) {
	var none T
	if s == nil {
		return none, errNilStep
	}
	if r.flow == nil || r.flow.byDeclaration[&s.declared] == nil {
		return none, fmt.Errorf("step %q is not part of the reported workflow", s.declared.name)
	}
	return s.valueOf(&r.turns[r.flow.byDeclaration[&s.declared].index].result)
}

func (s *Step[O, T]) valueOf(r *result) (T, error) {
	if !r.hasValue {
		var none T
		return none, fmt.Errorf("step %q has %w in this pass", s.declared.name, ErrNoValue)
	}
	return s.unpack(r.value), nil
}

// yield sets the step's value.
func (t *turn) yield(value any) {
	t.value, t.hasValue = value, true
}

// carryValue bridges the passes in which a step's check is skipped or fails.
func (t *turn) carryValue(ctx context.Context, key string, checked bool) {
	last := &t.memory.last
	current := last.ok && last.key == key && (key != "" || last.generation == t.owner.GetGeneration())
	if current && (!checked || !t.hasValue) {
		t.yield(last.value)
		return
	}
	if !checked && !t.hasValue && t.proceeds && len(t.children) > 0 && t.check != nil {
		// The release outlived the process that had the value, and later steps need it.
		_, t.err = t.check(ctx)
	}
	// A watched object is read in every pass, so a copy would only take up room.
	if _, cached := t.action.(*objectSet); t.hasValue && (!cached || !t.watches()) {
		*last = lastValue{value: t.value, key: key, generation: t.owner.GetGeneration(), ok: true}
	}
}
