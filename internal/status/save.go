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

func (e Extras) leavesOut(l *decision) bool {
	return e.AwaitsCallerFields && l.isWait && decide.Parse(l.condition, 0).Once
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

// plan is where the store differs from a pass's decisions, and how much that matters.
type plan struct {
	waits       []Change
	status      statusWrite
	importance  Importance
	overwritten []string
}

// Save brings the store up to date with the pass's decisions, unless the write can wait or the owner has gone.
func (d *Draft) Save(ctx context.Context, extras Extras) (Saved, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.isLetGo && d.store.Target.IsWrittenByUs() {
		return Saved{}, nil
	}
	wasSummarized := d.isSummarized(extras.Summary)
	p, err := d.plan(ctx, extras)
	if err != nil {
		return Saved{}, err
	}
	if p.importance != Unneeded && !d.memory.postpone(p.importance) {
		if err := d.write(ctx, &p, extras.Summary); err != nil {
			if !apierrors.IsConflict(err) {
				d.noteUnanswered()
			}
			return Saved{}, err
		}
		d.memory.noteWrite(p.importance)
		d.noteSaved(extras)
	}
	return Saved{Transitions: d.takeTransitions(wasSummarized), Overwritten: p.overwritten}, nil
}

func (d *Draft) plan(ctx context.Context, extras Extras) (p plan, err error) {
	if d.store.Target == Nowhere {
		return p, nil
	}
	for i := range d.mentions.rows {
		k := d.mentions.rows[i].key
		if l, _ := d.memory.decisionOn(k); (k.inAnnotation || !d.dropsConditions) && !extras.leavesOut(&l) {
			d.planChange(&p, k, &d.mentions.rows[i].value)
		}
	}
	if d.hasOwnGeneration {
		p.importance = Substantial
	}
	if extras.Observe && !d.dropsConditions {
		d.planObserving(&p)
	}
	if extras.CallerFields && d.store.Target.IsWrittenByUs() {
		if p.status.fields, err = d.callerFields(ctx); len(p.status.fields) > 0 {
			p.importance = max(p.importance, callerFields)
		}
	}
	return p, err
}

func (d *Draft) planChange(p *plan, k key, m *mention) {
	l, _ := d.memory.decisionOn(k)
	stored := d.stored(k)
	if k.inAnnotation {
		l.condition = annotated(l.condition)
	}
	change, importance := Change{Condition: l.condition}, Substantial
	switch {
	case m.isRemoved, m.isDecided && l.isKept:
		if stored.Type == "" {
			return
		}
		change = Change{Condition: metav1.Condition{Type: k.name}, Remove: true}
	case !m.isDecided, l.isSaved, Same(stored, l.condition), d.holdsAllItCan(stored, &l):
		return
	default:
		importance = l.importanceOver(stored, d.generation, m.ignoreAttempts)
		if l.isOverwrittenAgain() && importance == Wording {
			p.overwritten = append(p.overwritten, k.name)
		}
	}
	p.importance = max(p.importance, importance)
	if k.inAnnotation {
		p.waits = append(p.waits, change)
	} else {
		p.status.changes = append(p.status.changes, change)
	}
}

// hasUnknownShape reports whether the status may lack any field, with no Go type to say which.
func (d *Draft) hasUnknownShape() bool {
	return d.store.Target == ToAnnotation && isUnstructured(d.owner)
}

// holdsAllItCan reports whether a stored condition has the decided status, and no room for words.
func (d *Draft) holdsAllItCan(stored metav1.Condition, l *decision) bool {
	hasNoText := stored.Reason == "" && stored.Message == ""
	return d.hasUnknownShape() && !l.isWait && hasNoText && stored.Status == l.condition.Status
}

func (d *Draft) planObserving(p *plan) {
	current := d.reply
	if current == nil {
		current = d.owner
	}
	observed, has := Observed(current)
	d.memory.mu.Lock()
	defer d.memory.mu.Unlock()
	p.status.observe = has && observed != d.ownerGeneration && !d.memory.prunesObserved
	switch {
	case !p.status.observe:
	case observed == 0 && d.hasUnknownShape(): // It may have no such field, so that goes only along with others.
	case d.memory.observed == d.ownerGeneration: // Somebody has erased it, and may again.
		p.importance = max(p.importance, Wording)
	default:
		p.importance = Substantial
	}
}

// write saves the annotation before the conditions, so that a wait's old condition never goes before it has moved.
// The caller's fields come before both, so that no wait is done without them.
func (d *Draft) write(ctx context.Context, p *plan, summary []string) error {
	if d.store.Target == ToCaller {
		if err := d.edit(d.owner, p.status.changes, p.status.observe); err != nil {
			return err
		}
		return d.readFrom(d.owner)
	}
	if len(p.waits) > 0 && len(p.status.fields) > 0 {
		switch err := d.patch(ctx, statusWrite{fields: p.status.fields}); {
		case err == nil:
			p.status.fields = nil
		// The second write tells what is wrong with these, and saves what it can.
		case !apierrors.IsInvalid(err) && !apierrors.IsNotFound(err):
			return d.explain(ctx, err)
		}
	}
	if len(p.waits) > 0 || d.hasOwnGeneration {
		if err := d.saveAnnotation(ctx, p.waits); err != nil {
			return err
		}
	}
	if len(p.status.changes) == 0 && len(p.status.fields) == 0 && !p.status.observe {
		return nil
	}
	return d.saveStatus(ctx, p.status, summary)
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

// eachDecided lets change edit the pass's decisions in place. It must not use the memory.
func (d *Draft) eachDecided(change func(key, *decision)) {
	d.memory.mu.Lock()
	defer d.memory.mu.Unlock()
	for i := range d.mentions.rows {
		k := d.mentions.rows[i].key
		if l := d.memory.decisions.find(k); l != nil && d.mentions.rows[i].value.isDecided {
			change(k, l)
		}
	}
}

// noteStored keeps what a write has left in the store from being taken for somebody else's doing.
func (d *Draft) noteStored() {
	d.eachDecided(func(k key, l *decision) { l.place(d.stored(k)) })
}

// maxUnanswered bounds a decision's memory during an outage.
const maxUnanswered = 8

// noteUnanswered keeps a write whose reply was lost from being taken for somebody else's doing.
func (d *Draft) noteUnanswered() {
	d.eachDecided(func(k key, l *decision) {
		sent := l.condition
		if k.inAnnotation {
			sent = annotated(sent)
		}
		if !slices.ContainsFunc(l.unanswered, func(earlier metav1.Condition) bool { return Same(earlier, sent) }) {
			l.unanswered = slices.Concat(l.unanswered[max(len(l.unanswered)+1-maxUnanswered, 0):], []metav1.Condition{sent})
		}
	})
}

// noteSaved follows a complete write.
func (d *Draft) noteSaved(extras Extras) {
	d.eachDecided(func(_ key, l *decision) {
		if extras.leavesOut(l) {
			return
		}
		l.isSaved, l.isInStatus = d.store.Target.IsWrittenByUs() && !l.isKept, false
		l.unanswered = nil
		if l.overwrite != nil {
			o := *l.overwrite
			o.written, l.overwrite = l.condition, &o
		}
	})
}

// isSummarized reports whether an earlier pass has stored the summary for this generation.
func (d *Draft) isSummarized(summary []string) bool {
	if len(summary) == 0 {
		return false
	}
	stored, found := d.conditions.get(summary[0])
	return found && (stored.ObservedGeneration == 0 || stored.ObservedGeneration == d.ownerGeneration)
}

// takeTransitions leaves out the first sight of a wait that is kept in memory, if the summary
// shows that an earlier process has been here, and has reported it.
func (d *Draft) takeTransitions(wasSummarized bool) (taken []Transitioned) {
	d.eachDecided(func(k key, l *decision) {
		t := l.note.Unreported
		if t == nil {
			return
		}
		l.note.Unreported = nil
		if isRepeat := l.isKept && t.Before.Reason == "" && wasSummarized; !isRepeat {
			taken = append(taken, Transitioned{t, k.name, decide.Parse(l.condition, d.generation)})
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

// Publish puts the pass's version and what it has stored on the caller's owner, and nothing
// else. It returns the conditions as they were decided.
func (d *Draft) Publish(observe bool) ([]Result, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	results := make([]Result, 0, len(d.mentions.rows))
	d.eachDecided(func(k key, l *decision) {
		m := d.mentions.find(k)
		results = append(results, Result{l.condition, m.verdict, m.hasVerdict})
	})
	version := d.newestVersion()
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
	if d.store.Target == ToAnnotation {
		copyAnnotation(d.owner, d.reply)
	}
	var types []string
	for _, r := range d.mentions.rows {
		if !r.key.inAnnotation && (r.value.isDecided || r.value.isRemoved) {
			types = append(types, r.key.name)
		}
	}
	return results, d.copySaved(d.owner, types, observe)
}

func (d *Draft) copySaved(to client.Object, types []string, observe bool) error {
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
	before := d.knownAtVersion(ctx)
	reply, err := patch(ctx, d.newestVersion())
	if err != nil {
		d.memory.writeFailed(d.newestVersion(), err)
		return err
	}
	if reply == nil {
		return nil
	}
	d.version = reply.GetResourceVersion()
	d.isLetGo = reply.GetDeletionTimestamp() != nil && len(reply.GetFinalizers()) == 0
	d.hasOwnGeneration = d.store.Target == ToAnnotation && !d.isLetGo && Generation(reply) != d.generation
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
