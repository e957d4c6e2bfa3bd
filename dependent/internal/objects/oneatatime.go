package objects

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
)

// changeInTurn changes the ready members in order, as long as no member is down.
func (s *Set) changeInTurn(ctx context.Context, members []*member) error {
	isDown := func(m *member) bool {
		return m.err != nil || !m.outcome.awaitsTurn && m.outcome.verdict.State != condition.Met
	}
	next := slices.IndexFunc(members, func(m *member) bool { return m.outcome.awaitsTurn })
	if next < 0 || slices.ContainsFunc(members, isDown) {
		return nil
	}
	if leaving, err := s.leavingMember(ctx); leaving != "" || err != nil {
		members[next].outcome.verdict = pending(leaving + " is being deleted")
		return err
	}
	if s.Watched != nil && !s.ConfirmReads {
		// The cache may not show yet that a member is down.
		if s.ensureMembers(ctx, members, true); slices.ContainsFunc(members, isDown) {
			return nil
		}
	}
	for _, m := range members {
		if !m.outcome.awaitsTurn {
			continue
		}
		if held, err := s.isHeldBeforeChange(ctx, m); held {
			return err
		}
		m.mayChangeWhileReady = true
		if m.outcome, m.err = s.ensureMember(ctx, m, nil, true); isDown(m) {
			break
		}
	}
	return nil
}

// confirmBeforeLeaving judges the members uncached if all seem ready and another is due
// to leave. The cache may not show yet that one is down.
func (s *Set) confirmBeforeLeaving(ctx context.Context, members []*member) error {
	isUnready := func(m *member) bool { return m.err != nil || m.outcome.verdict.State != condition.Met }
	if s.Memory.pruned || s.Settings.Retain || s.Watched == nil || s.ConfirmReads || slices.ContainsFunc(members, isUnready) {
		return nil
	}
	leaving, err := s.leavingMember(ctx)
	if s.oneIsLeaving = leaving != ""; s.oneIsLeaving || err != nil {
		return err
	}
	if hasLeavers := len(s.Memory.objects) > len(members); hasLeavers {
		s.ensureMembers(ctx, members, true)
	}
	return nil
}

// isHeldBeforeChange asks BeforeChange, and gives the member its verdict if that holds it.
func (s *Set) isHeldBeforeChange(ctx context.Context, m *member) (bool, error) {
	if s.BeforeChange == nil {
		return false, nil
	}
	verdict, err := s.BeforeChange(ctx, m.key)
	if err == nil && verdict.State == condition.Met {
		return false, nil
	}
	next := s.Settings.Kind.describe(m.key) + " is next"
	if verdict.State == condition.Met { // An error outweighs it.
		verdict = pending("")
	}
	verdict.Message = prefixed(next, verdict.Message)
	m.outcome.verdict = verdict
	if err != nil {
		err = fmt.Errorf("%s: %w", next, err)
	}
	return true, err
}

// leavingMember names an object that has left the step and is terminating, if there is one.
func (s *Set) leavingMember(ctx context.Context) (string, error) {
	if err := s.search(ctx); err != nil {
		return "", err
	}
	for key, known := range s.Memory.objects {
		if s.Memory.Wants(key) {
			continue
		}
		live, err := s.read(ctx, key, known.floor)
		if err != nil {
			return "", err
		}
		if live == nil || live.GetDeletionTimestamp() == nil || !s.isThisSteps(live, known) {
			continue
		}
		if countsAsGone := s.Settings.DeletedWhen != nil && s.Settings.DeletedWhen.Evaluate(live).State == condition.Met; !countsAsGone {
			return s.Settings.Kind.describe(key), nil
		}
	}
	return "", nil
}

// removeLastFirst stops at the first object that is not gone yet, and returns those that it reached.
func (s *Set) removeLastFirst(leavers []*leaver, remove func(*leaver)) []*leaver {
	// One that cannot be read has no known place, and one that is terminating is down
	// already. Each holds all others.
	comesFirst := func(l *leaver) bool { return l.live == nil || l.live.GetDeletionTimestamp() != nil }
	slices.Reverse(leavers)
	slices.SortStableFunc(leavers, func(a, b *leaver) int {
		switch {
		case comesFirst(a) && comesFirst(b):
			return 0
		case comesFirst(a):
			return -1
		case comesFirst(b):
			return 1
		}
		return cmp.Compare(s.positionOf(b.live), s.positionOf(a.live))
	})
	for i, l := range leavers {
		remove(l)
		if isDone := l.err == nil && l.verdict.State == condition.Met || meta.IsNoMatchError(l.err); !isDone {
			return leavers[:i+1]
		}
	}
	return leavers
}

// positionOf is 0 for an object from before the step had OneAtATime.
func (s *Set) positionOf(obj client.Object) int {
	position, _ := strconv.Atoi(obj.GetAnnotations()[s.Settings.Names.positionAnnotation])
	return position
}
