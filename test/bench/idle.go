package main

import (
	"context"
	"time"
)

// idleness is what an operator does in a minute in which nothing changes.
// Its requests leave out the watches, which any informer renews every few minutes.
type idleness struct{ reconciles, requests, watches float64 }

func (e *fleetRun) measureIdle(ctx context.Context) error {
	idle, err := watchIdle(ctx, e.idle, e.fleets[:]...)
	if err != nil {
		return err
	}
	e.ourIdle = idle[0]
	e.table.add(heading{e.label + ": idle, reconciles a minute", watchesName, number, none}, idle[0].reconciles, idle[1].reconciles)
	e.table.add(heading{e.label + ": idle, requests a minute", watchesName, number, none}, idle[0].requests, idle[1].requests)
	e.table.add(heading{work: e.label + ": idle, watches renewed a minute", peer: watchesName, unit: number}, idle[0].watches, idle[1].watches)
	return nil
}

func watchIdle(ctx context.Context, d time.Duration, fleets ...*fleet) ([]idleness, error) {
	idle := make([]idleness, len(fleets))
	for i, f := range fleets {
		idle[i] = idleness{float64(f.reconciles.Load()), float64(f.sent()), float64(f.watches.Load())}
	}
	if err := sleep(ctx, d); err != nil {
		return nil, err
	}
	for i, f := range fleets {
		idle[i].reconciles = (float64(f.reconciles.Load()) - idle[i].reconciles) / d.Minutes()
		watches := float64(f.watches.Load()) - idle[i].watches
		idle[i].requests = (float64(f.sent()) - idle[i].requests - watches) / d.Minutes()
		idle[i].watches = watches / d.Minutes()
	}
	return idle, nil
}
