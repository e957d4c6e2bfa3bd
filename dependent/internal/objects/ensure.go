package objects

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/conditionkey"
)

// Result is what came of [Set.Ensure].
type Result struct {
	Verdict condition.Verdict
	// Applied is set if every object is in its desired state, ready or not. Objects
	// then has them in the order given. They may be the cache's own.
	Applied bool
	Objects []client.Object
}

// A member is one desired object during one call of Ensure.
type member struct {
	entry
	value any
	// rendered is value as the plan has rendered it, or nil. It must not be changed.
	rendered *unstructured.Unstructured
	known    *tracked
	// cached is the object as the cache has shown it, or nil.
	cached client.Object
	// mayChangeWhileReady is false while the member awaits its turn under OneAtATime.
	mayChangeWhileReady bool

	outcome outcome
	err     error
}

// outcome is what came of one object.
type outcome struct {
	verdict condition.Verdict
	// applied is the object, if it is in its desired state.
	applied client.Object
	// awaitsTurn is set for a ready object that was left in an earlier state.
	awaitsTurn bool
}

// Ensure brings the objects to their desired state, and judges them. It goes on past an
// object that fails.
func (s *Set) Ensure(ctx context.Context, desired Desired) (Result, error) {
	changes := &s.Memory.changes
	s.allReady = false
	if desired.postponed {
		return Result{Verdict: pending(changes.message())}, nil
	}
	members := make([]*member, len(desired.values))
	for i, e := range desired.plan.entries {
		members[i] = &member{entry: e, value: desired.values[i], known: s.Memory.track(e.key), mayChangeWhileReady: !s.Settings.OneAtATime}
		if desired.bodies != nil {
			members[i].rendered = desired.bodies[i]
		}
	}
	s.ensured = true
	s.ensureMembers(ctx, members, s.ConfirmReads)
	var turnErr error
	if s.Settings.OneAtATime {
		if turnErr = s.changeInTurn(ctx, members); turnErr == nil {
			turnErr = s.confirmBeforeLeaving(ctx, members)
		}
	}

	result, err := s.sumUp(members)
	s.allReady = turnErr == nil && err == nil && result.Verdict.State == condition.Met
	switch {
	case turnErr != nil:
		return result, turnErr
	case changes.streak.looping && result.Verdict.State == condition.Met:
		result.Verdict = pending(changes.message())
	case result.Verdict.State == condition.Met && err == nil:
		changes.sinceReady = 0
	case changes.isUnstable():
		result.Verdict.Message = changes.message() + "; " + result.Verdict.Message
	}
	return result, err
}

// ensureMembers judges at once what the cache shows to be as applied, and works on the
// rest concurrently.
func (s *Set) ensureMembers(ctx context.Context, members []*member, confirmReads bool) {
	var rest []*member
	for _, m := range members {
		if m.cached, m.outcome, m.err = nil, (outcome{}), ctx.Err(); m.err == nil && s.Watched != nil {
			m.cached, m.err = s.readMember(ctx, m)
		}
		switch {
		case m.err != nil:
		case m.cached != nil && !confirmReads && s.isAsApplied(m, m.cached):
			m.outcome, m.err = s.accept(ctx, m, m.cached)
		default:
			rest = append(rest, m)
		}
	}
	eachConcurrently(s.Slots, rest, func(m *member) { m.outcome, m.err = s.ensureMember(ctx, m, m.cached, confirmReads) })
}

// readMember is read, but with VerdictOnly the progress of an object that is not ready
// yet wakes nobody. A change of state, drift and deletion still do.
func (s *Set) readMember(ctx context.Context, m *member) (client.Object, error) {
	if !s.VerdictOnly || !m.known.wasPending {
		return s.read(ctx, m.key, m.known.floor)
	}
	isReady, isPure := s.pureReadiness()
	if !isPure {
		return s.read(ctx, m.key, m.known.floor)
	}
	applied, desired, manager := m.known.applied, m.digest, s.Settings.Names.FieldManager
	stillPending := func(obj client.Object) condition.Verdict {
		if obj != nil && obj.GetDeletionTimestamp() == nil && applied.matches(desired, obj, manager) {
			if verdict := isReady.Evaluate(obj); isOpen(verdict) {
				return verdict
			}
		}
		return met("")
	}
	obj := s.Settings.Kind.blank()
	obj.SetResourceVersion(m.known.floor)
	verdict, err := s.Watched.GetVerdict(ctx, s.Settings.Step, m.key, obj, stillPending, noCopy...)
	if err != nil || !isOpen(verdict) {
		return s.read(ctx, m.key, m.known.floor)
	}
	return obj, nil
}

// pureReadiness returns the condition that judges the step's objects, if that is a built-in
// one. An author's function may not be safe to call outside the reconcile.
func (s *Set) pureReadiness() (condition.Condition, bool) {
	if own := s.Settings.ReadyWhen; own != nil {
		_, isBuiltIn := conditionkey.Of(own)
		return own, isBuiltIn
	}
	return condition.Ready(), s.Settings.DefaultReadyWhen == nil
}

// isOpen takes Unknown for Pending, as a wait does.
func isOpen(v condition.Verdict) bool { return v.State != condition.Met && v.State != condition.Failed }

// ensureMember starts from what the cache shows, and reads again after losing a race.
func (s *Set) ensureMember(ctx context.Context, m *member, cached client.Object, confirmRead bool) (outcome, error) {
	live, err := cached, ctx.Err()
	if err == nil && (confirmRead || !s.cacheSuffices(m, cached)) {
		live, err = s.readLive(ctx, m.key)
		if cacheMissedIt := s.Watched != nil && !confirmRead && cached == nil && live != nil; cacheMissedIt {
			// The cache is behind, or has a selector and will never report a change.
			s.Owner.WakeAfter(recheckSoon)
		}
	}
	for try := 1; err == nil; try++ {
		result, failure := s.converge(ctx, m, live)
		if !errors.Is(failure, errReadAgain) || try == maxTries {
			return result, failure
		}
		live, err = s.readLive(ctx, m.key)
	}
	return outcome{}, err
}

// cacheSuffices reports whether a write may be based on what the cache showed.
func (s *Set) cacheSuffices(m *member, cached client.Object) bool {
	switch {
	case s.Watched == nil:
		return false
	case cached != nil:
		return len(cached.GetManagedFields()) > 0 // Caches often strip them.
	}
	absenceIsConfirmed := m.known.floor != ""
	return absenceIsConfirmed || s.pastRun(m.entry) != nil
}

func (s *Set) sumUp(members []*member) (Result, error) {
	result := Result{Objects: make([]client.Object, 0, len(members))}
	sum := tally{kind: s.Settings.Kind}
	waiting := 0
	var firstWaiting *member
	for _, m := range members {
		switch {
		case errors.Is(m.err, ErrStaleOwner):
			return Result{}, m.err
		case m.outcome.awaitsTurn:
			waiting, firstWaiting = waiting+1, cmp.Or(firstWaiting, m)
			continue
		case m.err == nil && m.outcome.applied != nil:
			result.Objects = append(result.Objects, m.outcome.applied)
		}
		sum.add(m.key, m.outcome.verdict, m.err)
	}
	result.Applied = len(result.Objects) == len(members)
	if len(members) == 1 { // The subject names it.
		result.Verdict = members[0].outcome.verdict
		return result, members[0].err
	}
	progress := fmt.Sprintf("%d of %d ready", sum.met+waiting, len(members))
	if waiting > 0 {
		progress += fmt.Sprintf(", %d yet to be changed", waiting)
	}
	result.Verdict = sum.verdict()
	if waiting > 0 && sum.unmet == 0 {
		result.Verdict = firstWaiting.outcome.verdict
	}
	result.Verdict.Message = prefixed(progress, result.Verdict.Message)
	return result, sum.err()
}
