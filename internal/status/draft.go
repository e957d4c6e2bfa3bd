package status

import (
	"context"
	"iter"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/owner"
	"github.com/kubewait/kubewait/internal/watch"
)

// Draft is an owner's status during one pass. It is not safe for concurrent use. With the
// target ToServer, only Publish changes the caller's owner.
type Draft struct {
	store  *Store
	memory *memory
	owner  client.Object

	stored map[string]*metav1.Condition
	// recovered is set once stored has been compared with the persisted owner.
	recovered bool
	// reply is the owner as this pass last wrote its status, or recovered it.
	reply client.Object
	// version is that of this pass's last write, of the status or not.
	version       string
	hasGeneration bool
}

// Write is what a pass wants saved.
type Write struct {
	// Changes has the conditions that differ from the stored ones.
	Changes    []Change
	Importance Importance
	// Observe sets status.observedGeneration too, if the owner has that field.
	Observe bool
	// CallerFields saves the other status fields of the caller's owner too.
	CallerFields bool
}

// Open starts a Draft over obj, or says why its conditions cannot be used.
func (s *Store) Open(r *owner.Record, obj client.Object) (Draft, error) {
	d := Draft{store: s, memory: s.memoryOf(r), owner: obj, hasGeneration: true}
	if s.Target == Nowhere {
		return d, nil
	}
	d.hasGeneration = entriesHaveGeneration(obj) && !s.schemaOf(obj).prunesEntryGeneration
	return d, d.readFrom(obj)
}

func (d *Draft) readFrom(obj client.Object) error {
	conditions, err := Conditions(obj)
	conditions = slices.Clone(conditions) // The caller may edit its owner during the pass.
	d.stored = make(map[string]*metav1.Condition, len(conditions))
	for i := range slices.Backward(conditions) { // The first of a type counts.
		d.stored[conditions[i].Type] = &conditions[i]
	}
	return err
}

// Stored returns the saved condition of the type, or the zero Condition.
func (d *Draft) Stored(conditionType string) metav1.Condition {
	if c := d.stored[conditionType]; c != nil {
		return *c
	}
	return metav1.Condition{}
}

// Types lists the saved conditions, in no order.
func (d *Draft) Types() iter.Seq[string] { return maps.Keys(d.stored) }

// HasGeneration reports whether a condition's observedGeneration can be saved.
func (d *Draft) HasGeneration() bool { return d.hasGeneration }

// HidesPruning reports whether neither the owner's Go type nor the reply to a write can show
// that its CRD drops a condition's observedGeneration.
func (d *Draft) HidesPruning() bool {
	_, isUnstructured := d.owner.(runtime.Unstructured)
	return isUnstructured && d.store.Target == ToCaller
}

// LearnGenerationIsPruned notes that the owner's CRD drops a condition's observedGeneration.
func (d *Draft) LearnGenerationIsPruned() {
	d.hasGeneration = false
	d.store.learn(d.owner, func(s *schema) { s.prunesEntryGeneration = true })
}

// Recover takes the conditions from the persisted owner if the caller's lacks the named
// one. A caller that builds its status anew in every reconcile would otherwise restart
// a wait each time.
func (d *Draft) Recover(ctx context.Context, conditionType string) {
	if d.store.Target != ToServer || d.recovered || d.reply != nil || d.Stored(conditionType).Type != "" {
		return
	}
	d.recovered = true
	base, err := d.persisted(ctx)
	if err != nil {
		return // The write will meet the same error.
	}
	conditions, _ := Conditions(base)
	own, _ := Conditions(d.owner)
	if !slices.EqualFunc(conditions, own, Same) && d.readFrom(base) == nil {
		d.reply = base
	}
}

// Save brings the store up to date, unless the write can wait. It reports whether it wrote.
func (d *Draft) Save(ctx context.Context, w Write) (bool, error) {
	if d.store.Target == Nowhere {
		return false, nil
	}
	if w.Observe = w.Observe && d.needsObserving(); w.Observe {
		w.Importance = Substantial
	}
	var fields map[string]any
	if w.CallerFields && d.store.Target == ToServer {
		var err error
		if fields, err = d.callerFields(ctx); err != nil {
			return false, err
		}
		if len(fields) > 0 {
			w.Importance = max(w.Importance, callerFields)
		}
	}
	if w.Importance == Unneeded || d.memory.postpone(w.Importance) {
		return false, nil
	}
	target := d.owner
	if d.store.Target == ToServer {
		if err := d.patch(ctx, w, fields); err != nil {
			return false, err
		}
		target = d.reply
	} else if err := d.edit(target, w.Changes, w.Observe); err != nil {
		return false, err
	}
	d.memory.noteWrite(w.Importance)
	return true, d.readFrom(target)
}

func (d *Draft) needsObserving() bool {
	current := d.reply
	if current == nil {
		current = d.owner
	}
	observed, has := Observed(current)
	d.memory.mu.Lock()
	defer d.memory.mu.Unlock()
	return has && observed != d.owner.GetGeneration() && !d.memory.prunesObserved
}

// edit makes the changes on obj, in memory.
func (d *Draft) edit(obj client.Object, changes []Change, observe bool) error {
	if observe {
		SetObserved(obj, d.owner.GetGeneration())
	}
	if len(changes) == 0 {
		return nil
	}
	return Edit{Changes: changes, Now: d.store.Clock.Now(), ChangeTimes: d.store.schemaOf(d.owner).changeTimes}.Apply(obj)
}

// Publish puts the pass's version and its conditions of the given types on the caller's
// owner, as they are stored, and nothing else.
func (d *Draft) Publish(types iter.Seq[string], observe bool) error {
	version := d.Version()
	if d.version != "" {
		d.owner.SetResourceVersion(version)
	}
	if d.reply == nil {
		return nil
	}
	// An update that sent the old entries back would undo the record of our write.
	if d.reply.GetResourceVersion() == version && len(d.owner.GetManagedFields()) > 0 {
		d.owner.SetManagedFields(d.reply.GetManagedFields())
	}
	return d.copySaved(d.owner, types, observe)
}

func (d *Draft) copySaved(to client.Object, types iter.Seq[string], observe bool) error {
	var changes []Change
	for conditionType := range types {
		change := Change{Condition: d.Stored(conditionType)}
		change.Remove, change.Type = change.Type == "", conditionType
		changes = append(changes, change)
	}
	observed, _ := Observed(d.reply)
	return d.edit(to, changes, observe && observed == d.owner.GetGeneration())
}

// Version is the newest resourceVersion of the owner that the pass knows.
func (d *Draft) Version() string {
	version := d.owner.GetResourceVersion()
	if d.version != "" && !watch.Older(d.version, version) {
		return d.version
	}
	return version
}

// PatchOwner lets patch change the owner's metadata, under an optimistic lock on the
// version that it is given. patch returns the reply, or nil if it wrote nothing.
func (d *Draft) PatchOwner(ctx context.Context, patch func(context.Context, string) (client.Object, error)) error {
	before := d.knownAtVersion(ctx)
	reply, err := patch(ctx, d.Version())
	if err != nil {
		d.memory.writeFailed(d.Version(), err)
		return err
	}
	if reply == nil {
		return nil
	}
	d.version = reply.GetResourceVersion()
	// The status is as it was, so the next write of it needs no read.
	var after client.Object
	if before != nil {
		after = before.DeepCopyObject().(client.Object)
		after.SetResourceVersion(d.version)
	}
	d.memory.wrote(d.version, after)
	return nil
}
