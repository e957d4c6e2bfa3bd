package condition

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition/internal/quotes"
	"github.com/kubewait/kubewait/condition/internal/readiness"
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
	isWanted := func(standard string) bool { return strings.EqualFold(string(want), standard) }
	if Validate(c) == nil && !slices.ContainsFunc(standardStatuses, isWanted) {
		return &invalidCondition{fmt.Errorf("condition %q cannot have the status %q: use True, False or Unknown",
			conditionType, want)}
	}
	return c
}

var standardStatuses = []string{"True", "False", "Unknown"}

// statusOf builds the condition for [Status] and [Parse]. It accepts any wanted status, as kubectl does.
func statusOf(conditionType, want string) Condition {
	switch {
	case strings.TrimSpace(conditionType) == "":
		return &invalidCondition{errors.New(`the condition type is empty: name one, such as "Ready"`)}
	case strings.ContainsAny(conditionType, quotes.Typographic):
		return &invalidCondition{fmt.Errorf(
			"the condition type %q has typographic quotes, so it can never match: remove them", conditionType)}
	case quotes.StartsTypographic(want):
		return &invalidCondition{fmt.Errorf("the status %q has typographic quotes, so it can never match: remove them", want)}
	}
	for _, standard := range standardStatuses {
		if strings.EqualFold(want, standard) {
			want = standard
		}
	}
	return &statusCondition{conditionType, want, Verdict{Met, "ConditionMet", conditionType + " is " + want}}
}

type statusCondition struct {
	conditionType, want string
	met                 Verdict // built once, so that a Met verdict allocates nothing
}

func (s *statusCondition) String() string { return "condition=" + s.conditionType + "=" + s.want }

func (s *statusCondition) Evaluate(obj client.Object) Verdict {
	o, ok := view.Read(obj)
	switch {
	case !ok:
		return notFound
	case o.MetadataOnly:
		return metadataOnly
	}
	if v := readiness.OfEntry(&o, s.conditionType, s.want); v.State != readiness.Met {
		return verdictOf(v)
	}
	return s.met
}
