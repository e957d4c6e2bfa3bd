package waittest

import (
	"context"
	"slices"
	"sync"
	"testing"
)

// scenarioRun is the testing.TB of one run. It tells [Start] where to disturb the
// operator, and cleans up when the run ends, also where there are no subtests.
type scenarioRun struct {
	testing.TB
	ctx   context.Context
	fault *plannedFault
	// ignored has the paths of the fields that are no part of its end state.
	ignored []string

	mu        sync.Mutex
	cleanups  []func()
	operators []*Operator
	outside   []outsideState
}

// outsideState is what [Also] was given.
type outsideState struct {
	name string
	read func() any
}

func (r *scenarioRun) addOutsideState(s outsideState) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.outside = append(r.outside, s)
}

func (r *scenarioRun) outsideStates() []outsideState {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.outside)
}

func (r *scenarioRun) addOperator(o *Operator) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.operators = append(r.operators, o)
}

func (r *scenarioRun) startedOperators() []*Operator {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.operators)
}

func (r *scenarioRun) Context() context.Context { return r.ctx }

func (r *scenarioRun) Cleanup(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cleanups = append(r.cleanups, f)
}

// cleanUp runs every function, the last first, even if one of them ends the test.
func (r *scenarioRun) cleanUp() {
	r.mu.Lock()
	cleanups := r.cleanups
	r.cleanups = nil
	r.mu.Unlock()
	if len(cleanups) > 0 {
		defer r.cleanUp() // for those that these add
	}
	for _, f := range cleanups {
		defer f()
	}
}
