package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/pprof"
)

// A chore is work that kubewait and a peer each do for a fleet of their own, and that is judged by requests and CPU time.
type chore struct {
	// title has a verb for the size.
	title, peer  string
	ours, theirs operator
	// perform does it all, and returns the cost of the part that counts.
	perform func(*fleet, context.Context) (cost, error)
}

func (c chore) measure(ctx context.Context, s *settings, t *table) error {
	for _, size := range s.fleets {
		for repeat := range s.repeats {
			var costs [2]cost
			for turn := range costs {
				side := (repeat + turn) % 2
				err := withFleet(ctx, size, []operator{c.ours, c.theirs}[side], func(f *fleet) (err error) {
					// The label picks one side out of a CPU profile.
					pprof.Do(ctx, pprof.Labels("side", []string{"kubewait", "peer"}[side]), func(ctx context.Context) {
						costs[side], err = c.perform(f, ctx)
					})
					return err
				})
				if err != nil {
					return err
				}
			}
			work := fmt.Sprintf(c.title, grouped(size))
			t.add(heading{work + ": requests", c.peer, number, atMost(1.25)}, costs[0].requests, costs[1].requests)
			t.add(heading{work + ": CPU", c.peer, nanoseconds, atMost(1.25)}, costs[0].cpu, costs[1].cpu)
		}
	}
	return nil
}

// costFromStart starts the operator, and returns all that it has spent once work has returned.
func (f *fleet) costFromStart(ctx context.Context, work func() error) (cost, error) {
	runtime.GC()
	before := cpuTime()
	if err := f.start(ctx); err != nil {
		return cost{}, err
	}
	err := work()
	return cost{requests: float64(f.requests.Load()), cpu: float64(cpuTime() - before)}, err
}

// waitAndMeet is the life of owners that wait, until another process makes their ConfigMaps ready.
func (f *fleet) waitAndMeet(ctx context.Context) (cost, error) {
	if err := f.createWithFlags(ctx, 0, f.size); err != nil {
		return cost{}, err
	}
	var readying script
	for i := range f.size {
		readying.Edits = append(readying.Edits, editFlag(f.namespace, i, "state", "ready"))
	}
	return f.costFromStart(ctx, func() error {
		if err := f.rest(ctx, f.size, 0); err != nil {
			return err
		}
		_, err := f.costOf(ctx, readying, 0, f.size)
		return err
	})
}
