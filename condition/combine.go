package condition

import (
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition/internal/readiness"
	"github.com/kubewait/kubewait/condition/internal/view"
	"github.com/kubewait/kubewait/internal/conditionkey"
)

// All is Met when every member is. Otherwise Failed outranks Pending, which
// outranks Unknown. The message joins those of the members in that state.
func All(members ...Condition) Condition {
	return combine("All", [4]State{Met, Unknown, Pending, Failed}, members)
}

// Any is Met when a member is. Otherwise Unknown outranks Pending, which
// outranks Failed. The message joins those of the members in that state.
func Any(members ...Condition) Condition {
	return combine("Any", [4]State{Failed, Pending, Unknown, Met}, members)
}

// Not swaps Met and Pending. Unknown and Failed stay as they are.
func Not(c Condition) Condition {
	if err := Validate(c); err != nil {
		return &invalidCondition{fmt.Errorf("condition.Not: %w", err)}
	}
	return &negation{c}
}

// combination is [All] or [Any]. Its verdict is that of the member whose state takes precedence.
type combination struct {
	name       string
	precedence [4]State // weakest first
	members    []Condition
}

func combine(name string, precedence [4]State, members []Condition) Condition {
	if len(members) == 0 {
		return &invalidCondition{fmt.Errorf("condition.%s has no members: pass at least one condition", name)}
	}
	for i, member := range members {
		if err := Validate(member); err != nil {
			return &invalidCondition{fmt.Errorf("condition.%s, member %d: %w", name, i+1, err)}
		}
	}
	return &combination{name, precedence, slices.Clone(members)}
}

func (c *combination) Evaluate(obj client.Object) Verdict {
	var result Verdict
	best := -1
	for _, member := range c.members {
		v := evaluateMember(member, obj)
		switch rank := slices.Index(c.precedence[:], v.State); {
		case rank > best:
			result, best = v, rank
		case rank < best, v.Message == "", v.Message == result.Message:
		case result.Message == "":
			result.Message = v.Message
		default:
			result.Message += "; " + v.Message
		}
	}
	return result
}

func (c *combination) String() string {
	names := make([]string, len(c.members))
	for i, member := range c.members {
		names[i] = member.String()
	}
	return strings.ToLower(c.name) + "(" + strings.Join(names, ", ") + ")"
}

type negation struct{ inner Condition }

func (n *negation) String() string { return "not(" + n.inner.String() + ")" }

func (n *negation) Evaluate(obj client.Object) Verdict {
	v := evaluateMember(n.inner, obj)
	switch v.State {
	case Met:
		return Verdict{Pending, "StillHolds", readiness.Explain("waiting for this to change", v.Message)}
	case Pending:
		v.State = Met
	}
	return v
}

// evaluateMember judges obj with a condition that is nested in another. A user's own Condition type expects
// the object itself, so the wrapper that [IgnoreGeneration] adds is removed for it.
func evaluateMember(member Condition, obj client.Object) Verdict {
	if _, builtIn := member.(conditionkey.BuiltIn); !builtIn {
		obj = view.Unmarked(obj)
	}
	return withKnownState(member.Evaluate(obj))
}

// withKnownState replaces a State that is out of range, which a user's code may return, with Unknown.
func withKnownState(v Verdict) Verdict {
	if v.State < Unknown || v.State > Failed {
		v.State = Unknown
	}
	return v
}
