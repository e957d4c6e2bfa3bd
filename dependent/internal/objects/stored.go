package objects

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Stored returns the step's objects as they are in the cluster, and changes nothing. It
// needs no desired state. They may be the cache's own.
//
// If the step has run in this process, they are those that it last declared, in that
// order. Otherwise they are in the order of their positions, or else of their names.
func (s *Set) Stored(ctx context.Context) ([]client.Object, error) {
	if err := s.search(ctx); err != nil {
		return nil, err
	}
	var stored []client.Object
	for _, key := range slices.SortedFunc(maps.Keys(s.Memory.objects), compareKeys) {
		known := s.Memory.objects[key]
		live, err := s.read(ctx, key, known.floor)
		if err != nil {
			return nil, err
		}
		if live != nil && s.isThisSteps(live, known) {
			stored = append(stored, live)
		}
	}
	positionOf := s.positionOf
	if p := s.Memory.plan.Load(); p != nil {
		declared := slices.DeleteFunc(slices.Clone(stored), func(obj client.Object) bool { return !p.has(client.ObjectKeyFromObject(obj)) })
		if len(declared) > 0 {
			stored = declared
			positionOf = func(obj client.Object) int { return p.byKey[client.ObjectKeyFromObject(obj)].position }
		}
	}
	slices.SortStableFunc(stored, func(a, b client.Object) int { return cmp.Compare(positionOf(a), positionOf(b)) })
	return stored, nil
}
