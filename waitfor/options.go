package waitfor

import (
	"errors"
	"fmt"
	"time"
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

func settingsOf(opts []Option) (settings, error) {
	s := settings{pollBudget: 1, stuckAfter: 5 * time.Minute}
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
	return s, nil
}
