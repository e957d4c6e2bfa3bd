package readiness

import (
	"cmp"
	"strings"

	"github.com/kubewait/kubewait/condition/internal/view"
)

// entry is one item of a list of status conditions. The zero entry is absent.
type entry struct {
	view.Value
	conditionType, status string
}

func entryOf(v view.Value) entry { return entry{v, v.Str("type"), v.Str("status")} }

// findEntry returns the first entry of a type, in any letter case.
func findEntry(list view.Value, conditionType string) entry {
	for item := range list.Items {
		if have := item.Str("type"); strings.EqualFold(have, conditionType) {
			return entry{item, have, item.Str("status")}
		}
	}
	return entry{}
}

func (e entry) isTrue() bool   { return strings.EqualFold(e.status, "True") }
func (e entry) isFalse() bool  { return strings.EqualFold(e.status, "False") }
func (e entry) reason() string { return e.Str("reason") }

// describe gives the entry in the object's own words.
func (e entry) describe() string { return e.verdict(Unknown).Message }

// verdict returns a verdict in this state, with the entry's own reason and message.
func (e entry) verdict(state State) Verdict {
	reason := e.reason()
	return Verdict{state, cmp.Or(reason, "Condition"),
		Explain(e.conditionType+" is "+cmp.Or(e.status, "set"), reason, e.Str("message"))}
}

func unreported(conditionType string) Verdict {
	return Verdict{Unknown, "NotReported", "condition " + conditionType + " is not reported yet"}
}

// OfEntry judges whether the entry of a type in status.conditions has the wanted status.
// A Met verdict has no text, which the caller can build once.
func OfEntry(o *view.Object, conditionType, want string) Verdict {
	status := o.Get("status")
	var found entry
	for item := range status.Get("conditions").Items {
		if !strings.EqualFold(item.Str("type"), conditionType) {
			continue
		}
		e, marker := entryOf(item), item
		if _, own := item.NumberAt("observedGeneration"); !own {
			marker = status
		}
		if observed, behind := marker.Behind(o.Generation); behind {
			return Stale(o, "condition "+e.conditionType, observed)
		}
		if found.Exists() && !strings.EqualFold(found.status, e.status) {
			return Verdict{Unknown, "Conflicting", found.describe() + "; but also " + e.describe()}
		}
		found = e
	}
	switch {
	case !found.Exists():
		return unreported(conditionType)
	case strings.EqualFold(found.status, want):
		return Verdict{State: Met}
	case found.isTrue(), found.isFalse():
		return found.verdict(Pending)
	case !isOneOf(want, "True", "False", "Unknown") &&
		!isOneOf(found.status, "", "Unknown"): // Healthy, where Degraded is wanted
		return found.verdict(Pending)
	}
	return found.verdict(Unknown)
}
