package watch

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubewait/kubewait/condition"
)

// minToShareVerdicts is how many subscriptions to one object make it worth remembering their verdicts.
const minToShareVerdicts = 16

// sharedVerdicts saves visiting each of many subscriptions to one object. It has the last verdict of every built-in
// condition among them. An event that leaves all those verdicts as they are concerns none of the subscriptions.
type sharedVerdicts struct {
	uid      types.UID
	verdicts map[string]sharedVerdict
}

type sharedVerdict struct {
	condition *keyedCondition
	verdict   condition.Verdict
}

// sharedVerdictsLocked collects the subscriptions' verdicts on e, which may be nil. It returns nil if there are too
// few, or if one of them must see every event.
func sharedVerdictsLocked(subscriptions []*subscription, e *event) *sharedVerdicts {
	if len(subscriptions) < minToShareVerdicts || e == nil || e.object == nil {
		return nil
	}
	c := &sharedVerdicts{uid: e.object.GetUID(), verdicts: map[string]sharedVerdict{}}
	for _, sub := range subscriptions {
		t := sub.tracker
		if !sub.wakesOnVerdictOnlyLocked() || !t.judgesAtOnceLocked() || sub.sharedReply != nil {
			return nil
		}
		c.verdicts[t.condition.key] = sharedVerdict{&t.condition, e.verdict(&t.condition)}
	}
	return c
}

// detect implements changeDetector.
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
