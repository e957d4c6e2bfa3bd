package condition

import (
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition/internal/quotes"
	"github.com/kubewait/kubewait/condition/internal/view"
)

// Status is Met when the entry of status.conditions with this type has the
// wanted status. As in kubectl, letter case does not matter.
//
// It is Unknown when the entry is absent, is itself Unknown (unless that is
// wanted), is listed twice with different statuses, or is for an older
// generation: by its own observedGeneration or, lacking one, by the status's.
func Status(conditionType string, want metav1.ConditionStatus) Condition {
	c := statusOf(conditionType, string(want))
	if Validate(c) == nil && !isOneOf(string(want), standardStatuses...) {
		return &broken{fmt.Errorf("condition %q cannot have the status %q: use True, False or Unknown", conditionType, want)}
	}
	return c
}

var standardStatuses = []string{"True", "False", "Unknown"}

// statusOf is Status for any wanted text, as kubectl allows.
func statusOf(conditionType, want string) Condition {
	switch {
	case strings.TrimSpace(conditionType) == "":
		return &broken{errors.New(`the condition type is empty: name one, such as "Ready"`)}
	case strings.ContainsAny(conditionType, quotes.Typographic):
		return &broken{fmt.Errorf("the condition type %q has typographic quotes, so it can never match: remove them", conditionType)}
	case quotes.StartsTypographic(want):
		return &broken{fmt.Errorf("the status %q has typographic quotes, so it can never match: remove them", want)}
	}
	for _, standard := range standardStatuses {
		if strings.EqualFold(want, standard) {
			want = standard
		}
	}
	return &statusCondition{conditionType, want, Verdict{Met, "ConditionMet", conditionType + " is " + want}}
}

type statusCondition struct {
	kind, want string
	met        Verdict
}

func (s *statusCondition) String() string { return "condition=" + s.kind + "=" + s.want }

func (s *statusCondition) Evaluate(obj client.Object) Verdict {
	o, ok := view.Read(obj)
	switch {
	case !ok:
		return notFound
	case o.MetadataOnly:
		return metadataOnly
	}
	status := o.Get("status")
	var found entry
	for item := range status.Get("conditions").Items {
		if !strings.EqualFold(item.Str("type"), s.kind) {
			continue
		}
		e, marker := entryOf(item), item
		if _, own := item.NumberAt("observedGeneration"); !own {
			marker = status
		}
		if observed, behind := marker.Behind(o.Generation); behind {
			return withReportedError(stale("condition "+e.kind, observed, o.Generation), &o)
		}
		if found.Exists() && !strings.EqualFold(found.status, e.status) {
			return Verdict{Unknown, "Conflicting", found.describe() + "; but also " + e.describe()}
		}
		found = e
	}
	switch {
	case !found.Exists():
		return unreported(s.kind)
	case strings.EqualFold(found.status, s.want):
		return s.met
	case found.isTrue(), found.isFalse():
		return found.verdict(Pending)
	case !isOneOf(s.want, standardStatuses...) && !isOneOf(found.status, "", "Unknown"): // Healthy, where Degraded is wanted
		return found.verdict(Pending)
	}
	return found.verdict(Unknown)
}
