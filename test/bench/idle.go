package main

import (
	"context"
	"time"
)

// idleness is what an operator does in a minute in which nothing changes.
type idleness struct{ reconciles, requests float64 }

func (e *fleetRun) measureIdle(ctx context.Context) error {
	idle, err := watchIdle(ctx, e.idle, e.fleets[:]...)
	if err != nil {
		return err
	}
	e.ourIdle = idle[0]
	e.table.add(heading{e.label + ": idle, reconciles a minute", watchesName, number, none}, idle[0].reconciles, idle[1].reconciles)
	e.table.add(heading{e.label + ": idle, requests a minute", watchesName, number, none}, idle[0].requests, idle[1].requests)
	return nil
}

func watchIdle(ctx context.Context, d time.Duration, fleets ...*fleet) ([]idleness, error) {
	idle := make([]idleness, len(fleets))
	for i, f := range fleets {
		idle[i] = idleness{float64(f.reconciles.Load()), float64(f.sent())}
	}
	if err := sleep(ctx, d); err != nil {
		return nil, err
	}
	for i, f := range fleets {
		idle[i].reconciles = (float64(f.reconciles.Load()) - idle[i].reconciles) / d.Minutes()
		idle[i].requests = (float64(f.sent()) - idle[i].requests) / d.Minutes()
	}
	return idle, nil
}
