package condition

import (
	"slices"

	"github.com/kubewait/kubewait/condition/internal/view"
)

// readReports reads statuses that hold one report for each controller or parent
// that acts on the object. Every report must say ready.
func (e *evidence) readReports(status view.Value) {
	for _, name := range [...]string{"ancestors", "parents", "ingress", "bindings"} {
		for report := range status.Get(name).Items {
			if report.Get("conditions").Exists() {
				e.readReport(report)
			}
		}
	}
	// Gloo has a report for each namespace, with a state that may be a number.
	if reports := status.Get("statuses"); reports.IsObject() {
		for _, name := range slices.Sorted(reports.Names) {
			e.readReport(reports.Get(name))
		}
	}
}

var glooStates = [...]string{"Pending", "Accepted", "Rejected", "Warning"}

func (e *evidence) readReport(report view.Value) {
	part := evidence{kind: e.kind, generation: e.generation}
	part.readConditions(report.Get("conditions"))
	part.readFields(report, 1)
	if n, ok := report.Get("state").Number(); ok && report.Str("reportedBy") != "" && n >= 0 && n < int64(len(glooStates)) {
		part.readPhase(report, "state", glooStates[n], true)
	}
	if v := part.verdict(); v.State == Met {
		e.favour(hinted)
	} else {
		e.oppose(v)
	}
}
