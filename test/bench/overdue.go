package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

const (
	downtime = time.Hour
	// One owner in hurriedEvery has a deadline early in the time over which attempts are spread.
	hurriedEvery = 20
	// That time is cut into spreadSlices. An even spread has as many attempts in each.
	spreadSlices = 20
)

// pastClock runs behind by the downtime, so that the next process finds every attempt overdue.
type pastClock struct{ clock.RealClock }

func (pastClock) Now() time.Time                    { return time.Now().Add(-downtime) }
func (c pastClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }

// firstCalls has when an outside system was first asked about each owner.
type firstCalls struct {
	mu    sync.Mutex
	times map[int]time.Time
}

func (c *firstCalls) note(owner *ownerv1.Owner, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := numberOf(owner.Name); c.times[i].IsZero() {
		c.times[i] = now
	}
}

// awaitAll leaves times free to be read.
func (c *firstCalls) awaitAll(ctx context.Context, owners int) error {
	return eventually(ctx, func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		if len(c.times) < owners {
			return fmt.Errorf("%d of %d owners were checked", len(c.times), owners)
		}
		return nil
	})
}

// mostWithin returns the most calls in any stretch of that length.
func (c *firstCalls) mostWithin(stretch time.Duration) float64 {
	var times []time.Time
	for _, at := range c.times {
		times = append(times, at)
	}
	slices.SortFunc(times, time.Time.Compare)
	most, first := 0, 0
	for last := range times {
		for times[last].Sub(times[first]) > stretch {
			first++
		}
		most = max(most, last-first+1)
	}
	return float64(most)
}

// polling is an operator whose waits are never met. With a Jitter of 1, overdue attempts
// are spread over the backoff's Initial.
func polling(spread time.Duration, c clock.WithDelayedExecution, calls *firstCalls, timeout func(owner int) time.Duration) operator {
	mode := waitfor.Reschedule(reschedule.Backoff{Initial: spread, Jitter: 1})
	return awaiting(func(owner *ownerv1.Owner, _ *journal) waitfor.Wait {
		probe := waitfor.Probe("backup", func(context.Context) (condition.Verdict, error) {
			calls.note(owner, c.Now())
			return condition.Verdict{State: condition.Pending}, nil
		})
		return waitfor.Wait{Name: waitName, For: probe, Mode: mode, Timeout: timeout(numberOf(owner.Name))}
	}, waitfor.WithClock(c))
}

func pollingByHand(period time.Duration, calls *firstCalls) operator {
	return func(_ context.Context, mgr manager.Manager, _ *journal) error {
		return forOwners(mgr).Complete(reconcile.AsReconciler(mgr.GetClient(), reconcileFunc(func(_ context.Context, owner *ownerv1.Owner) (reconcile.Result, error) {
			calls.note(owner, time.Now())
			return reconcile.Result{RequeueAfter: period}, nil
		})))
	}
}

// measureOverdue restarts over waits whose attempts fell due an hour ago. It runs once,
// since its figures follow from the backoff.
func measureOverdue(ctx context.Context, s *settings, t *table) error {
	began, ours, theirs := &firstCalls{times: map[int]time.Time{}}, &firstCalls{times: map[int]time.Time{}}, &firstCalls{times: map[int]time.Time{}}
	const distant = 2 * downtime
	return withFleet(ctx, s.overdue, polling(s.spread, pastClock{}, began, func(int) time.Duration { return distant }), func(f *fleet) error {
		if err := f.start(ctx); err != nil {
			return err
		}
		if err := f.createOwners(ctx, 0, f.size); err != nil {
			return err
		}
		if err := f.await(ctx, f.size, 0); err != nil {
			return err
		}
		checkAll := func(op operator, calls *firstCalls) error {
			if err := f.halt(); err != nil {
				return err
			}
			f.operator = op
			if err := f.start(ctx); err != nil {
				return err
			}
			return calls.awaitAll(ctx, f.size)
		}
		deadline := time.Now().Add(s.spread / 4)
		timeout := func(owner int) time.Duration {
			if owner%hurriedEvery == 0 {
				return deadline.Sub(began.times[owner])
			}
			return distant
		}
		if err := checkAll(polling(s.spread, clock.RealClock{}, ours, timeout), ours); err != nil {
			return err
		}
		theirDeadline := time.Now().Add(s.spread / 4)
		if err := checkAll(pollingByHand(s.spread, theirs), theirs); err != nil {
			return err
		}

		work, slice := fmt.Sprintf("%s overdue attempts, jitter of %v: ", grouped(f.size), s.spread), s.spread/spreadSlices
		// The hurried owners that are still unchecked at their deadline come on top of one slice.
		limit := 2*f.size/spreadSlices + f.size/hurriedEvery
		t.add(heading{fmt.Sprintf("%smost in %v", work, slice), "`RequeueAfter`", number, upTo(limit)}, ours.mostWithin(slice), theirs.mostWithin(slice))
		t.add(heading{fmt.Sprintf("%sover %v past their deadline", work, slice), "`RequeueAfter`", number, none},
			ours.hurriedAfter(deadline.Add(slice)), theirs.hurriedAfter(theirDeadline.Add(slice)))
		return nil
	})
}

// hurriedAfter counts the owners with an early deadline that were first checked after t.
func (c *firstCalls) hurriedAfter(t time.Time) (late float64) {
	for owner, at := range c.times {
		if owner%hurriedEvery == 0 && at.After(t) {
			late++
		}
	}
	return late
}
