package waitfor

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Store says where the state of waits is kept.
type Store int

const (
	// StoreStatus patches the conditions in the owner's status subresource. It is
	// the default.
	StoreStatus Store = iota
	// StoreCaller only edits the owner's conditions in memory. Save them yourself,
	// whatever the outcome.
	StoreCaller
	// StoreMemory leaves the owner alone, so it serves kinds without conditions.
	// Deadlines and attempts start afresh when the operator does.
	StoreMemory
)

// Option adjusts a Waiter.
type Option func(*settings)

type settings struct {
	store      Store
	pollBudget int
	stuckAfter time.Duration
	*incomparableSettings
	// clock is nil for the real one.
	clock clock.WithDelayedExecution
	// mistake is the first bad argument of an option.
	mistake error
}

// incomparableSettings are kept apart, since the API's baseline has settings as comparable.
type incomparableSettings struct {
	paused   func(owner client.Object) bool
	uncached []client.Object
}

func (s *settings) require(ok bool, mistake string) {
	if !ok && s.mistake == nil {
		s.mistake = errors.New(mistake)
	}
}

// WithStore chooses where the state of waits is kept.
func WithStore(s Store) Option { return func(o *settings) { o.store = s } }

// WithPollBudget sets how many workers may be blocked in a [Poll] at once. The
// default is 1. Keep it below the controller's MaxConcurrentReconciles, so that
// other owners are served meanwhile. With 0, no Poll blocks.
func WithPollBudget(n int) Option { return func(o *settings) { o.pollBudget = n } }

// WithStuckAfter sets how long a wait may be unmet before it counts as stuck, in
// the kubewait_waits_stuck gauge and in the log. The default is 5 minutes.
func WithStuckAfter(d time.Duration) Option { return func(o *settings) { o.stuckAfter = d } }

// WithPause says when an owner is paused, as by spec.suspend or an annotation. Nothing
// of a paused owner is checked, applied or deleted, and nothing proceeds. Its waits have
// the reason [ReasonPaused], and go on afterwards with the time and attempts they had left.
//
// paused must look only at the owner, and not change it.
func WithPause(paused func(owner client.Object) bool) Option {
	return func(o *settings) {
		o.paused = paused
		o.require(paused != nil, "WithPause got nil: pass a function, or leave the option out")
	}
}

// WithoutCache keeps the kinds of the given objects out of the manager's cache. The waiter
// watches their metadata itself, and asks the API server for an object when it changes.
// Use it for Secrets, and for kinds whose cache has a selector or a transform.
func WithoutCache(kinds ...client.Object) Option {
	return func(o *settings) {
		o.uncached = append(o.uncached, kinds...)
		o.require(!slices.ContainsFunc(kinds, isNil), "WithoutCache got nil: pass empty objects, such as &corev1.Secret{}")
	}
}

// WithClock replaces the clock of deadlines, backoffs, [Time], StableFor, workflow timers
// and rollout gates. It is for tests: stepping a fake clock wakes the owners that are due.
// Timeouts of requests and checks, and the spacing of status writes, keep to real time.
func WithClock(c clock.WithDelayedExecution) Option {
	return func(o *settings) {
		o.clock = c
		o.require(!isNil(c), "WithClock got nil: pass a clock, or leave the option out")
	}
}

func settingsOf(opts []Option) (settings, error) {
	s := settings{pollBudget: 1, stuckAfter: 5 * time.Minute, incomparableSettings: &incomparableSettings{}}
	for _, opt := range opts {
		if opt == nil {
			return s, errors.New("an option is nil: leave it out")
		}
		opt(&s)
	}
	switch {
	case s.store < StoreStatus || s.store > StoreMemory:
		return s, fmt.Errorf("WithStore got %d: pass StoreStatus, StoreCaller or StoreMemory", s.store)
	case s.pollBudget < 0:
		return s, fmt.Errorf("WithPollBudget got %d: pass 0 or more", s.pollBudget)
	case s.stuckAfter <= 0:
		return s, fmt.Errorf("WithStuckAfter got %v: pass a positive duration", s.stuckAfter)
	}
	return s, s.mistake
}
