package main

import (
	"context"
	"errors"
)

// measureRequests counts what an operator sends for owners that are created, wait, and are met.
func measureRequests(ctx context.Context, s *settings, t *table) error {
	fleets, err := newFleets(ctx, s.owners+1)
	if err != nil {
		return err
	}
	var counts [2]requestCounts
	for i, f := range fleets {
		counts[i], err = f.countRequests(ctx)
		if err := errors.Join(err, f.halt()); err != nil {
			return err
		}
	}
	t.add(heading{"requests per owner, creation to met", watchesName, number, noMore}, counts[0].perOwner, counts[1].perOwner)
	t.add(heading{work: "Events per owner, creation to met", peer: watchesName, unit: number}, counts[0].events, counts[1].events)
	t.add(heading{work: "requests at start-up, with one owner", peer: watchesName, unit: number}, counts[0].startUp, counts[1].startUp)
	return nil
}

type requestCounts struct{ startUp, perOwner, events float64 }

// countRequests lets owner 0 start the informers, and leaves it waiting.
func (f *fleet) countRequests(ctx context.Context) (counts requestCounts, err error) {
	if err := f.start(ctx); err != nil {
		return counts, err
	}
	if err := f.populate(ctx, 0, 1); err != nil {
		return counts, err
	}
	requests, events, owners := f.requests.Load(), f.events.Load(), f.size-1
	if err := f.populate(ctx, 1, f.size); err != nil {
		return counts, err
	}
	if err := inParallel(ctx, owners, func(ctx context.Context, i int) error { return f.set(ctx, i+1, true) }); err != nil {
		return counts, err
	}
	err = f.rest(ctx, 1, owners)
	return requestCounts{
		startUp:  float64(requests),
		perOwner: float64(f.requests.Load()-requests) / float64(owners),
		events:   float64(f.events.Load()-events) / float64(owners),
	}, err
}
