package objects

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
)

func isDown(m member) bool {
	return m.err != nil || !m.outcome.awaitsTurn && m.outcome.verdict.State != condition.Met
}

// changeInTurn changes the ready members in order, as long as no member is down.
func (s *Set) changeInTurn(ctx context.Context, members []member, beforeChange func(context.Context, client.ObjectKey) (condition.Verdict, error)) error {
	mayGoOn := func() bool {
		next := slices.IndexFunc(members, func(m member) bool { return m.outcome.awaitsTurn })
		if next < 0 || slices.ContainsFunc(members, isDown) {
			return false
		}
		leaving := s.leavingMember()
		if leaving != "" {
			members[next].outcome.verdict = pending(leaving + " is being deleted")
		}
		return leaving == ""
	}
	if !mayGoOn() {
		return nil
	}
	if s.View.IsWatched() { // The cache may not show yet that a member is down.
		if err := s.View.Confirm(ctx); err != nil {
			return err
		}
		if s.ensureMembers(ctx, members); !mayGoOn() {
			return nil
		}
	}
	for i := range members {
		m := &members[i]
		if !m.outcome.awaitsTurn {
			continue
		}
		if beforeChange != nil {
			if verdict, err := beforeChange(ctx, m.key); err != nil || verdict.State != condition.Met {
				return s.hold(m, verdict, err)
			}
		}
		m.mayChangeWhileReady = true
		if m.outcome, m.err = s.ensureMember(ctx, m, true); isDown(*m) {
			break
		}
	}
	return nil
}

// hold gives a member the answer of BeforeEachChange, and returns that function's error.
func (s *Set) hold(m *member, verdict condition.Verdict, err error) error {
	next := s.Kind.Describe(m.key) + " is next"
	if verdict.State == condition.Met { // An error outweighs it.
		verdict = pending("")
	}
	verdict.Message = prefixed(next, verdict.Message)
	if m.outcome.verdict = verdict; err != nil {
		return fmt.Errorf("%s: %w", next, err)
	}
	return nil
}

// leavingMember names an object that has left the step and is terminating, if there is one.
func (s *Set) leavingMember() string {
	for _, obj := range s.View.All() {
		key := client.ObjectKeyFromObject(obj)
		if obj.GetDeletionTimestamp() != nil && !s.Memory.Wants(key) && s.isThisSteps(obj) && s.deletionVerdict(obj).State != condition.Met {
			return s.Kind.Describe(key)
		}
	}
	return ""
}

// mayLoseMember reports whether every declared member is ready, by the API server's word. A step that
// is released, or met Once, proceeds even while one is down.
func (s *Set) mayLoseMember(ctx context.Context) (bool, error) {
	p := s.Memory.plan.Load()
	if p == nil || s.DryRun {
		return true, nil
	}
	isDown := func(e entry) bool {
		live := s.View.Get(e.key)
		if live == nil || live.GetDeletionTimestamp() != nil {
			return s.pastRun(&member{entry: &e}) == nil
		}
		verdict, err := s.judge(ctx, live)
		return err != nil || verdict.State != condition.Met
	}
	if slices.ContainsFunc(p.entries, isDown) {
		return false, nil
	}
	err := s.View.Confirm(ctx)
	return err == nil && !slices.ContainsFunc(p.entries, isDown), err
}

// lastFirst orders the members that leave. One that is terminating is down already, and so comes first.
func (s *Settings) lastFirst(a, b client.Object) int {
	isUp := func(obj client.Object) int {
		if obj.GetDeletionTimestamp() == nil {
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(isUp(a), isUp(b)), s.inOrder(b, a))
}

// inOrder goes by position, which is 0 for an object from before the step had OneAtATime. It then puts member-9 before member-10.
func (s *Settings) inOrder(a, b client.Object) int {
	positionOf := func(obj client.Object) int {
		position, _ := strconv.Atoi(obj.GetAnnotations()[s.Names.positionAnnotation])
		return position
	}
	return cmp.Or(cmp.Compare(positionOf(a), positionOf(b)), cmp.Compare(a.GetNamespace(), b.GetNamespace()),
		cmp.Compare(len(a.GetName()), len(b.GetName())), cmp.Compare(a.GetName(), b.GetName()))
}
