package readiness

import "github.com/kubewait/kubewait/condition/internal/vocabulary"

// noEvidence is the verdict on a status that says nothing for or against readiness.
var noEvidence = Verdict{Unknown, "NoStatus",
	"reports nothing that shows readiness yet; if its kind never does, wait with condition.Exists()"}

// byConvention judges a kind that has no rule. It is Met when something in the
// status says ready and nothing there says otherwise.
func byConvention(r resource) Verdict { return weighStatus(r, 0) }

// readyUnlessOpposed is Met unless something in the status says otherwise. It is
// the rule for kinds that only configure a controller, and the last step of a
// rule that has found its own evidence.
func readyUnlessOpposed(r resource) Verdict { return weighStatus(r, weak) }

// weighStatus gathers the evidence in a whole status and returns its verdict. support is what the caller
// already knows in favour of readiness.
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

// evidence gathers what a status says for and against readiness. There are three sorts:
//
// Support is a sign of readiness, and only the strongest counts. An objection, such as Degraded=True, decides
// the verdict whatever the support. A doubt, such as an error field, decides it only if there is no objection
// and the support is too weak to overrule the doubt.
//
// Where a method has a parameter called whole, it says that the condition or field speaks of the whole
// object, as Available does, and not of a part, as StorageReady does.
type evidence struct {
	kind       string
	generation int64

	// support is the strongest sign of readiness so far, or zero if there is none.
	support strength
	// objection is the first objection, or the first that is Failed.
	objection    Verdict
	hasObjection bool
	stalled      bool // the controller says that it has given up
	// readyPart is the type of a True condition about a part. That is no support, but the
	// message names it if there is nothing else.
	readyPart string
	// doubt is the first of the doubts that are hardest to overrule. It takes support of
	// overruledBy or more to do so.
	doubt       Verdict
	overruledBy strength
}

func (e *evidence) addSupport(s strength) { e.support = max(e.support, s) }

// addObjection records v, unless an earlier objection takes precedence.
func (e *evidence) addObjection(v Verdict) {
	if e.keepsObjection(v.State) {
		e.objection, e.hasObjection = v, true
	}
}

// objectTo adds an objection in the words of an entry. It builds the message only if the objection is kept.
func (e *evidence) objectTo(c entry, state State) {
	if e.keepsObjection(state) {
		e.addObjection(c.verdict(state))
	}
}

// keepsObjection reports whether an objection in this state would be recorded. The first one is, and a Failed
// one replaces a Pending one.
func (e *evidence) keepsObjection(objection State) bool {
	return !e.hasObjection || objection == Failed && e.objection.State == Pending
}

// keepsDoubt reports whether a doubt that support of this strength overrules could change the verdict.
// Callers ask before addDoubt, so that they build no message that would be thrown away.
func (e *evidence) keepsDoubt(overruledBy strength) bool {
	return e.support < overruledBy && e.overruledBy < overruledBy
}

// addDoubt records v as the verdict for the case that the support stays below overruledBy. The caller must
// have asked keepsDoubt.
func (e *evidence) addDoubt(overruledBy strength, v Verdict) {
	e.doubt, e.overruledBy = v, overruledBy
}

// resolveLive says what a word such as Running means for this kind: Good for a service, and Busy for a task.
// It returns any tone but Live as it is.
func (e *evidence) resolveLive(tone vocabulary.Tone) vocabulary.Tone {
	switch {
	case tone != vocabulary.Live:
		return tone
	case vocabulary.IsTask(e.kind):
		return vocabulary.Busy
	}
	return vocabulary.Good
}

// verdict weighs all that was gathered: an objection comes first, then a doubt that is not overruled, and
// then the support.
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
