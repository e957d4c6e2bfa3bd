package objects

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/fields"
	"github.com/kubewait/kubewait/dependent/internal/inventory"
)

// A need is the write that takes an object to its desired state.
type need int

const (
	needsNothing need = iota
	// needsMarks is a patch of the workflow's own metadata, which leaves all else alone.
	needsMarks
	needsApply
)

// needOf decides what an object that exists needs. tolerated covers what the API server made of this same
// body, if it has been applied: a mismatch is put to the server once, and its answer stands.
func (s *Set) needOf(e *entry, body *unstructured.Unstructured, live client.Object, tolerated digest) need {
	if s.CreateOnly {
		labels, annotations := s.marks(e)
		if !maps.Equal(live.GetLabels(), merged(live.GetLabels(), labels)) || !maps.Equal(live.GetAnnotations(), merged(live.GetAnnotations(), annotations)) {
			return needsMarks
		}
	} else if mismatch := s.mismatchOf(body, live); mismatch != 0 && mismatch != tolerated {
		return needsApply
	}
	if !s.hasWantedReferences(live) {
		return needsMarks
	}
	return needsNothing
}

// desiredOf is the state that a write of the object brings back. Under CreateOnly it is
// a constant, since desired may then give a new value in each pass.
func (s *Set) desiredOf(m *member) digest {
	if s.CreateOnly {
		return 1
	}
	return m.digest
}

// isKnownAsDesired reports whether nothing that matters has changed since live was found in its desired state.
func (s *Set) isKnownAsDesired(m *member, live client.Object) bool {
	known := m.known
	return known.desired == s.desiredOf(m) && known.fingerprint != 0 && known.fingerprint == fingerprintOf(live) &&
		live.GetDeletionTimestamp() == nil && live.GetAnnotations()[s.Names.changedAnnotation] == ""
}

// isKnownReady reports whether held, which may be nil, is the very version that was last found ready and as desired.
func (s *Set) isKnownReady(m *member, held *inventory.Held) bool {
	known := m.known
	return held != nil && held.Version == known.readyVersion && known.desired == s.desiredOf(m) && known.fingerprint != 0 &&
		known.generation == s.Owner.Generation() && known.rewrites == nil
}

// converge takes one object from live, which may be nil, to its desired state. The error
// is errReadAgain if live has become outdated.
func (s *Set) converge(ctx context.Context, m *member, live client.Object) (outcome, error) {
	m.known.isForeign = false
	if live == nil || live.GetDeletionTimestamp() != nil {
		return s.convergeAbsent(ctx, m, live)
	}
	if objection, err := s.objection(ctx, live, m.known); err != nil {
		return outcome{}, err
	} else if objection != nil {
		s.watchForeign(ctx, m)
		return outcome{verdict: *objection}, nil
	}
	body, err := s.body(m, live)
	if err != nil {
		return outcome{}, err
	}
	var tolerated digest
	if m.known.desired == m.digest && m.known.uid == live.GetUID() {
		tolerated = m.known.tolerated
	}
	needed := s.needOf(m.entry, body, live, tolerated)
	if needed == needsNothing {
		if live, err = s.noteReaction(ctx, live); err != nil {
			return outcome{}, err
		}
		s.remember(m, live, tolerated)
		return s.accept(ctx, m, live)
	}
	if needed == needsApply && !m.mayChangeWhileReady {
		if verdict, err := s.judge(ctx, live); err != nil || verdict.State == condition.Met {
			return outcome{verdict: pending("it is yet to be changed"), awaitsTurn: err == nil}, err
		}
	}
	return s.change(ctx, m, needed, body, live)
}

// convergeAbsent handles an object that is missing, or will be once it has terminated.
func (s *Set) convergeAbsent(ctx context.Context, m *member, terminating client.Object) (outcome, error) {
	if terminating != nil {
		if err := s.noteTerminatingJob(ctx, terminating); err != nil {
			return outcome{}, err
		}
	}
	body, err := s.body(m, nil)
	if err != nil {
		return outcome{}, err
	}
	if verdict := s.pastRun(m); verdict != nil {
		obj, err := s.Kind.Convert(body)
		return outcome{verdict: *verdict, applied: inventory.Whole(obj)}, err
	}
	switch {
	case terminating == nil:
		return s.change(ctx, m, needsApply, body, nil)
	case s.DryRun:
		return s.imagine(ctx, body)
	}
	s.watchForeign(ctx, m)
	return outcome{verdict: isTerminating}, nil
}

var isTerminating = pending("it is being deleted, and will be created again")

// change makes the write that is needed, unless the object is in a loop. live is nil for a creation.
func (s *Set) change(ctx context.Context, m *member, needed need, body *unstructured.Unstructured, live client.Object) (outcome, error) {
	known := m.known
	if m.readAt != nil && *m.readAt != versionOf(live) {
		return outcome{}, ErrStoredChanged
	}
	isRepair := known.desired == s.desiredOf(m)
	if isRewrite := known.desired != 0 && known.generation == s.Owner.Generation(); isRewrite {
		gap := desiredChangeGap
		if isRepair {
			gap = repairGap
		}
		if known.rewrites = cmp.Or(known.rewrites, &limiter{}); !s.mayWrite(ctx, known.rewrites, gap, s.Kind.Describe(m.key)) && s.isInLoop(known.rewrites) {
			return outcome{verdict: pending(known.rewrites.cause)}, nil
		}
	} else {
		known.rewrites = nil
	}
	if err := s.confirmBeforeRestoringReference(ctx, live); err != nil {
		return outcome{}, err
	}

	action := s.actionOn(live, known)
	known.fingerprint = 0 // If the reply is lost, nothing says what is there.
	reply, refused, err := s.write(ctx, m, needed, body, live)
	if reply == nil {
		return refused, err
	}
	var differences []fields.Difference
	if live != nil {
		differences = s.differences(live, reply)
	}
	change := s.changeOf(action, live, reply, differences)
	if hasChanged := live == nil || len(differences) > 0; hasChanged {
		if !known.isReplacing {
			s.Owner.Report(ctx, change)
		}
		if known.rewrites != nil {
			known.rewrites.wrote(s.Clock.Now(), s.causeOf(isRepair, live, differences))
		}
	}

	var tolerated digest
	if !s.CreateOnly {
		tolerated = s.mismatchOf(body, reply)
	}
	s.remember(m, reply, tolerated)
	result, err := s.judgeApplied(ctx, m, reply)
	result.changedField = cmp.Or(change.Fields...)
	return result, err
}

// write returns the object as it is afterwards. That is nil if the write has failed, or was refused with an outcome.
func (s *Set) write(ctx context.Context, m *member, needed need, body *unstructured.Unstructured, live client.Object) (client.Object, outcome, error) {
	if needed == needsMarks {
		changes := map[string]any{"ownerReferences": s.wantedReferences(live)}
		if s.CreateOnly {
			changes["labels"], changes["annotations"] = s.marks(m.entry)
		}
		reply, err := s.patch(ctx, live, changes, nil)
		return reply, outcome{}, err
	}
	reply, refused, err := s.applyOrResolve(ctx, m, body, live)
	// An apply removes no reference that another writer has set, and a new object has no UID to refer to.
	if reply != nil && !s.hasWantedReferences(reply) {
		reply, err = s.patchReferences(ctx, reply)
	}
	return reply, refused, err
}

// actionOn names a write to live, which may be nil.
func (s *Set) actionOn(live client.Object, known *tracked) Action {
	switch {
	case live == nil:
		return Create
	case s.Names.markedFor(live) != s.Owner.Identity().UID && live.GetUID() != known.uid, s.awaitsHandover(live):
		return TakeOver
	}
	return Update
}

func versionOf(obj client.Object) string {
	if obj == nil {
		return ""
	}
	return obj.GetResourceVersion()
}

// remember notes that obj is the step's own, and in its desired state.
func (s *Set) remember(m *member, obj client.Object, tolerated digest) {
	known := m.known
	known.uid, known.desired, known.fingerprint, known.tolerated = obj.GetUID(), s.desiredOf(m), fingerprintOf(obj), tolerated
	known.isReplacing = false
}

// accept judges an object that needed no write.
func (s *Set) accept(ctx context.Context, m *member, live client.Object) (outcome, error) {
	if m.known.rewrites != nil {
		m.known.rewrites.noWriteNeeded(s.Clock.Now())
	}
	return s.judgeApplied(ctx, m, live)
}

// judgeApplied gives the outcome of an object that is in its desired state.
func (s *Set) judgeApplied(ctx context.Context, m *member, obj client.Object) (outcome, error) {
	if generation := s.Owner.Generation(); m.known.generation != generation {
		m.known.generation, m.known.rewrites = generation, nil
	}
	if s.DryRun {
		return outcome{verdict: met(""), applied: inventory.Whole(obj)}, nil
	}
	m.known.readyVersion = ""
	verdict, err := s.judge(ctx, obj)
	if err != nil {
		return outcome{}, err
	}
	// An author's condition may go by more than the object.
	if verdict.State == condition.Met && s.HasBuiltInReadiness() && obj.GetAnnotations()[s.Names.changedAnnotation] == "" {
		m.known.readyVersion, m.known.verdict = obj.GetResourceVersion(), verdict
	}
	if s.isInLoop(m.known.rewrites) {
		verdict = pending(m.known.rewrites.cause)
	}
	return outcome{verdict: verdict, applied: inventory.Whole(obj)}, nil
}

// causeOf says what made a second write to an object necessary.
func (s *Set) causeOf(isRepair bool, live client.Object, differences []fields.Difference) string {
	var path fields.Path
	if len(differences) > 0 {
		path = differences[0].Path
	}
	switch {
	case !isRepair:
		return desiredKeepsChanging(path.String())
	case live == nil:
		return "something keeps deleting it: stop that, or leave the object out of the workflow"
	}
	who := "something"
	var latest metav1.ManagedFieldsEntry
	for _, entry := range live.GetManagedFields() {
		if entry.Manager != s.Names.workflow && fields.In(entry).Has(path) && !entry.Time.Before(latest.Time) {
			latest, who = entry, fmt.Sprintf("field manager %q", entry.Manager)
		}
	}
	return fmt.Sprintf("%s keeps changing %s: stop that, or leave the field out of desired", who, path)
}
