package main

import (
	"context"
	"runtime"
)

// A cost is what an operator has spent on some edits. CPU time is in nanoseconds.
type cost struct{ reconciles, evaluations, reads, requests, cpu, allocated float64 }

func (f *fleet) spent() cost {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return cost{
		reconciles: float64(f.reconciles.Load()), evaluations: float64(f.evaluations.Load()), reads: float64(f.reads.Load()),
		requests: float64(f.requests.Load()), cpu: float64(cpuTime()), allocated: float64(stats.TotalAlloc),
	}
}

// costOf plays the script, after which so many owners must be waiting and met. No other
// operator may be running.
func (f *fleet) costOf(ctx context.Context, s script, waiting, met int) (cost, error) {
	runtime.GC()
	before := f.spent()
	if err := s.play(ctx); err != nil {
		return cost{}, err
	}
	err := f.rest(ctx, waiting, met)
	after := f.spent()
	return cost{
		reconciles: after.reconciles - before.reconciles, evaluations: after.evaluations - before.evaluations, reads: after.reads - before.reads,
		requests: after.requests - before.requests, cpu: after.cpu - before.cpu, allocated: after.allocated - before.allocated,
	}, err
}
