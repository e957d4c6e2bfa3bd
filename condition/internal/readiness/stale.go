package readiness

import (
	"cmp"

	"github.com/kubewait/kubewait/condition/internal/view"
	"github.com/kubewait/kubewait/condition/internal/vocabulary"
)

const reasonStale = "Stale"

func stale(what string, observed, generation int64) Verdict {
	return Verdict{Unknown, reasonStale, view.StaleMessage(what, observed, generation)}
}

// Stale is the verdict on a part of o that was written for an older generation.
func Stale(o *view.Object, part string, observed int64) Verdict {
	return withReportedError(stale(part, observed, o.Generation), o)
}

// withReportedError adds the error that o's status reports to a stale verdict. Many controllers advance
// observedGeneration only on success, so the error is often why the status is behind. v must be Unknown, and
// is returned as it is if it is not stale.
func withReportedError(v Verdict, o *view.Object) Verdict {
	if v.Reason != reasonStale || o.Sensitive() {
		return v
	}
	status := o.Get("status")
	conditions := status.Get("conditions")
	if cause := cmp.Or(errorInConditions(conditions), errorInFields(status), whyNotReady(conditions)); cause != "" {
		v.Message += "; it reports: " + cause
	}
	return v
}

// errorInConditions describes an entry that tells of an error. It prefers Ready,
// which sums up the others.
func errorInConditions(list view.Value) string {
	if ready := findEntry(list, "Ready"); reportsError(ready) {
		return ready.describe()
	}
	for item := range list.Items {
		if e := entryOf(item); reportsError(e) {
			return e.describe()
		}
	}
	return ""
}

// reportsError reports whether an entry tells of an error, by its type or by its reason.
func reportsError(e entry) bool {
	if tone, _ := vocabulary.OfType(e.conditionType); tone >= vocabulary.Bad {
		return e.isTrue() && !isWarning(e.conditionType)
	}
	reason := e.reason()
	return vocabulary.OfPhase(reason) == vocabulary.Fatal || namesError(reason) || reason == "ProgressDeadlineExceeded"
}

// errorInFields describes an error field, or else a phase that tells of trouble.
func errorInFields(status view.Value) string {
	var field, text string
	for name := range status.Names {
		isError := vocabulary.RoleOf(name) == vocabulary.Error || name == "lastError"
		if !isError || field != "" && field < name { // names come in no set order
			continue
		}
		if found := errorText(status.Get(name)); found != "" {
			field, text = name, found
		}
	}
	if field != "" {
		return Explain(field, text)
	}
	for _, name := range [...]string{"phase", "state", "status"} {
		if phase := status.Str(name); vocabulary.OfPhase(phase) >= vocabulary.Bad {
			return phaseIs(Pending, status, name, phase).Message
		}
	}
	return ""
}

// whyNotReady describes a False Ready entry. It returns "" if the entry gives no cause, or only tells of work
// under way.
func whyNotReady(list view.Value) string {
	ready := findEntry(list, "Ready")
	if !ready.isFalse() || vocabulary.OfPhase(ready.reason()) == vocabulary.Busy {
		return ""
	}
	if ready.reason() == "" && ready.Str("message") == "" {
		return ""
	}
	return ready.describe()
}
