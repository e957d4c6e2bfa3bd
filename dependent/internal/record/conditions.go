package record

import (
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubewait/kubewait/dependent/internal/marks"
)

// The conditions that kstatus reads, which sum up a workflow.
const (
	ConditionReady       = "Ready"
	ConditionReconciling = "Reconciling"
	ConditionStalled     = "Stalled"
)

// The reasons that a workflow writes, besides those of a wait. Package dependent documents them.
const (
	ReasonBlocked  = "Blocked"
	ReasonDeleted  = "Deleted"
	ReasonDeleting = "Deleting"
)

// HeldBy follows the workflow's name in the summary's message. Other workflows, perhaps in other
// processes, read it there.
const HeldBy = "held by step "

// maxFieldManager is the API server's limit.
const maxFieldManager = 128

// IsWorkflowName reports whether every stored name can be derived from this one.
func IsWorkflowName(name string) bool {
	return strings.Contains(name, "/") && len(name) <= maxFieldManager &&
		len(validation.IsQualifiedName(name)) == 0 && len(validation.IsQualifiedName(name+marks.OwnerUIDSuffix)) == 0
}

// ValidateStepName says why no step can have the name, in a workflow whose summary has that type.
func ValidateStepName(name, summaryType string) error {
	switch {
	case name == "" || len(validation.IsValidLabelValue(name)) > 0:
		return errors.New("the name is a condition type and a label value: " +
			"use at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end")
	case slices.Contains([]string{ConditionReady, ConditionReconciling, ConditionStalled, summaryType}, name):
		return errors.New("the workflow itself writes a condition of that type: rename the step")
	}
	return nil
}
