package readiness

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
	if reports := status.Get("statuses"); reports.IsObject() {
		for _, name := range slices.Sorted(reports.Names) {
			e.readReport(reports.Get(name))
		}
	}
}

// readReport judges one report as a status of its own, and adds the verdict as support or as an objection.
func (e *evidence) readReport(report view.Value) {
	part := evidence{kind: e.kind, generation: e.generation}
	part.readConditions(report.Get("conditions"))
	part.readFields(report, nested)
	if v := part.verdict(); v.State == Met {
		e.addSupport(weak)
	} else {
		e.addObjection(v)
	}
}
