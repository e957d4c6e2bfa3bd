package objects

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
)

// Removal says why objects leave their step, and what becomes of them.
type Removal struct {
	// OwnerIsDeleted is set in teardown, when no other step takes an object over.
	OwnerIsDeleted bool
	// Keep leaves the objects in place, with no reference to the owner.
	Keep bool
	// LeaveToCollector leaves those with an owner reference to the garbage collector.
	LeaveToCollector bool
}

// Remove reports Met once the step has nothing more to do with any object. It also
// names those that it has kept. It finds them by their labels, and needs no desired state.
func (s *Set) Remove(ctx context.Context, how Removal) (verdict condition.Verdict, kept []string, err error) {
	s.Memory.searched = false
	if err := s.search(ctx); err != nil {
		return condition.Verdict{}, nil, err
	}
	sum, kept := s.removeAll(ctx, slices.Collect(maps.Keys(s.Memory.objects)), how)
	if s.absenceIsUnproven {
		kept = append(kept, "any "+s.Settings.Kind.GVK.Kind+", if its CRD still exists but serves no version")
	}
	return sum.verdict(), kept, sum.err()
}

// Prune deletes the step's objects that are not in its plan. It does not wait for them,
// but keeps track of each until it is gone. It is not for a retained step.
func (s *Set) Prune(ctx context.Context) error {
	// A step that is released, or met Once, proceeds even while a member is down.
	hasMemberDown := s.Settings.OneAtATime && (!s.allReady || s.oneIsLeaving)
	if s.Memory.pruned || s.Memory.plan.Load() == nil || hasMemberDown {
		return nil
	}
	if err := s.search(ctx); err != nil {
		return err
	}
	unwanted := slices.DeleteFunc(slices.Collect(maps.Keys(s.Memory.objects)), s.Memory.Wants)
	sum, _ := s.removeAll(ctx, unwanted, Removal{})
	if err := sum.err(); err != nil {
		return fmt.Errorf("pruning: %w", err)
	}
	if sum.unmet > 0 {
		if s.Watched == nil {
			s.Owner.WakeAfter(recheckSoon)
		}
		return nil
	}
	s.Memory.pruned = true
	used := map[string]bool{}
	for key := range s.Memory.objects {
		used[key.Namespace] = true
	}
	if unused := func(namespace string) bool { return !used[namespace] }; slices.ContainsFunc(s.Owner.Record(s.Settings.Step).Namespaces, unused) {
		s.Owner.UpdateRecord(s.Settings.Step, func(r *StepRecord) { r.Namespaces = slices.DeleteFunc(r.Namespaces, unused) })
	}
	return nil
}

// NewlyUnwanted takes the place of Prune for a retained step. It names the objects that
// have left the plan, once in each process.
func (s *Set) NewlyUnwanted(ctx context.Context) (kept []string) {
	if s.Memory.pruned || !s.Memory.HasPlan() {
		return nil
	}
	s.Memory.pruned = true
	_ = s.search(ctx) // A list that only serves an Event must not hold the step.
	for _, key := range slices.SortedFunc(maps.Keys(s.Memory.objects), compareKeys) {
		known := s.Memory.objects[key]
		isUnwanted := known.uid != "" && !s.Memory.Wants(key) && len(s.WantedBy(key)) == 0
		if isUnwanted && !known.wasUnwanted {
			kept = append(kept, s.Settings.Kind.describe(key))
		}
		known.wasUnwanted = isUnwanted
	}
	return kept
}

// A leaver is one object that is leaving its step.
type leaver struct {
	key   client.ObjectKey
	known *tracked
	// live is nil if there is no such object.
	live client.Object

	verdict condition.Verdict
	err     error
	// gone is set if it no longer exists, or is not the step's.
	gone bool
}

func (s *Set) removeAll(ctx context.Context, keys []client.ObjectKey, how Removal) (sum tally, kept []string) {
	leavers := make([]*leaver, len(keys))
	for i, key := range slices.SortedFunc(slices.Values(keys), compareKeys) {
		leavers[i] = &leaver{key: key, known: s.Memory.objects[key]}
	}
	eachConcurrently(s.Slots, leavers, func(l *leaver) { l.live, l.err = s.readConfirmed(ctx, l.key, l.known) })
	remove := func(l *leaver) {
		if l.err == nil {
			l.verdict, l.err = s.removeOne(ctx, l, how)
		}
	}
	if s.Settings.OneAtATime {
		leavers = s.removeLastFirst(leavers, remove)
	} else {
		eachConcurrently(s.Slots, leavers, remove)
	}

	sum.kind = s.Settings.Kind
	for _, l := range leavers {
		if meta.IsNoMatchError(l.err) { // Its objects went with the kind.
			l.verdict, l.err, l.gone = met("gone"), nil, true
		}
		switch sum.add(l.key, l.verdict, l.err); {
		case l.gone:
			delete(s.Memory.objects, l.key)
		case how.Keep && l.err == nil:
			kept = append(kept, s.Settings.Kind.describe(l.key))
		}
	}
	return sum, kept
}

// compareKeys puts member-9 before member-10.
func compareKeys(a, b client.ObjectKey) int {
	return cmp.Or(strings.Compare(a.Namespace, b.Namespace), cmp.Compare(len(a.Name), len(b.Name)), strings.Compare(a.Name, b.Name))
}

// readConfirmed is read, but asks the API server before it reports an absence, or an
// object that cannot prove whose it is.
func (s *Set) readConfirmed(ctx context.Context, key client.ObjectKey, known *tracked) (client.Object, error) {
	live, err := s.read(ctx, key, known.floor)
	if err != nil || s.Watched == nil {
		return live, err
	}
	mayExist := live == nil && known.floor == ""
	mayBeOurs := live != nil && len(live.GetManagedFields()) == 0 && !s.isOurs(live, known)
	if mayExist || mayBeOurs || s.ConfirmReads {
		return s.readLive(ctx, key)
	}
	return live, nil
}

// removeOne reports Met once the step has nothing more to do with the object.
func (s *Set) removeOne(ctx context.Context, l *leaver, how Removal) (condition.Verdict, error) {
	for try := 1; l.live != nil && s.isThisSteps(l.live, l.known); try++ {
		if try > maxTries {
			return condition.Verdict{}, errReadAgain
		}
		live := l.live
		isReferenced := s.Owner.Identity().isReferredToBy(live)
		var err error
		switch {
		case !how.OwnerIsDeleted && len(s.WantedBy(l.key)) > 0:
			s.Owner.WakeAfter(time.Second) // That step takes it over in a later pass.
			return pending("another step is yet to take it over"), nil
		case s.hasJobFinalizer(live):
			_, err = s.removeFinalizer(ctx, live)
		case how.Keep && isReferenced:
			_, err = s.leaveInPlace(ctx, live)
		case how.Keep, how.LeaveToCollector && isReferenced:
			return met("left in place"), nil
		case live.GetDeletionTimestamp() == nil:
			err = s.delete(ctx, live, s.propagation())
		case s.Settings.DeletedWhen != nil:
			return s.Settings.DeletedWhen.Evaluate(live), nil
		default:
			return condition.Deleted().Evaluate(live), nil
		}
		if err != nil && !errors.Is(err, errReadAgain) {
			return condition.Verdict{}, err
		}
		if l.live, err = s.readLive(ctx, l.key); err != nil {
			return condition.Verdict{}, err
		}
		if l.live != nil { // The cache must not show it as it was before this write.
			l.known.floor = l.live.GetResourceVersion()
		}
	}
	l.gone = true
	return met("gone"), nil
}

func (s *Set) removeFinalizer(ctx context.Context, obj client.Object) (client.Object, error) {
	others := slices.DeleteFunc(slices.Clone(obj.GetFinalizers()), func(name string) bool { return name == s.Settings.Names.Finalizer })
	return s.patchMetadata(ctx, obj, map[string]any{"finalizers": others})
}

// leaveInPlace takes the owner reference off obj. It marks a retained object as such, so
// that the missing reference is never taken for a sign of orphaning.
func (s *Set) leaveInPlace(ctx context.Context, obj client.Object) (client.Object, error) {
	changes := map[string]any{"ownerReferences": slices.DeleteFunc(slices.Clone(obj.GetOwnerReferences()), s.Owner.Identity().isTargetOf)}
	if s.Settings.Retain {
		changes["annotations"] = map[string]string{s.Settings.Names.retainedAnnotation: "true"}
	}
	return s.patchMetadata(ctx, obj, changes)
}
