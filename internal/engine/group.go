package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/decide"
)

// maxSatisfiers bounds the satisfiers of an All, and so the stored suffix of a wait with StableFor over nested
// groups.
const maxSatisfiers = 16

// All is documented in package waitfor.
func All(subjects ...Subject) Subject {
	return Subject{&group{name: "All", subjects: slices.Clone(subjects)}}
}

// Any is documented in package waitfor.
func Any(subjects ...Subject) Subject {
	return Subject{&group{name: "Any", subjects: slices.Clone(subjects), oneIsEnough: true}}
}

// group is the subject of All and, with oneIsEnough, of Any.
type group struct {
	name        string
	subjects    []Subject
	oneIsEnough bool
}

func (g *group) validate() error {
	if len(g.subjects) == 0 {
		return fmt.Errorf("waitfor.%s has no subjects: pass at least one", g.name)
	}
	for i, s := range g.subjects {
		if err := s.validate(); err != nil {
			return fmt.Errorf("subject %d of waitfor.%s: %w", i+1, g.name, err)
		}
	}
	return nil
}

func (g *group) readsCluster() bool {
	return slices.ContainsFunc(g.subjects, func(s Subject) bool { return s.checker.readsCluster() })
}

// check combines the findings on the members. It checks every one even if the verdict is already clear, so that
// each is watched and filled in. Their errors count only while the group is neither met nor failed.
func (g *group) check(ctx context.Context, in checkInput) (decide.Finding, error) {
	members := make([]decide.Finding, 0, len(g.subjects))
	var whole decide.Finding
	var errs []error
	path := in.path
	in.IsAlternative = in.IsAlternative || g.oneIsEnough
	for i, s := range g.subjects {
		in.path = path + "#" + strconv.Itoa(i)
		found, err := checkSafely(ctx, s.checker, in)
		whole.Recheck, whole.RetryAfter = decide.Sooner(whole.Recheck, found.Recheck), max(whole.RetryAfter, found.RetryAfter)
		if err != nil {
			errs = append(errs, err)
			found.State, found.Message, found.OnlyTime = condition.Pending, "", false
		}
		members = append(members, found)
	}
	whole.IsThrottled = whole.RetryAfter > 0 && g.isThrottled(members)
	if g.oneIsEnough {
		sumAny(&whole, members)
	} else {
		sumAll(&whole, members)
	}
	if isDecided := whole.State == condition.Met || whole.State == condition.Failed; isDecided {
		return whole, nil
	}
	return whole, joinRetryably(errs)
}

// isThrottled reports whether throttling alone keeps the group unmet: it would be met if its throttled members
// were.
func (g *group) isThrottled(members []decide.Finding) bool {
	isMet := func(m decide.Finding) bool { return m.State == condition.Met }
	unmet := slices.DeleteFunc(slices.Clone(members), isMet)
	if g.oneIsEnough {
		return len(unmet) == len(members) && slices.ContainsFunc(unmet, func(m decide.Finding) bool { return m.IsThrottled })
	}
	return len(unmet) > 0 && !slices.ContainsFunc(unmet, func(m decide.Finding) bool { return !m.IsThrottled })
}

// sumAll fills in the finding on an All: the worst verdict of its members, and the messages of those that have it.
func sumAll(whole *decide.Finding, members []decide.Finding) {
	worst := slices.MaxFunc(members, bySeverity)
	whole.State, whole.Reason = worst.State, worst.Reason
	whole.Message = messagesOf(members, whole.State)
	if whole.State == condition.Met {
		whole.Satisfiers = members[0].Satisfiers
		for _, m := range members[1:] {
			whole.Satisfiers = pairSatisfiers(whole.Satisfiers, m.Satisfiers)
		}
		return
	}
	whole.MetByThen, whole.OnlyTime = true, true
	for _, m := range members {
		if m.State == condition.Met {
			continue
		}
		whole.MetByThen, whole.OnlyTime = whole.MetByThen && m.MetByThen, whole.OnlyTime && m.OnlyTime
		if m.WakeAt.After(whole.WakeAt) {
			whole.WakeAt = m.WakeAt
		}
	}
}

// sumAny fills in the finding on an Any: the best verdict of its members, and the earliest time to wake.
func sumAny(whole *decide.Finding, members []decide.Finding) {
	best := slices.MinFunc(members, bySeverity)
	whole.State, whole.Reason = best.State, best.Reason
	if best.State == condition.Met {
		whole.Message = best.Message
		for _, m := range members {
			if m.State == condition.Met {
				whole.Satisfiers = append(whole.Satisfiers, m.Satisfiers...)
			}
		}
		return
	}
	whole.Message = messagesOf(members, best.State)
	// Even a member that has failed may recover, and only a check would show it.
	whole.OnlyTime = !slices.ContainsFunc(members, func(m decide.Finding) bool { return !m.OnlyTime })
	for _, m := range members {
		if !m.WakeAt.IsZero() && decide.Earlier(whole.WakeAt, m.WakeAt).Equal(m.WakeAt) {
			whole.WakeAt, whole.MetByThen = m.WakeAt, m.MetByThen
		}
	}
}

func bySeverity(a, b decide.Finding) int { return severity(a.State) - severity(b.State) }

// messagesOf joins the messages of the members whose verdict is as severe as state.
func messagesOf(members []decide.Finding, state condition.State) string {
	var messages []string
	for _, m := range members {
		if severity(m.State) == severity(state) && m.Message != "" {
			messages = append(messages, m.Message)
		}
	}
	return strings.Join(messages, "; ")
}

// pairSatisfiers returns the satisfiers of two subjects that must both be met: one for each pair of theirs, up to
// maxSatisfiers.
func pairSatisfiers(left, right []decide.Satisfier) []decide.Satisfier {
	var both []decide.Satisfier
	for _, l := range left {
		for _, r := range right {
			both = append(both, decide.Satisfier{ID: shortHash(l.ID + r.ID)[:8], Interrupted: l.Interrupted || r.Interrupted})
		}
	}
	return both[:min(len(both), maxSatisfiers)]
}

// joinRetryably joins the errors of a group's members. If one is ordinary, the terminal ones are reduced to their
// text, since they would stop the controller from retrying it.
func joinRetryably(errs []error) error {
	if slices.ContainsFunc(errs, func(err error) bool { return !isTerminal(err) }) {
		for i, err := range errs {
			if isTerminal(err) {
				errs[i] = errors.New(err.Error())
			}
		}
	}
	return errors.Join(errs...)
}
