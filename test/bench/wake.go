package main

import (
	"context"
	"fmt"
	"time"
)

// pause lets the server finish with one wake, and its Event, before the next.
const pause = 3 * time.Millisecond

// pollingWakes are few enough for one period that none queues behind another's write.
const pollingWakes = 200

// measureWake updates one ConfigMap at a time, in the two fleets by turns.
func (e *fleetRun) measureWake(ctx context.Context) error {
	owners := e.drawOwners(e.wakes)
	for done, owner := range owners {
		first := e.random.IntN(2)
		for turn := range e.fleets {
			f := e.fleets[(first+turn)%2]
			if err := f.set(ctx, owner, true); err != nil {
				return err
			}
			if err := f.await(ctx, f.size-done-1, done+1); err != nil {
				return err
			}
			time.Sleep(pause)
		}
	}
	var checked, proceeded [2][]float64
	for i, f := range e.fleets {
		checked[i], proceeded[i] = f.latencies(owners)
		if err := inParallel(ctx, len(owners), func(ctx context.Context, i int) error { return f.set(ctx, owners[i], false) }); err != nil {
			return err
		}
		if err := f.rest(ctx, f.size, 0); err != nil {
			return err
		}
	}
	e.ourWake = checked[0]
	e.addWake("wake", watchesName, checked, atMost(1.1), atMost(1.25))
	e.addWake("wake and status write", watchesName, proceeded, atMost(1.1), atMost(1.25))
	return nil
}

// drawOwners picks among those that each fleet has to itself.
func (e *fleetRun) drawOwners(n int) []int {
	size := e.fleets[0].size - e.fleets[0].shared
	return e.random.Perm(size)[:min(n, size)]
}

func (e *fleetRun) addWake(work, peer string, latencies [2][]float64, p50, p99 target) {
	work = e.label + ": " + work
	e.table.add(heading{work + ", p50", peer, nanoseconds, p50}, median(latencies[0]), median(latencies[1]))
	e.table.add(heading{work + ", p99", peer, nanoseconds, p99}, quantile(latencies[0], 0.99), quantile(latencies[1], 0.99))
}

// measurePolling hands the peer's fleet to RequeueAfter. That runs alone, since its
// reconciles would slow the others, and once, since its figures follow from its period.
func (e *fleetRun) measurePolling(ctx context.Context) error {
	f, peer := e.fleets[1], fmt.Sprintf("RequeueAfter %v", e.period)
	f.operator = withRequeueAfter(e.period)
	if err := f.start(ctx); err != nil {
		return err
	}
	if err := f.await(ctx, f.size, 0); err != nil {
		return err
	}
	idle, err := watchIdle(ctx, e.period, f)
	if err != nil {
		return err
	}
	e.table.add(heading{work: e.label + ": idle, reconciles a minute", peer: peer, unit: number}, e.ourIdle.reconciles, idle[0].reconciles)

	// The owners' timers started together, so the updates are spread over one period.
	owners, began := e.drawOwners(min(e.wakes, pollingWakes)), time.Now()
	for i, owner := range owners {
		time.Sleep(time.Until(began.Add(e.period * time.Duration(i) / time.Duration(len(owners)))))
		if err := f.set(ctx, owner, true); err != nil {
			return err
		}
	}
	if err := f.await(ctx, f.size-len(owners), len(owners)); err != nil {
		return err
	}
	checked, _ := f.latencies(owners)
	e.addWake("wake", peer, [2][]float64{e.ourWake, checked}, target{}, target{})
	return nil
}
