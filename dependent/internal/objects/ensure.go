package objects

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/inventory"
)

// EnsureOptions are what [Set.Ensure] needs besides the desired state.
type EnsureOptions struct {
	// JobsHaveSucceeded is set if the step's wait has stored that for this desired state.
	JobsHaveSucceeded bool
	// BeforeChange, if set, must report Met before a ready object is changed under OneAtATime.
	BeforeChange func(context.Context, client.ObjectKey) (condition.Verdict, error)
}

// Result is what came of [Set.Ensure].
type Result struct {
	Verdict condition.Verdict
	// Applied is set if every object is in its desired state, ready or not. Objects
	// then has them in the order given.
	Applied bool
	Objects []*inventory.Held
}

// A member is one desired object during one call of Ensure.
type member struct {
	*entry
	value any
	// rendered is value as the plan has rendered it, or nil. It must not be changed.
	rendered *unstructured.Unstructured
	inputs   []Input
	// readAt is the resourceVersion at which desired has read the object, "" if it found none, or nil.
	readAt *string
	// mayChangeWhileReady is false while the member awaits its turn under OneAtATime.
	mayChangeWhileReady bool

	outcome outcome
	err     error
}

// outcome is what came of one object.
type outcome struct {
	verdict condition.Verdict
	// applied is the object, if it is in its desired state.
	applied *inventory.Held
	// awaitsTurn is set for a ready object that was left in an earlier state.
	awaitsTurn bool
	// changedField names one that a write has changed.
	changedField string
}

// Ensure brings the objects to their desired state, and judges them. It goes on past an
// object that fails. The View must cover their namespaces.
func (s *Set) Ensure(ctx context.Context, desired Desired, options EnsureOptions) (Result, error) {
	unstable := s.Memory.unstable
	if desired.isPostponed && s.isInLoop(&unstable.names) {
		return Result{Verdict: pending(unstable.names.cause)}, nil
	}
	members := make([]member, len(desired.plan.entries))
	for i := range members {
		m := &members[i]
		m.entry, m.value, m.inputs = &desired.plan.entries[i], desired.wish.Values[i], desired.wish.Inputs
		m.mayChangeWhileReady = !s.OneAtATime || s.DryRun
		if desired.bodies != nil {
			m.rendered = desired.bodies[i]
		}
		if version, wasRead := desired.wish.Read[m.key]; wasRead {
			m.readAt = new(version)
		}
		if options.JobsHaveSucceeded {
			s.Owner.NoteJobEnd(m.key, JobEnd{Step: s.Step, State: m.job.recorded()})
		}
	}
	s.ensureMembers(ctx, members)
	var turnErr error
	if s.OneAtATime {
		turnErr = s.changeInTurn(ctx, members, options.BeforeChange)
	}
	result, err := s.sumUp(members)
	if err = cmp.Or(turnErr, err); unstable != nil {
		result.Verdict = s.withInstability(unstable, members, result.Verdict, err)
	}
	return result, err
}

// withInstability returns the step's verdict once it is known that desired changes by itself.
func (s *Set) withInstability(unstable *instability, members []member, verdict condition.Verdict, err error) condition.Verdict {
	for i := range members {
		unstable.field = cmp.Or(members[i].outcome.changedField, unstable.field)
	}
	isMet := verdict.State == condition.Met && err == nil
	switch {
	case isMet && s.isInLoop(&unstable.names):
		return pending(unstable.names.cause)
	case isMet:
		unstable.sinceReady = 0
	case unstable.hasFrozenKey() && !slices.ContainsFunc(members, func(m member) bool { return s.isInLoop(m.known.rewrites) }):
		verdict.Message = desiredKeepsChanging(unstable.field) + "; " + verdict.Message
	}
	return verdict
}

// ensureMembers judges at once what is known to be as desired, and works on the rest concurrently.
func (s *Set) ensureMembers(ctx context.Context, members []member) {
	var rest []*member
	for i := range members {
		m := &members[i]
		if held := s.View.Peek(m.key); s.isKnownReady(m, held) {
			m.outcome = outcome{verdict: m.known.verdict, applied: held}
		} else if live := s.View.Get(m.key); live != nil && s.isKnownAsDesired(m, live) {
			m.outcome, m.err = s.accept(ctx, m, live)
		} else {
			rest = append(rest, m)
		}
	}
	// Those that have met an outage go last, so that they cannot keep the others from being tried.
	slices.SortStableFunc(rest, func(a, b *member) int { return cmp.Compare(a.known.outages, b.known.outages) })
	// Creating an object is safe with no read before it, which matters where there are many.
	readsFirst := len(rest) == 1
	errs := eachConcurrently(s.Slots, rest, func(m *member) (err error) {
		m.outcome, err = s.ensureMember(ctx, m, readsFirst)
		if m.known.outages++; !isOutage(err) {
			m.known.outages = 0
		}
		return err
	})
	for i, m := range rest {
		m.err = errs[i]
	}
}

// ensureMember starts from what the View shows, and reads again after losing a race.
func (s *Set) ensureMember(ctx context.Context, m *member, readsFirst bool) (result outcome, err error) {
	live := s.View.Get(m.key)
	if live == nil && m.known.isForeign {
		if objection := s.standingObjection(ctx, m); objection != nil {
			return outcome{verdict: *objection}, nil
		}
	}
	// The View lacks an object that has no label.
	mayExist := readsFirst || m.known.uid != "" || m.known.isForeign
	if live == nil && mayExist && s.pastRun(m) == nil {
		live, err = s.View.Read(ctx, m.key)
	}
	for try := 1; err == nil; try++ {
		if result, err = s.converge(ctx, m, live); !errors.Is(err, errReadAgain) || try == maxTries {
			break
		}
		live, err = s.View.Read(ctx, m.key)
	}
	if s.Kind.Is(secretKind) && (err != nil || result.verdict.State == condition.Failed && result.applied == nil) {
		return s.redactOutcome(ctx, m, live, result, err)
	}
	return result, err
}

// redactOutcome takes a Secret's values out of a refusal.
func (s *Set) redactOutcome(ctx context.Context, m *member, live client.Object, result outcome, err error) (outcome, error) {
	if live == nil && err != nil { // Admission may have quoted one that the View lacks.
		live, _ = s.View.Read(ctx, m.key)
	}
	desired, renderErr := render(s.Kind, m.value)
	if renderErr != nil {
		return outcome{}, renderErr
	}
	result.verdict.Message = redact(result.verdict.Message, desired, live)
	return result, s.withoutSecrets(err, desired, live)
}

func (s *Set) sumUp(members []member) (Result, error) {
	result := Result{Objects: make([]*inventory.Held, 0, len(members))}
	sum := tally{kind: s.Kind}
	waiting := 0
	var firstWaiting *member
	for i := range members {
		m := &members[i]
		switch {
		case errors.Is(m.err, ErrStaleOwner), errors.Is(m.err, ErrStoredChanged):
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
