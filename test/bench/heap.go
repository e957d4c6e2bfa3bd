package main

import (
	"errors"
	"math"
	"os"
	"runtime"
	"runtime/pprof"
	"time"
)

// heapNoise is how many bytes the heap may lose between two measurements for no reason of note.
const heapNoise = 100_000

// heapAddedBy returns what run adds to the heap. run returns the size of the heap while it holds
// all that it needs, and then lets that go. If the heap ends smaller than it began, memory from
// earlier work was freed on the way and the figure would be too low, so run is called again.
func heapAddedBy(run func() (float64, error)) (float64, error) {
	for {
		before := liveHeap()
		during, err := run()
		if err != nil {
			return 0, err
		}
		if before-liveHeap() < heapNoise {
			return during - before, nil
		}
	}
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
