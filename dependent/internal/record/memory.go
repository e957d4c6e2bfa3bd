package record

import (
	"slices"
	"sync/atomic"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/marks"
)

// Memory has an owner's record between passes. The zero value has none yet.
type Memory struct {
	// record is replaced whole by each change, so that steps read it with no lock.
	record atomic.Pointer[Record]
	// seenCascade is the one whose finalizer the owner was seen to have.
	seenCascade atomic.Pointer[Cascade]

	// The Client of the running pass guards the rest.

	// annotation is as the API server has it, and mayDiffer is set while record may encode to something else.
	annotation string
	mayDiffer  bool
	// isConfirmed is set once the API server has agreed with the cache about the owner, and isVersionConfirmed once
	// it has had the very same version.
	isConfirmed, isVersionConfirmed bool
}

// Record returns the record as last changed, or nil before the first pass. It must not be changed.
func (m *Memory) Record() *Record { return m.record.Load() }

// NoteCascade remembers the cascade that an owner's finalizers show, so call it with each event. Orphaning
// outweighs the other.
func (m *Memory) NoteCascade(owner client.Object) {
	switch CascadeOf(owner) {
	case CascadeOrphan:
		m.seenCascade.Store(new(CascadeOrphan))
	case CascadeDelete:
		m.seenCascade.CompareAndSwap(nil, new(CascadeDelete))
	}
}

// SeenCascade returns what NoteCascade has seen, or "".
func (m *Memory) SeenCascade() Cascade {
	if seen := m.seenCascade.Load(); seen != nil {
		return *seen
	}
	return ""
}

// Load brings the memory up to date with the owner's annotation. Call it at the start of a pass. The first call
// returns the replacements that an earlier format has left, if any.
func (m *Memory) Load(w *Workflow, obj client.Object, owner marks.Owner, conditions Conditions) Replacements {
	m.NoteCascade(obj)
	known, annotation := m.Record(), obj.GetAnnotations()[w.annotation()]
	if known != nil && annotation == m.annotation {
		return nil
	}
	var replacements Replacements
	stored, isDecoded := decode(annotation)
	if !isDecoded {
		stored, replacements = convertEarlier(w, annotation, owner, obj.GetGeneration(), conditions)
	}
	if known != nil && stored.UID != owner.UID { // Somebody has applied an old manifest to the owner.
		stored = Record{}
	}
	r := validPart(w, stored, owner)
	// Formats 1 to 3 kept the first owner's UID for good, so the restore may be long past. A summary shows that it is.
	if stored.Format < firstFormatWithRestores && conditions.State(w.Condition).Reason != "" {
		r.Restore.Stage = ""
	}
	if known == nil && annotation == "" && isNewOwner(w, obj) {
		r.Unstarted = w.externalStepsWithParents()
	}
	r.Unstarted = slices.DeleteFunc(r.Unstarted, func(name string) bool {
		reason := conditions.State(name).Reason
		return reason != "" && reason != ReasonBlocked && r.Teardown.UID == ""
	})
	if known != nil {
		r.fillFrom(known)
		replacements = nil
	}
	isAlive := obj.GetDeletionTimestamp() == nil
	if isAlive {
		r.Teardown = Teardown{}
	}
	for _, step := range w.Steps {
		if step.GivesNoReference {
			r.SetUnreferenced(step.Name, true)
		}
		switch {
		case r.Has(step.Step):
		case isAlive && !step.CanBeSwitchedOff:
			r.Add(step.Step, nil)
		default:
			r.SetEmpty(step.Step)
		}
	}
	m.record.Store(r)
	m.annotation, m.mayDiffer = annotation, true
	return replacements
}
