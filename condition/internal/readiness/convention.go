package readiness

import "github.com/kubewait/kubewait/condition/internal/vocabulary"

var noEvidence = Verdict{Unknown, "NoStatus",
	"reports nothing that shows readiness yet; if its kind never does, wait with condition.Exists()"}

// byConvention judges a kind that has no rule. It is Met when something in the
// status says ready and nothing there says otherwise.
func byConvention(r resource) Verdict { return weighStatus(r, 0) }

// readyUnlessOpposed is Met unless something in the status says otherwise. It is
// the rule for kinds that only configure a controller, and the last step of a
// rule that has found its own evidence.
func readyUnlessOpposed(r resource) Verdict { return weighStatus(r, hinted) }

// weighStatus reads the whole status, given the support that is known already.
func weighStatus(r resource, support strength) Verdict {
	e := evidence{kind: r.GVK.Kind, generation: r.Generation, support: support}
	e.readConditions(r.status.Get("conditions"))
	hasCounts, hasReports := e.readFields(r.status, top)
	if hasCounts && !e.opposed {
		e.readCounts(r.Get("spec"), r.status)
	}
	if hasReports && e.support < stated && !e.opposed {
		e.readReports(r.status)
	}
	return e.verdict()
}

// strength is how much a sign of readiness is worth.
type strength uint8

const (
	hinted   strength = iota + 1 // the counters agree, or the spec is accepted or applied
	stated                       // the whole is ready, by a phase or a condition such as Available
	declared                     // Ready is True
)

// evidence gathers what a status says for and against readiness.
type evidence struct {
	kind       string
	generation int64

	support strength
	// against is the first objection, or the first that is Failed.
	against Verdict
	opposed bool
	stalled bool // the controller says that it has given up
	// readyPart is a True condition of a part, which is no evidence about the whole.
	readyPart string
	// doubted is the first objection that a sign of doubtBelow or more overrules.
	doubted    Verdict
	doubtBelow strength
}

func (e *evidence) favour(s strength) { e.support = max(e.support, s) }

func (e *evidence) oppose(v Verdict) {
	if e.heeds(v.State) {
		e.against, e.opposed = v, true
	}
}

// opposeBy is oppose in the words of an entry, which it puts together only if they count.
func (e *evidence) opposeBy(c entry, state State) {
	if e.heeds(state) {
		e.oppose(c.verdict(state))
	}
}

func (e *evidence) heeds(objection State) bool {
	return !e.opposed || objection == Failed && e.against.State == Pending
}

// doubts reports whether a doubt of this weight would add anything, so that
// callers build no message that would be thrown away.
func (e *evidence) doubts(below strength) bool { return e.support < below && e.doubtBelow < below }

func (e *evidence) doubt(below strength, v Verdict) { e.doubted, e.doubtBelow = v, below }

// settle resolves Live, which depends on the kind.
func (e *evidence) settle(tone vocabulary.Tone) vocabulary.Tone {
	switch {
	case tone != vocabulary.Live:
		return tone
	case vocabulary.IsTask(e.kind):
		return vocabulary.Busy
	}
	return vocabulary.Good
}

func (e *evidence) verdict() Verdict {
	switch {
	case e.opposed && e.against.State == Failed && e.support == declared && !e.stalled:
		// A status that says both ready and failed is not final.
		return Verdict{Pending, e.against.Reason, e.against.Message}
	case e.opposed:
		return e.against
	case e.support < e.doubtBelow:
		return e.doubted
	case e.support > 0:
		return isReady
	case e.readyPart != "":
		return Verdict{Unknown, "NotReported", e.readyPart +
			" is True, but nothing says that the whole object is ready; if that condition does, wait with condition.Status"}
	}
	return noEvidence
}
