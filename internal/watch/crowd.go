package watch

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubewait/kubewait/condition"
)

// leastCrowd is how many interests in one object make it worth remembering their verdicts.
const leastCrowd = 16

// A crowd is all the interests in one object, after each has had an event judged by a built-in condition.
// An event with the same verdicts can tell none of them anything new, so they need not be visited.
type crowd struct {
	uid      types.UID
	verdicts map[string]crowdVerdict
}

type crowdVerdict struct {
	condition *keyedCondition
	verdict   condition.Verdict
}

// crowdOf returns nil unless every interest has just been judged on e, which may be nil.
func crowdOf(interests []*interest, e *event) *crowd {
	if len(interests) < leastCrowd || e == nil || e.object == nil {
		return nil
	}
	c := &crowd{uid: e.object.GetUID(), verdicts: map[string]crowdVerdict{}}
	for _, in := range interests {
		t := in.tracker
		if !in.wantsJudging() || !t.judgesAtOnce() || in.answer != nil {
			return nil
		}
		c.verdicts[t.condition.key] = crowdVerdict{&t.condition, e.verdict(&t.condition)}
	}
	return c
}

// see implements judge.
func (c *crowd) see(e *event) change {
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
