package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/pprof"
	"time"
)

// flatLimit is how much more heap a wait may take in a larger fleet.
const flatLimit = 1.1

// measureWaits measures heap, idleness and wake latency on the same fleets, which are slow to create.
func measureWaits(ctx context.Context, s *settings, t *table) error {
	var base []float64
	for i, size := range s.waits {
		fleets, err := newFleets(ctx, size)
		if err != nil {
			return err
		}
		e := &fleetRun{settings: s, table: t, fleets: fleets, label: grouped(size) + " waits", random: rand.New(rand.NewPCG(1, 2))}
		if err := errors.Join(e.run(ctx), e.halt()); err != nil {
			return err
		}
		if i == 0 {
			base = e.ourHeap
			continue
		}
		for j, heap := range e.ourHeap {
			t.add(heading{e.label + ": heap per wait", "itself at " + grouped(s.waits[0]), bytes, atMost(flatLimit)}, heap, base[j])
		}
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

	ourHeap []float64
	// ourIdle and ourWake are the latest figures, to set beside those of RequeueAfter.
	ourIdle idleness
	ourWake []float64
}

func (e *fleetRun) run(ctx context.Context) error {
	log.Printf("%s: creating", e.label)
	if err := e.startBoth(ctx, "as created", 0, func(f *fleet) error { return f.populate(ctx, 0, f.size) }); err != nil {
		return err
	}
	if err := writeHeapProfile(e.heapProfile); err != nil {
		return err
	}
	if err := e.measureIdle(ctx); err != nil {
		return err
	}
	for repeat := range e.repeats {
		log.Printf("%s: repeat %d", e.label, repeat+1)
		if err := e.halt(); err != nil {
			return err
		}
		if err := e.startBoth(ctx, "after a restart", repeat, func(f *fleet) error { return f.rest(ctx, f.size, 0) }); err != nil {
			return err
		}
		if err := e.measureWake(ctx); err != nil {
			return err
		}
	}
	log.Printf("%s: RequeueAfter", e.label)
	if err := e.halt(); err != nil {
		return err
	}
	return e.measurePolling(ctx)
}

func (e *fleetRun) halt() error { return errors.Join(e.fleets[0].halt(), e.fleets[1].halt()) }

// startBoth starts one operator after the other, and notes what each adds to the
// heap: its manager, its caches of owners and subjects, and all else that it keeps.
func (e *fleetRun) startBoth(ctx context.Context, when string, first int, fill func(*fleet) error) error {
	var perWait [2]float64
	for turn := range e.fleets {
		i := (first + turn) % 2
		f := e.fleets[i]
		before := liveHeap()
		if err := f.start(ctx); err != nil {
			return err
		}
		if err := fill(f); err != nil {
			return err
		}
		perWait[i] = (liveHeap() - before) / float64(f.size)
	}
	e.ourHeap = append(e.ourHeap, perWait[0])
	e.table.add(heading{fmt.Sprintf("%s: heap per wait, %s", e.label, when), watchesName, bytes, oneKiBMore}, perWait[0], perWait[1])
	return nil
}

// liveHeap collects until the heap has stopped shrinking, and returns its least size.
// Pools, finalizers and the goroutines of a stopped manager let go in stages, and what
// is allocated during a collection survives it.
func liveHeap() float64 {
	least := math.Inf(1)
	for steady := 0; steady < 5; steady++ {
		time.Sleep(50 * time.Millisecond)
		runtime.GC()
		runtime.GC()
		var stats runtime.MemStats
		if runtime.ReadMemStats(&stats); float64(stats.HeapAlloc+4096) < least {
			least, steady = float64(stats.HeapAlloc), 0
		}
	}
	return least
}

func writeHeapProfile(path string) error {
	if path == "" {
		return nil
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(pprof.WriteHeapProfile(file), file.Close())
}
