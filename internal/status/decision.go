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

// decision is the last thing that this process has decided about a wait or a condition.
// It keeps a failed write, a lagging cache or an eraser from repeating an attempt or
// restarting a clock. Its pointers lead to constant values.
type decision struct {
	condition metav1.Condition
	// over is what the store has in its place. It is nil if the store has condition.
	over *metav1.Condition
	// unanswered has the last forms of it whose write has failed. One may have been stored all the same.
	unanswered []metav1.Condition
	// overwrite is nil unless somebody else has changed what was stored.
	overwrite *overwrite
	note      Note

	isWait bool
	// isSaved is set if writing it again would change nothing, whatever the store has kept of it.
	isSaved bool
	// isKept is set if it belongs in memory alone.
	isKept bool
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
	// IsBorrowed is set for a wait that has only been paused or resumed, and may be another's.
	IsBorrowed bool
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
// start afresh. An operator that builds its conditions anew, or a namesake, wants no such thing, and does it again.
type overwrite struct {
	// erased is the decision that was undone first.
	erased metav1.Condition
	// written is what has last been written in its place, or zero.
	written metav1.Condition
	// key is that of the wait since, or "" until it has been decided again.
	key string
	// isRepeated is set once it has happened again. The decision is then gone on from as if it were stored.
	isRepeated bool
}

var nothing metav1.Condition

// place notes what the store has.
func (l *decision) place(stored metav1.Condition) {
	switch {
	case Same(stored, l.condition):
		l.over = nil
		l.condition.Message = stored.Message // The cache holds that string anyway.
	case stored.Type == "":
		l.over = &nothing
	case l.over == nil || *l.over != stored:
		l.over = new(stored)
	}
}

// isUndone reports whether stored is none of this process's doing.
func (l *decision) isUndone(stored metav1.Condition) bool {
	isAsLeft := l.over != nil && Same(stored, *l.over) || l.isKept && stored.Type == ""
	isOwn := func(sent metav1.Condition) bool { return Same(stored, sent) }
	if isAsLeft || isOwn(l.condition) || slices.ContainsFunc(l.unanswered, isOwn) {
		return false
	}
	have, want := decide.Parse(stored, 0), decide.Parse(l.condition, 0)
	return !have.Precedes(&want)
}

// undo takes in that somebody else has put stored in the decision's place.
func (l *decision) undo(stored metav1.Condition, generation int64) {
	ours, theirs := decide.Parse(l.condition, generation), decide.Parse(stored, generation)
	l.isSaved = false
	switch first := l.overwrite; {
	case l.isWait && (ours.Precedes(&theirs) || ours.IsSameAttempt(&theirs)): // Another leader has made an attempt.
		l.condition = stored
	case l.isWait && !l.isOverwrittenAgain() && theirs.HasOtherStart(&ours):
		// Another leader began the wait first, or a person has moved its clock. Nothing was erased.
		l.condition, l.note = stored, Note{}
	case first != nil && first.written.Type != "":
		l.overwrite = &overwrite{written: first.written, key: first.key, isRepeated: true}
		if erased := decide.Parse(first.erased, generation); l.isWait && ours.GoBackTo(erased) != ours {
			l.condition = first.erased
		}
	default:
		l.overwrite = &overwrite{erased: l.condition}
		if l.isWait && (stored.Type == "" || theirs.Supersedes(&ours)) {
			l.condition, l.note, l.isKept = stored, Note{}, false
		}
	}
	if l.isWait && (theirs.Reason == decide.Met || theirs.Reason == decide.Failed) {
		l.makeDue(generation)
	}
}

// forgiveOverwrite comes before the decision becomes next, under the key. An overwrite is forgotten with a new key. A
// first one also is when the wait that it restarted has ended unmet, so that a person can try once more.
func (l *decision) forgiveOverwrite(next *decide.State, key string) {
	if l.overwrite == nil {
		return
	}
	last, o := decide.State{Reason: l.condition.Reason}, *l.overwrite
	hasEnded := last.InProgress() && (next.Reason == decide.TimedOut || next.Reason == decide.Failed)
	o.key = cmp.Or(o.key, key)
	l.overwrite = &o
	if o.key != key || hasEnded && !o.isRepeated {
		l.overwrite = nil
	}
}

// makeDue has the wait checked before it is written again. An end that somebody else has stored
// may be another leader's, and newer than our last check.
func (l *decision) makeDue(generation int64) {
	state := decide.Parse(l.condition, generation)
	state.Next = time.Time{}
	l.condition.Message = state.Condition(l.condition.Type).Message
}

// importanceOver says how much it matters that the decision replaces stored.
func (l *decision) importanceOver(stored metav1.Condition, generation int64, ignoreAttempts bool) Importance {
	least := Unneeded
	if l.isOverwrittenAgain() {
		// To put it back at once would start the next round. Only news is worth one.
		stored, least, ignoreAttempts = l.overwrite.written, Wording, true
	}
	change := decide.Compare(decide.Parse(stored, generation), decide.Parse(l.condition, generation), ignoreAttempts)
	return max(least, importances[change])
}

func (l *decision) isOverwrittenAgain() bool { return l.overwrite != nil && l.overwrite.isRepeated }

func (m *memory) decisionOn(k key) (decision, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.decisions.get(k)
}

func (m *memory) keep(k key, l *decision) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.decisions.reserveOne(k)
	*m.decisions.at(k) = *l
}

func (m *memory) forget(k key) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.decisions.delete(k)
}

// Settled returns the named wait's condition if that is a plain Met of obj's generation and the key, which
// this process has decided, reported and seen stored, and obj still has.
func (s *Store) Settled(r *owner.Registration, obj client.Object, name, keyHash string) (metav1.Condition, bool) {
	l, _ := s.memoryOf(r).decisionOn(key{name: name})
	c := l.condition
	isMet := l.isWait && c.Reason == decide.Met && c.ObservedGeneration == obj.GetGeneration() &&
		!strings.HasSuffix(c.Message, "]")
	isAtRest := l.overwrite == nil && l.note == Note{MetKey: keyHash} && !l.isKept
	if !isMet || !isAtRest || l.over != nil {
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

// UnmetWaits leaves out the waits that the owner's given generation has not come to.
func (s *Store) UnmetWaits(r *owner.Registration, generation int64, visit func(Unmet)) {
	m := s.memoryOf(r)
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := range m.decisions.rows {
		l := &m.decisions.rows[i].value
		if !l.note.UnmetSince.IsZero() && l.condition.ObservedGeneration == generation {
			state := decide.State{Reason: l.condition.Reason}
			visit(Unmet{l.condition.Type, l.note.UnmetSince, state.InProgress(), l.note.OnSchedule})
		}
	}
}
