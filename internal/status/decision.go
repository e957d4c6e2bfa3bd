package status

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/owner"
)

// key names a decision.
type key struct {
	name string
	// scope keeps apart the workflows that share a waiter, as if each had its own.
	scope string
	// inAnnotation is set for a wait under ToAnnotation. A condition may then share its name.
	inAnnotation bool
}

// decision is the last thing that this process has decided about a wait or a condition. With it, no attempt is
// repeated and no clock restarted because a write has failed, the cache lags, or another writer has erased the
// condition. Its pointers lead to constant values.
type decision struct {
	condition metav1.Condition
	// storedInstead is what the store has in the place of condition. It is nil if the store has condition itself.
	storedInstead *metav1.Condition
	// failedWrites has the last conditions whose write has failed. One may have been stored all the same.
	failedWrites []metav1.Condition
	// overwrite is set if somebody else has changed what was stored.
	overwrite *overwrite
	note      Note

	isWait bool
	// isSaved is set if writing it again would change nothing, whatever the store has kept of it.
	isSaved bool
	// isMemoryOnly is set if it belongs in memory alone.
	isMemoryOnly bool
	// isInStatus is set while a wait that has moved to the annotation still has its old condition.
	isInStatus bool
}

// Note is what is known of a wait besides its stored state.
type Note struct {
	// UnmetSince is when the wait stopped being met, for the watchdog. It is zero otherwise.
	UnmetSince time.Time
	// MetKey is the hash of the Key of a wait that is met. A plain Met does not store it.
	MetKey string
	// Remembered is set for a met Probe that need not be called again yet.
	Remembered *Remembered
	// Unreported is set from a wait's transition until that has been saved.
	Unreported *Transition
	// OnSchedule is set while the wait only lets a known time pass, and so is not stuck.
	OnSchedule bool
	// MayBeForeign is set for a wait that this process has only read, paused or resumed. It may be another
	// waiter's.
	MayBeForeign bool
}

// Remembered is the check of a Probe that stands for later ones.
type Remembered struct {
	At time.Time
	// Jitter is how late the timer for the next check is.
	Jitter  time.Duration
	Verdict condition.Verdict
}

// Transition is what it takes to report a wait's new state.
type Transition struct {
	Before  decide.State
	Mode    decide.ModeKind
	Timeout time.Duration
}

// An overwrite is somebody else's change of a stored decision. A person who removes a condition wants its wait to
// start afresh, and does so once. An operator that builds its conditions anew, or another wait of the same name,
// wants no such thing, and does it again.
type overwrite struct {
	// erased is the decision that was undone first.
	erased metav1.Condition
	// written is what has last been written in its place, or zero.
	written metav1.Condition
	// key is the wait's key since the overwrite, or "" until the wait has been decided again.
	key string
	// isRepeated is set once it has happened again. The wait then goes on from the decision, whatever is stored.
	isRepeated bool
}

// noCondition is what storedInstead points to if the store has nothing.
var noCondition metav1.Condition

// noteStored records what the store has for the decision.
func (dec *decision) noteStored(stored metav1.Condition) {
	switch {
	case Same(stored, dec.condition):
		dec.storedInstead = nil
		dec.condition.Message = stored.Message // The cache holds that string anyway.
	case stored.Type == "":
		dec.storedInstead = &noCondition
	case dec.storedInstead == nil || *dec.storedInstead != stored:
		dec.storedInstead = new(stored)
	}
}

// isForeignChange reports whether somebody else has written stored. It is not so for what the store had before, for
// one of our own writes, or for an earlier attempt that a lagging cache shows.
func (dec *decision) isForeignChange(stored metav1.Condition) bool {
	isAsLeft := dec.storedInstead != nil && Same(stored, *dec.storedInstead) || dec.isMemoryOnly && stored.Type == ""
	isOwn := func(sent metav1.Condition) bool { return Same(stored, sent) }
	if isAsLeft || isOwn(dec.condition) || slices.ContainsFunc(dec.failedWrites, isOwn) {
		return false
	}
	have, want := decide.Parse(stored, 0), decide.Parse(dec.condition, 0)
	return !have.Precedes(&want)
}

// noteForeignChange decides what the wait goes on from, now that somebody else has put stored in the decision's
// place.
func (dec *decision) noteForeignChange(stored metav1.Condition, generation int64) {
	ours, theirs := decide.Parse(dec.condition, generation), decide.Parse(stored, generation)
	dec.isSaved = false
	switch first := dec.overwrite; {
	case dec.isWait && (ours.Precedes(&theirs) || ours.IsSameAttempt(&theirs)): // Another leader has made an attempt.
		dec.condition = stored
	case dec.isWait && !dec.isOverwrittenAgain() && theirs.HasOtherStart(&ours):
		// Another leader began the wait first, or a person has moved its clock. Nothing was erased.
		dec.condition, dec.note = stored, Note{}
	case first != nil && first.written.Type != "":
		dec.overwrite = &overwrite{written: first.written, key: first.key, isRepeated: true}
		if erased := decide.Parse(first.erased, generation); dec.isWait && ours.GoBackTo(erased) != ours {
			dec.condition = first.erased
		}
	default:
		dec.overwrite = &overwrite{erased: dec.condition}
		if dec.isWait && (stored.Type == "" || theirs.Supersedes(&ours)) {
			dec.condition, dec.note, dec.isMemoryOnly = stored, Note{}, false
		}
	}
	if dec.isWait && (theirs.Reason == decide.Met || theirs.Reason == decide.Failed) {
		dec.makeDue(generation)
	}
}

// expireOverwrite forgets an overwrite that no longer counts, just before the decision becomes next. Any is
// forgotten with a new key. A first one also is when the wait that it restarted has ended unmet, so that a person
// can try once more.
func (dec *decision) expireOverwrite(next *decide.State, key string) {
	if dec.overwrite == nil {
		return
	}
	last, o := decide.State{Reason: dec.condition.Reason}, *dec.overwrite
	hasEnded := last.InProgress() && (next.Reason == decide.TimedOut || next.Reason == decide.Failed)
	o.key = cmp.Or(o.key, key)
	dec.overwrite = &o
	if o.key != key || hasEnded && !o.isRepeated {
		dec.overwrite = nil
	}
}

// makeDue has the wait checked before it is written again. An end that somebody else has stored
// may be another leader's, and newer than our last check.
func (dec *decision) makeDue(generation int64) {
	state := decide.Parse(dec.condition, generation)
	state.Next = time.Time{}
	dec.condition.Message = state.Condition(dec.condition.Type).Message
}

// importanceOver says how much it matters that the decision replaces stored.
func (dec *decision) importanceOver(stored metav1.Condition, generation int64, ignoreAttempts bool) Importance {
	least := Unneeded
	if dec.isOverwrittenAgain() {
		// To put it back at once would start the next round. Only news is worth one.
		stored, least, ignoreAttempts = dec.overwrite.written, Wording, true
	}
	change := decide.Compare(decide.Parse(stored, generation), decide.Parse(dec.condition, generation), ignoreAttempts)
	return max(least, importances[change])
}

func (dec *decision) isOverwrittenAgain() bool {
	return dec.overwrite != nil && dec.overwrite.isRepeated
}

func (m *memory) decision(k key) (decision, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.decisions.get(k)
}

func (m *memory) setDecision(k key, dec *decision) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.decisions.reserveOne(k)
	*m.decisions.at(k) = *dec
}

func (m *memory) deleteDecision(k key) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.decisions.delete(k)
}

// Settled returns the stored condition of a wait that is met and needs no write, so that a pass can be skipped.
// That is a plain Met, of obj's generation and of the key, which this process has decided, reported and seen
// stored. It reports false otherwise.
func (s *Store) Settled(r *owner.Registration, obj client.Object, name, keyHash string) (metav1.Condition, bool) {
	dec, _ := s.memoryOf(r).decision(key{name: name})
	c := dec.condition
	isMet := dec.isWait && c.Reason == decide.Met && c.ObservedGeneration == obj.GetGeneration() &&
		!strings.HasSuffix(c.Message, "]")
	needsNoWrite := dec.overwrite == nil && dec.note == Note{MetKey: keyHash} && !dec.isMemoryOnly
	if !isMet || !needsNoWrite || dec.storedInstead != nil {
		return c, false
	}
	conditions, _ := Conditions(obj)
	stored := meta.FindStatusCondition(conditions, name)
	return c, stored != nil && Same(*stored, c)
}

// Unmet is a wait that was not met when it was last decided.
type Unmet struct {
	Name                   string
	Since                  time.Time
	InProgress, OnSchedule bool
}

// UnmetWaits visits each of the owner's unmet waits that has been run for the given generation.
func (s *Store) UnmetWaits(r *owner.Registration, generation int64, visit func(Unmet)) {
	m := s.memoryOf(r)
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := range m.decisions.rows {
		dec := &m.decisions.rows[i].value
		if !dec.note.UnmetSince.IsZero() && dec.condition.ObservedGeneration == generation {
			state := decide.State{Reason: dec.condition.Reason}
			visit(Unmet{dec.condition.Type, dec.note.UnmetSince, state.InProgress(), dec.note.OnSchedule})
		}
	}
}
