package main

import (
	"context"
	"runtime"
	"syscall"
	"time"
)

// turns is how often the two sides alternate within one repeat.
const turns = 3

// A workload is one side of a comparison of CPU time.
type workload struct {
	// run does the work once, and fails if the result is wrong.
	run func() error
	// per is how many operations one run stands for. Zero means one.
	per int
	// reset, if set, comes before each run and is not timed. Its garbage is the caller's to deal with.
	reset func()
}

// compareCPU adds a line of CPU time per operation.
func compareCPU(ctx context.Context, s *settings, t *table, h heading, ours, theirs workload) error {
	h.unit = nanoseconds
	sides := [2]workload{ours, theirs}
	for repeat := range s.repeats {
		var cost [2]float64
		for turn := range 2 * turns {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			side := (repeat + turn) % 2
			each, err := sides[side].cost(s.sample / turns)
			if err != nil {
				return err
			}
			cost[side] += each / turns
		}
		t.add(h, cost[0], cost[1])
	}
	return nil
}

// cost runs the workload for about the duration, and returns the nanoseconds of one operation.
func (w workload) cost(d time.Duration) (float64, error) {
	if w.reset == nil {
		runtime.GC() // Neither side pays for the other's garbage.
	}
	var spent time.Duration
	runs, batch := 0, 1
	for began := time.Now(); runs == 0 || time.Since(began) < d; runs += batch {
		if w.reset != nil {
			w.reset()
		} else {
			batch = runs/4 + 1 // Reading the clock costs more than some workloads do.
		}
		before := cpuTime()
		for range batch {
			if err := w.run(); err != nil {
				return 0, err
			}
		}
		spent += cpuTime() - before
	}
	return float64(spent) / float64(runs*max(w.per, 1)), nil
}

// cpuTime is that of the whole process, so it includes the garbage collector and
// any goroutines that the work starts.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for bad arguments.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
