package waitfor

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/engine"
	"github.com/kubewait/kubewait/internal/status"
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
	// StoreMemory leaves the owner alone. Deadlines and attempts start afresh when the operator does.
	StoreMemory
	// StoreAnnotation keeps the state of all waits in one annotation of the owner, which may be
	// of any kind. It needs the patch verb. Waits write no condition: use [Outcome.Verdict] to
	// write your own. Whoever may edit the owner can change it, so it must not hold an approval.
	StoreAnnotation
)

// Option adjusts a Waiter.
type Option func(*settings)

type settings engine.Settings

// require records the mistake unless ok. Only the first is kept.
func (s *settings) require(ok bool, mistake string) {
	if !ok && s.Mistake == nil {
		s.Mistake = errors.New(mistake)
	}
}

// WithStore chooses where the state of waits is kept.
func WithStore(s Store) Option {
	return func(o *settings) {
		o.Store = status.Destination(s)
		o.require(s >= StoreStatus && s <= StoreAnnotation,
			fmt.Sprintf("WithStore got %d: pass StoreStatus, StoreAnnotation, StoreCaller or StoreMemory", s))
	}
}

// WithPollBudget sets how many workers may be blocked in a [Poll] at once. The
// default is 1. Keep it below the controller's MaxConcurrentReconciles, so that
// other owners are served meanwhile. With 0, no Poll blocks.
func WithPollBudget(n int) Option {
	return func(o *settings) {
		o.PollBudget = n
		o.require(n >= 0, fmt.Sprintf("WithPollBudget got %d: pass 0 or more", n))
	}
}

// WithStuckAfter sets how long a wait may be unmet before it counts as stuck, in
// the kubewait_waits_stuck gauge and in the log. The default is 5 minutes.
func WithStuckAfter(d time.Duration) Option {
	return func(o *settings) {
		o.StuckAfter = d
		o.require(d > 0, fmt.Sprintf("WithStuckAfter got %v: pass a positive duration", d))
	}
}

// WithPause says when an owner is paused, as by spec.suspend or an annotation. Nothing
// of a paused owner is checked, applied or deleted, and nothing proceeds. Its waits have
// the reason [ReasonPaused], and go on afterwards with the time and attempts they had left.
//
// paused must look only at the owner, and not change it.
func WithPause(paused func(owner client.Object) bool) Option {
	return func(o *settings) {
		o.Paused = paused
		o.require(paused != nil, "WithPause got nil: pass a function, or leave the option out")
	}
}

// WithoutCache keeps the kinds of the given objects out of the manager's cache. The waiter
// watches their metadata itself, and asks the API server for an object when it changes.
// It trades requests for memory, and changes no verdict. Secrets are read so without it.
func WithoutCache(kinds ...client.Object) Option {
	return func(o *settings) {
		o.Uncached = append(o.Uncached, kinds...)
		o.require(!slices.ContainsFunc(kinds, engine.IsNil),
			"WithoutCache got nil: pass empty objects, such as &corev1.Secret{}")
	}
}

// WithClock replaces the clock of deadlines, backoffs, [Time], StableFor, workflow timers
// and rollout gates. It is for tests: stepping a fake clock wakes the owners that are due.
// Timeouts of requests and checks, and the spacing of status writes, keep to real time.
func WithClock(c clock.WithDelayedExecution) Option {
	return func(o *settings) {
		o.Clock = c
		o.require(!engine.IsNil(c), "WithClock got nil: pass a clock, or leave the option out")
	}
}

// settingsOf applies the options to the defaults.
func settingsOf(opts []Option) engine.Settings {
	s := settings{PollBudget: 1, StuckAfter: 5 * time.Minute}
	for _, opt := range opts {
		s.require(opt != nil, "an option is nil: leave it out")
		if opt != nil {
			opt(&s)
		}
	}
	return engine.Settings(s)
}
