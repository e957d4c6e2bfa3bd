package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// measureBareMap shows what size alone costs on this machine: the least that any
// index must do for an event is to look up the object's name.
func measureBareMap(ctx context.Context, s *settings, t *table) error {
	base := s.registered[0]
	small := lookUps(base)
	for _, size := range s.registered[1:] {
		runtime.GC()
		h := heading{
			work:   fmt.Sprintf("for scale: a Go map of %s names, one look-up", grouped(size)),
			peer:   "itself at " + grouped(base),
			target: ratio,
		}
		if err := compareCPU(ctx, s, t, h, lookUps(size), small); err != nil {
			return err
		}
	}
	return nil
}

func lookUps(size int) workload {
	keyOf := func(i int) client.ObjectKey { return client.ObjectKey{Namespace: "shop", Name: subjectName(i)} }
	known := map[client.ObjectKey]bool{}
	for i := range size {
		known[keyOf(i)] = true
	}
	random := rand.New(rand.NewPCG(1, 2))
	keys := make([]client.ObjectKey, burst)
	return workload{
		per: len(keys),
		reset: func() {
			for i := range keys {
				keys[i] = keyOf(random.IntN(size))
			}
		},
		run: func() error {
			for _, key := range keys {
				if !known[key] {
					return fmt.Errorf("%v is not in the map", key)
				}
			}
			return nil
		},
	}
}
