package status

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/decide"
)

// Extras says what a write carries besides the pass's decisions.
type Extras struct {
	// Observe sets status.observedGeneration, if the owner has that field.
	Observe bool
	// CallerFields saves the other status fields of the caller's owner.
	CallerFields bool
	// AwaitsCallerFields leaves out the waits that are done for good, since a later write has fields that go with them.
	AwaitsCallerFields bool
	// Summary has the conditions that must get out even if others are refused, the main one first.
	Summary []string
}

func (e Extras) leavesOut(dec *decision) bool {
	return e.AwaitsCallerFields && dec.isWait && decide.Parse(dec.condition, 0).Once
}

// Saved is what there is to tell once a pass's decisions are saved.
type Saved struct {
	Transitions []Transitioned
	// Overwritten names the decisions that are not put back at once, as somebody keeps undoing them.
	Overwritten []string
}

// Transitioned is a wait that may have begun or ended.
type Transitioned struct {
	*Transition
	Name  string
	After decide.State
}

// pendingWrite is where the store differs from a pass's decisions, and how much that matters.
type pendingWrite struct {
	waits       []Change
	status      statusWrite
	importance  Importance
	overwritten []string
}

// Save brings the store up to date with the pass's decisions, unless the write can wait or the owner has gone.
func (d *Draft) Save(ctx context.Context, extras Extras) (Saved, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.isOwnerDeleted && d.store.Destination.IsWrittenByUs() {
		return Saved{}, nil
	}
	wasSummarized := d.isSummarizedLocked(extras.Summary)
	pending, err := d.pendingWriteLocked(ctx, extras)
	if err != nil {
		return Saved{}, err
	}
	if pending.importance != Unneeded && !d.memory.postpone(pending.importance) {
		if err := d.writeLocked(ctx, &pending, extras.Summary); err != nil {
			if !apierrors.IsConflict(err) {
				d.noteFailedWriteLocked()
			}
			return Saved{}, err
		}
		d.memory.noteWrite(pending.importance)
		d.noteSavedLocked(extras)
	}
	return Saved{Transitions: d.takeTransitionsLocked(wasSummarized), Overwritten: pending.overwritten}, nil
}

func (d *Draft) pendingWriteLocked(ctx context.Context, extras Extras) (pending pendingWrite, err error) {
	if d.store.Destination == Nowhere {
		return pending, nil
	}
	for i := range d.nameUses.rows {
		k := d.nameUses.rows[i].key
		if dec, _ := d.memory.decision(k); (k.inAnnotation || !d.dropsConditions) && !extras.leavesOut(&dec) {
			d.addChangeLocked(&pending, k, &d.nameUses.rows[i].value, &dec)
		}
	}
	if d.hasUncountedGeneration {
		pending.importance = Substantial
	}
	if extras.Observe && !d.dropsConditions {
		d.addObservedGenerationLocked(&pending)
	}
	if extras.CallerFields && d.store.Destination.IsWrittenByUs() {
		if pending.status.fields, err = d.callerFieldsLocked(ctx); len(pending.status.fields) > 0 {
			pending.importance = max(pending.importance, callerFields)
		}
	}
	return pending, err
}

// addChangeLocked adds the change for one name to the write, if the store differs from the decision.
func (d *Draft) addChangeLocked(pending *pendingWrite, k key, use *nameUse, dec *decision) {
	stored := d.storedLocked(k)
	if k.inAnnotation {
		dec.condition = annotated(dec.condition)
	}
	change, importance := Change{Condition: dec.condition}, Substantial
	switch {
	case use.isRemoved, use.isDecided && dec.isMemoryOnly:
		if stored.Type == "" {
			return
		}
		change = Change{Condition: metav1.Condition{Type: k.name}, Remove: true}
	case !use.isDecided, dec.isSaved, Same(stored, dec.condition), d.differsOnlyInPrunedText(stored, dec):
		return
	default:
		importance = dec.importanceOver(stored, d.generation, use.ignoreAttempts)
		if dec.isOverwrittenAgain() && importance == Wording {
			pending.overwritten = append(pending.overwritten, k.name)
		}
	}
	pending.importance = max(pending.importance, importance)
	if k.inAnnotation {
		pending.waits = append(pending.waits, change)
	} else {
		pending.status.changes = append(pending.status.changes, change)
	}
}

// hasUnknownShape reports whether the status may lack any field, with no Go type to say which.
func (d *Draft) hasUnknownShape() bool {
	return d.store.Destination == ToAnnotation && isUnstructured(d.owner)
}

// differsOnlyInPrunedText reports whether a stored condition has the decided status, and no room for words.
func (d *Draft) differsOnlyInPrunedText(stored metav1.Condition, dec *decision) bool {
	hasNoText := stored.Reason == "" && stored.Message == ""
	return d.hasUnknownShape() && !dec.isWait && hasNoText && stored.Status == dec.condition.Status
}

// addObservedGenerationLocked adds status.observedGeneration to the write, if it is out of date.
func (d *Draft) addObservedGenerationLocked(pending *pendingWrite) {
	current := d.reply
	if current == nil {
		current = d.owner
	}
	observed, has := Observed(current)
	d.memory.mu.Lock()
	defer d.memory.mu.Unlock()
	pending.status.observe = has && observed != d.ownerGeneration && !d.memory.prunesObserved
	switch {
	case !pending.status.observe:
	case observed == 0 && d.hasUnknownShape(): // It may have no such field, so that goes only along with others.
	case d.memory.observed == d.ownerGeneration: // Somebody has erased it, and may again.
		pending.importance = max(pending.importance, Wording)
	default:
		pending.importance = Substantial
	}
}

// writeLocked saves the caller's fields, then the annotation, then the conditions. In that order no wait is done
// without its fields, and a wait's old condition never goes before the wait has moved.
func (d *Draft) writeLocked(ctx context.Context, pending *pendingWrite, summary []string) error {
	if d.store.Destination == ToCaller {
		if err := d.edit(d.owner, pending.status.changes, pending.status.observe); err != nil {
			return err
		}
		return d.readFromLocked(d.owner)
	}
	if len(pending.waits) > 0 && len(pending.status.fields) > 0 {
		switch err := d.patchLocked(ctx, statusWrite{fields: pending.status.fields}); {
		case err == nil:
			pending.status.fields = nil
		// The second write tells what is wrong with these, and saves what it can.
		case !apierrors.IsInvalid(err) && !apierrors.IsNotFound(err):
			return d.explain(ctx, err)
		}
	}
	if len(pending.waits) > 0 || d.hasUncountedGeneration {
		if err := d.saveAnnotationLocked(ctx, pending.waits); err != nil {
			return err
		}
	}
	if len(pending.status.changes) == 0 && len(pending.status.fields) == 0 && !pending.status.observe {
		return nil
	}
	return d.saveStatusLocked(ctx, pending.status, summary)
}

// edit makes the changes on obj, in memory.
func (d *Draft) edit(obj client.Object, changes []Change, observe bool) error {
	if observe {
		SetObserved(obj, d.ownerGeneration)
	}
	if len(changes) == 0 {
		return nil
	}
	return Edit{Changes: changes, Now: d.store.Clock.Now(), ChangeTimes: d.store.schemaOf(d.owner).changeTimes}.Apply(obj)
}

// eachDecidedLocked lets change edit the pass's decisions in place. It must not use the memory.
func (d *Draft) eachDecidedLocked(change func(key, *decision)) {
	d.memory.mu.Lock()
	defer d.memory.mu.Unlock()
	for i := range d.nameUses.rows {
		k := d.nameUses.rows[i].key
		if dec := d.memory.decisions.find(k); dec != nil && d.nameUses.rows[i].value.isDecided {
			change(k, dec)
		}
	}
}

// noteStoredLocked keeps what a write has left in the store from being taken for somebody else's doing.
func (d *Draft) noteStoredLocked() {
	d.eachDecidedLocked(func(k key, dec *decision) { dec.noteStored(d.storedLocked(k)) })
}

// maxFailedWrites bounds a decision's memory during an outage.
const maxFailedWrites = 8

// noteFailedWriteLocked keeps a write whose reply was lost from being taken for somebody else's doing.
func (d *Draft) noteFailedWriteLocked() {
	d.eachDecidedLocked(func(k key, dec *decision) {
		sent := dec.condition
		if k.inAnnotation {
			sent = annotated(sent)
		}
		if !slices.ContainsFunc(dec.failedWrites, func(earlier metav1.Condition) bool { return Same(earlier, sent) }) {
			latest := dec.failedWrites[max(len(dec.failedWrites)+1-maxFailedWrites, 0):]
			dec.failedWrites = append(slices.Clip(latest), sent)
		}
	})
}

// noteSavedLocked marks the pass's decisions as saved, after a complete write.
func (d *Draft) noteSavedLocked(extras Extras) {
	d.eachDecidedLocked(func(_ key, dec *decision) {
		if extras.leavesOut(dec) {
			return
		}
		dec.isSaved, dec.isInStatus = d.store.Destination.IsWrittenByUs() && !dec.isMemoryOnly, false
		dec.failedWrites = nil
		if dec.overwrite != nil {
			o := *dec.overwrite
			o.written, dec.overwrite = dec.condition, &o
		}
	})
}

// isSummarizedLocked reports whether an earlier pass has stored the summary for this generation.
func (d *Draft) isSummarizedLocked(summary []string) bool {
	if len(summary) == 0 {
		return false
	}
	stored, found := d.conditions.get(summary[0])
	return found && (stored.ObservedGeneration == 0 || stored.ObservedGeneration == d.ownerGeneration)
}

// takeTransitionsLocked returns the transitions that are yet to be reported. It leaves out the first sight of a
// wait that is kept in memory, if the summary shows that an earlier process has reported it.
func (d *Draft) takeTransitionsLocked(wasSummarized bool) (taken []Transitioned) {
	d.eachDecidedLocked(func(k key, dec *decision) {
		t := dec.note.Unreported
		if t == nil {
			return
		}
		dec.note.Unreported = nil
		if isRepeat := dec.isMemoryOnly && t.Before.Reason == "" && wasSummarized; !isRepeat {
			taken = append(taken, Transitioned{t, k.name, decide.Parse(dec.condition, d.generation)})
		}
	})
	return taken
}

// Result is what a pass has come to for one name.
type Result struct {
	Condition metav1.Condition
	// Verdict is the subject's own, if HasVerdict.
	Verdict    condition.Verdict
	HasVerdict bool
}

// CopyToOwner puts the pass's version and what it has stored on the caller's owner, and nothing else. It returns
// the conditions as they were decided.
func (d *Draft) CopyToOwner(observe bool) ([]Result, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	results := make([]Result, 0, len(d.nameUses.rows))
	d.eachDecidedLocked(func(k key, dec *decision) {
		use := d.nameUses.find(k)
		results = append(results, Result{dec.condition, use.verdict, use.hasVerdict})
	})
	version := d.newestVersionLocked()
	if d.version != "" {
		d.owner.SetResourceVersion(version)
	}
	if d.reply == nil {
		return results, nil
	}
	// An update that sent the old entries back would undo the record of our write.
	if d.reply.GetResourceVersion() == version && len(d.owner.GetManagedFields()) > 0 {
		d.owner.SetManagedFields(d.reply.GetManagedFields())
	}
	if d.store.Destination == ToAnnotation {
		copyAnnotation(d.owner, d.reply)
	}
	var types []string
	for _, r := range d.nameUses.rows {
		if !r.key.inAnnotation && (r.value.isDecided || r.value.isRemoved) {
			types = append(types, r.key.name)
		}
	}
	return results, d.copySavedLocked(d.owner, types, observe)
}

func (d *Draft) copySavedLocked(to client.Object, types []string, observe bool) error {
	if d.dropsConditions {
		return nil
	}
	var changes []Change
	for _, conditionType := range types {
		stored, found := d.conditions.get(conditionType)
		stored.Type = conditionType
		changes = append(changes, Change{Condition: stored, Remove: !found})
	}
	observed, _ := Observed(d.reply)
	return d.edit(to, changes, observe && observed == d.ownerGeneration)
}

// PatchOwner lets patch change the owner's metadata, under an optimistic lock on the
// version that it is given. patch returns the reply, or nil if it wrote nothing.
func (d *Draft) PatchOwner(ctx context.Context, patch func(context.Context, string) (client.Object, error)) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	before := d.knownAtVersionLocked(ctx)
	reply, err := patch(ctx, d.newestVersionLocked())
	if err != nil {
		d.memory.writeFailed(d.newestVersionLocked(), err)
		return err
	}
	if reply == nil {
		return nil
	}
	d.version = reply.GetResourceVersion()
	d.isOwnerDeleted = reply.GetDeletionTimestamp() != nil && len(reply.GetFinalizers()) == 0
	d.hasUncountedGeneration = d.store.Destination == ToAnnotation && !d.isOwnerDeleted &&
		Generation(reply) != d.generation
	// The status and the waits are as they were, so the next write of them needs no read.
	var after client.Object
	if before != nil {
		after = before.DeepCopyObject().(client.Object)
		after.SetResourceVersion(d.version)
		after.SetGeneration(reply.GetGeneration())
	}
	d.memory.wrote(d.version, after)
	return nil
}
