package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"time"
)

const (
	// flatLimit is how much more heap a wait may take in a larger fleet.
	flatLimit = 1.1
	// briefMemory outlasts the seconds for which a waiter keeps an uncached read, to share it.
	briefMemory = 5 * time.Second
)

// measureWaits measures heap, idleness and wake latency on the same fleets, which are slow to create.
func measureWaits(ctx context.Context, s *settings, t *table) error {
	var base float64
	for i, size := range s.waits {
		fleets, err := newFleets(ctx, size)
		if err != nil {
			return err
		}
		sharedNamespace, err := newNamespace(ctx)
		if err != nil {
			return err
		}
		for _, f := range fleets {
			f.shared, f.sharedNamespace = max(size-s.apart, 0), sharedNamespace
		}
		e := &fleetRun{settings: s, table: t, fleets: fleets, label: grouped(size) + " waits", random: rand.New(rand.NewPCG(1, 2))}
		if err := errors.Join(e.run(ctx), e.halt()); err != nil {
			return err
		}
		if i == 0 {
			base = e.ourHeap
			if err := errors.Join(e.measurePolling(ctx), e.halt()); err != nil {
				return err
			}
		} else {
			t.add(heading{e.label + ": heap per wait", "itself at " + grouped(s.waits[0]), bytes, atMost(flatLimit)}, e.ourHeap, base)
		}
		t.flush()
	}
	return nil
}

// A fleetRun is the experiment at one size.
type fleetRun struct {
	*settings
	table  *table
	fleets [2]*fleet
	label  string
	random *rand.Rand

	// These are kubewait's latest figures, to set beside those of other runs.
	ourHeap float64
	ourIdle idleness
	ourWake []float64
}

func (e *fleetRun) run(ctx context.Context) error {
	log.Printf("%s: creating", e.label)
	_, err := e.startBoth(ctx, "as created", func(f *fleet) error {
		if isFirst := f == e.fleets[0]; isFirst {
			return f.createWithFlags(ctx, 0, f.size)
		}
		return f.createWithFlags(ctx, 0, f.size-f.shared)
	})
	if err != nil {
		return err
	}
	if err := writeHeapProfile(e.heapProfile); err != nil {
		return err
	}
	e.table.flush()
	if err := e.measureIdle(ctx); err != nil {
		return err
	}
	e.table.flush()
	for range e.repeats {
		if err := e.measureWake(ctx); err != nil {
			return err
		}
	}
	e.table.flush()

	for range e.repeats {
		if err := e.measureRestart(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (e *fleetRun) measureRestart(ctx context.Context) error {
	log.Printf("%s: restarting", e.label)
	if err := e.halt(); err != nil {
		return err
	}
	took, err := e.startBoth(ctx, "after a restart", func(*fleet) error { return nil })
	if err != nil {
		return err
	}
	e.table.add(heading{e.label + ": restart, time", watchesName, nanoseconds, ratio}, took[0], took[1])
	e.table.add(heading{work: e.label + ": restart, requests", peer: watchesName, unit: number}, float64(e.fleets[0].sent()), float64(e.fleets[1].sent()))
	return nil
}

func (e *fleetRun) halt() error { return errors.Join(e.fleets[0].halt(), e.fleets[1].halt()) }

// startBoth starts one operator after the other, and notes what each adds to the
// heap: its manager, its caches of owners and subjects, and all else that it keeps.
// It returns the nanoseconds until each had reconciled all its owners.
func (e *fleetRun) startBoth(ctx context.Context, when string, fill func(*fleet) error) (took [2]float64, err error) {
	var perWait [2]float64
	for i, f := range e.fleets {
		before, began := liveHeap(), time.Now()
		if err := f.start(ctx); err != nil {
			return took, err
		}
		if err := fill(f); err != nil {
			return took, err
		}
		if err := f.await(ctx, f.size, 0); err != nil {
			return took, err
		}
		took[i] = float64(time.Since(began))
		if err := f.rest(ctx, f.size, 0); err != nil {
			return took, err
		}
		if err := sleep(ctx, min(e.idle, briefMemory)); err != nil {
			return took, err
		}
		perWait[i] = (liveHeap() - before) / float64(f.size)
	}
	e.ourHeap = perWait[0]
	e.table.add(heading{fmt.Sprintf("%s: heap per wait, %s", e.label, when), watchesName, bytes, oneKiBMore}, perWait[0], perWait[1])
	return took, nil
}
