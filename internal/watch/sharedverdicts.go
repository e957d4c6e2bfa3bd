package watch

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubewait/kubewait/condition"
)

// minToShareVerdicts is how many interests in one object make it worth remembering their verdicts.
const minToShareVerdicts = 16

// A crowd is all the interests in one object, after each has had an event judged by a built-in condition.
// An event with the same verdicts can tell none of them anything new, so they need not be visited.
type sharedVerdicts struct {
	uid      types.UID
	verdicts map[string]sharedVerdict
}

type sharedVerdict struct {
	condition *keyedCondition
	verdict   condition.Verdict
}

// sharedVerdictsLocked returns nil unless every interest has just been judged on e, which may be nil.
func sharedVerdictsLocked(interests []*subscription, e *event) *sharedVerdicts {
	if len(interests) < minToShareVerdicts || e == nil || e.object == nil {
		return nil
	}
	c := &sharedVerdicts{uid: e.object.GetUID(), verdicts: map[string]sharedVerdict{}}
	for _, sub := range interests {
		t := sub.tracker
		if !sub.wakesOnVerdictOnlyLocked() || !t.judgesAtOnceLocked() || sub.sharedReply != nil {
			return nil
		}
		c.verdicts[t.condition.key] = sharedVerdict{&t.condition, e.verdict(&t.condition)}
	}
	return c
}

// detect implements judge.
func (c *sharedVerdicts) detect(e *event) change {
	if e.object == nil || e.object.GetUID() != c.uid {
		return change{verdict: true}
	}
	for _, last := range c.verdicts {
		if e.verdict(last.condition) != last.verdict {
			return change{verdict: true}
		}
	}
	return change{}
}
