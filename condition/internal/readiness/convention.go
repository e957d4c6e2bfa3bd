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
func readyUnlessOpposed(r resource) Verdict { return weighStatus(r, weak) }

// weighStatus reads the whole status, given the support that is known already.
func weighStatus(r resource, support strength) Verdict {
	e := evidence{kind: r.GVK.Kind, generation: r.Generation, support: support}
	e.readConditions(r.status.Get("conditions"))
	hasCounts, hasReports := e.readFields(r.status, topLevel)
	if hasCounts && !e.hasObjection {
		e.readReplicaCounts(r.Get("spec"), r.status)
	}
	if hasReports && e.support < strong && !e.hasObjection {
		e.readReports(r.status)
	}
	return e.verdict()
}

// strength is how much a sign of readiness is worth.
type strength uint8

const (
	weak        strength = iota + 1 // the counters agree, or the spec is accepted or applied
	strong                          // the whole is ready, by a phase or a condition such as Available
	readyIsTrue                     // Ready is True
)

// evidence gathers what a status says for and against readiness.
type evidence struct {
	kind       string
	generation int64

	support strength
	// objection is the first objection, or the first that is Failed.
	objection    Verdict
	hasObjection bool
	stalled      bool // the controller says that it has given up
	// readyPart is a True condition of a part, which is no evidence about the whole.
	readyPart string
	// doubt is the first objection that a sign of overruledBy or more overrules.
	doubt       Verdict
	overruledBy strength
}

func (e *evidence) addSupport(s strength) { e.support = max(e.support, s) }

func (e *evidence) addObjection(v Verdict) {
	if e.keepsObjection(v.State) {
		e.objection, e.hasObjection = v, true
	}
}

// objectTo is oppose in the words of an entry, which it puts together only if they count.
func (e *evidence) objectTo(c entry, state State) {
	if e.keepsObjection(state) {
		e.addObjection(c.verdict(state))
	}
}

func (e *evidence) keepsObjection(objection State) bool {
	return !e.hasObjection || objection == Failed && e.objection.State == Pending
}

// keepsDoubt reports whether a doubt of this weight would add anything, so that
// callers build no message that would be thrown away.
func (e *evidence) keepsDoubt(overruledBy strength) bool {
	return e.support < overruledBy && e.overruledBy < overruledBy
}

func (e *evidence) addDoubt(overruledBy strength, v Verdict) {
	e.doubt, e.overruledBy = v, overruledBy
}

// resolveLive resolves Live, which depends on the kind.
func (e *evidence) resolveLive(tone vocabulary.Tone) vocabulary.Tone {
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
	case e.hasObjection && e.objection.State == Failed && e.support == readyIsTrue && !e.stalled:
		// A status that says both ready and failed is not final.
		return Verdict{Pending, e.objection.Reason, e.objection.Message}
	case e.hasObjection:
		return e.objection
	case e.support < e.overruledBy:
		return e.doubt
	case e.support > 0:
		return isReady
	case e.readyPart != "":
		return Verdict{Unknown, "NotReported", e.readyPart +
			" is True, but nothing says that the whole object is ready; if that condition does, wait with condition.Status"}
	}
	return noEvidence
}
