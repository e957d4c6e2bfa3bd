package status

import (
	"cmp"
	"context"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/kube"
	"github.com/kubewait/kubewait/internal/owner"
)

// Draft is an owner's waits and conditions during one pass. It is safe for concurrent use. Unless the destination
// is ToCaller, only CopyToOwner changes the caller's owner.
type Draft struct {
	store  *Store
	memory *memory
	owner  client.Object
	// generation is the one that waits follow. See [Generation].
	generation, ownerGeneration int64

	// mu guards the rest. It is held during requests.
	mu    sync.Mutex
	scope string
	// conditions and waits are the stored ones, from the status and from the annotation.
	conditions, waits table[string, metav1.Condition]
	// nameUses has the waits and conditions that this pass has touched, in order.
	nameUses table[key, nameUse]
	// dropsConditions is set if there is nowhere to write conditions.
	dropsConditions bool
	// hasReadPersisted is set once the stored ones have been compared with the persisted owner.
	hasReadPersisted bool
	// hasUncountedGeneration is set while the annotation does not count a generation that PatchOwner has made.
	hasUncountedGeneration bool
	// isOwnerDeleted is set once PatchOwner has taken the last finalizer off an owner that is being deleted.
	isOwnerDeleted bool
	// reply is the owner as this pass last wrote or recovered it.
	reply client.Object
	// version is that of this pass's last write.
	version string
}

// nameUse is what a pass has done with a name. The decision itself is in memory.
type nameUse struct {
	isReserved, isDecided, isRemoved, isOutdated bool
	// ignoreAttempts is set if a new attempt alone is no reason to write.
	ignoreAttempts bool
	hasVerdict     bool
	verdict        condition.Verdict
}

// Open starts an empty Draft over obj, or says why obj does not fit the store.
func (s *Store) Open(d *Draft, r *owner.Registration, obj client.Object) error {
	d.store, d.memory, d.owner = s, s.memoryOf(r), obj
	d.generation, d.ownerGeneration = obj.GetGeneration(), obj.GetGeneration()
	switch s.Destination {
	case Nowhere:
		d.dropsConditions = true
	case ToAnnotation:
		_, err := Conditions(obj)
		d.dropsConditions = err != nil || !hasConditions(obj) || s.schemaOf(obj).hasNoStatus
		d.generation = Generation(obj)
	default:
		if err := validateConditionsField(obj); err != nil {
			return err
		}
	}
	return d.readFromLocked(obj)
}

// readFromLocked takes obj's waits and conditions for the stored ones. It copies them, since the caller may edit
// its owner during the pass.
func (d *Draft) readFromLocked(obj client.Object) error {
	if d.store.Destination == ToAnnotation {
		fill(&d.waits, annotationOf(obj).Waits)
	}
	if d.dropsConditions {
		return nil
	}
	conditions, err := Conditions(obj)
	fill(&d.conditions, conditions)
	return err
}

func fill(t *table[string, metav1.Condition], conditions []metav1.Condition) {
	t.rows, t.index = make([]row[string, metav1.Condition], 0, len(conditions)), nil
	for i := range slices.Backward(conditions) { // The first of a type counts.
		*t.at(conditions[i].Type) = conditions[i]
	}
}

// Generation is the owner's generation as waits follow it.
func (d *Draft) Generation() int64 { return d.generation }

// SetScope gives the pass decisions of its own, apart from those of passes with another scope.
func (d *Draft) SetScope(scope string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.scope = scope
}

func (d *Draft) waitKeyLocked(name string) key {
	return key{name, d.scope, d.store.Destination == ToAnnotation}
}

func (d *Draft) conditionKeyLocked(name string) key { return key{name, d.scope, false} }

// storedLocked returns the wait or condition as the store has it, or the zero Condition.
func (d *Draft) storedLocked(k key) metav1.Condition {
	from := &d.conditions
	if k.inAnnotation {
		from = &d.waits
	}
	stored, _ := from.get(k.name)
	return stored
}

// lastDecisionLocked returns the decision on k, brought up to date with what is stored now. If this process
// has made none, it makes one of what is stored.
func (d *Draft) lastDecisionLocked(ctx context.Context, k key) decision {
	dec, isKnown := d.memory.decision(k)
	if use := d.nameUses.find(k); use != nil && (use.isDecided || use.isRemoved) {
		return dec
	}
	if isExpected := !isKnown || dec.storedInstead != &noCondition; isExpected && d.storedLocked(k).Type == "" {
		d.readPersistedOnceLocked(ctx, isKnown)
	}
	stored := d.storedLocked(k)
	isForeignChange := isKnown && dec.isForeignChange(stored)
	switch {
	case !isKnown, isForeignChange && dec.note.MayBeForeign:
		return d.decisionFromStoredLocked(k)
	case isForeignChange:
		dec.noteForeignChange(stored, d.generation)
	case dec.storedInstead == nil:
		return dec
	}
	dec.noteStored(stored)
	d.memory.setDecision(k, &dec)
	return dec
}

// decisionFromStoredLocked returns a decision that says what is stored. A wait that is not in the annotation goes
// on from its condition.
func (d *Draft) decisionFromStoredLocked(k key) decision {
	stored := d.storedLocked(k)
	dec := decision{condition: stored, isWait: true, note: Note{MayBeForeign: true}}
	if old, found := d.conditions.get(k.name); k.inAnnotation && found && wasWrittenByAWait(old, stored) {
		dec.isInStatus = true
		if stored.Type == "" {
			dec.condition = old
		}
	}
	return dec
}

// readPersistedOnceLocked looks in the persisted owner for a condition that the caller's lacks. A caller that
// builds its status anew before it waits would otherwise restart the wait each time.
func (d *Draft) readPersistedOnceLocked(ctx context.Context, wasStored bool) {
	if !d.store.Destination.IsWrittenByUs() || d.hasReadPersisted || d.reply != nil {
		return
	}
	m := d.memory
	m.mu.Lock()
	callerKeepsConditions := m.callerKeepsConditions
	m.mu.Unlock()
	if callerKeepsConditions && !wasStored {
		return
	}
	d.hasReadPersisted = true
	base, err := d.persistedLocked(ctx)
	if err != nil {
		return // The write will meet the same error.
	}
	persisted, _ := Conditions(base)
	callers, _ := Conditions(d.owner)
	callerKeepsConditions = slices.EqualFunc(persisted, callers, Same) &&
		base.GetAnnotations()[Annotation] == d.owner.GetAnnotations()[Annotation]
	if !callerKeepsConditions && d.readFromLocked(base) == nil {
		d.reply = base
	}
	m.mu.Lock()
	m.callerKeepsConditions = callerKeepsConditions
	m.mu.Unlock()
}

// Prior is where a wait stands.
type Prior struct {
	decide.State
	Note Note
	// IsMemoryOnly is set if the state is in memory alone, on purpose.
	IsMemoryOnly bool
	// IsOutdated is set if being met counts for nothing, unless it was with Once.
	IsOutdated bool
	// IsStoredAsMet is set if the owner has the wait as met for this generation, and State does not.
	IsStoredAsMet bool
}

// Wait returns the state that the named wait goes on from.
func (d *Draft) Wait(ctx context.Context, name string) Prior {
	d.mu.Lock()
	defer d.mu.Unlock()
	k := d.waitKeyLocked(name)
	dec := d.lastDecisionLocked(ctx, k)
	if !dec.isWait { // A Set or Remove before the wait does not start it afresh in every pass.
		dec = d.decisionFromStoredLocked(k)
	}
	use, _ := d.nameUses.get(k)
	prior := Prior{
		State: decide.Parse(dec.condition, d.generation), Note: dec.note,
		IsMemoryOnly: dec.isMemoryOnly, IsOutdated: use.isOutdated,
	}
	if dec.storedInstead != nil && dec.storedInstead.Reason == decide.Met && prior.Reason != decide.Met {
		prior.IsStoredAsMet = decide.Parse(*dec.storedInstead, d.generation).Generation == d.generation
	}
	return prior
}

// Condition returns the named wait or condition as Save would leave it, or the zero Condition.
func (d *Draft) Condition(ctx context.Context, name string) metav1.Condition {
	d.mu.Lock()
	defer d.mu.Unlock()
	k := d.waitKeyLocked(name)
	if _, isKnown := d.memory.decision(k); k.inAnnotation && !isKnown && d.storedLocked(k).Type == "" {
		k = d.conditionKeyLocked(name)
	}
	dec := d.lastDecisionLocked(ctx, k)
	return d.currentConditionLocked(k, &dec)
}

// Stored returns the named wait or condition as the owner has it, whatever has been decided since. With the
// destination Nowhere, memory stands for the owner.
func (d *Draft) Stored(ctx context.Context, name string) metav1.Condition {
	d.mu.Lock()
	defer d.mu.Unlock()
	k := d.waitKeyLocked(name)
	if dec := d.lastDecisionLocked(ctx, k); d.store.Destination == Nowhere {
		return dec.condition
	}
	return cmp.Or(d.storedLocked(k), d.storedLocked(d.conditionKeyLocked(name)))
}

// currentConditionLocked returns the condition to go on from. For a wait that is the decision. For the caller's own
// condition it is the stored one, since that holds no state and other passes may set it too.
func (d *Draft) currentConditionLocked(k key, dec *decision) metav1.Condition {
	if dec.isWait || dec.isSaved || d.dropsConditions {
		return dec.condition
	}
	if use := d.nameUses.find(k); use != nil && (use.isDecided || use.isRemoved) {
		return dec.condition
	}
	return d.storedLocked(k)
}

// Undecided lists the waits and conditions, stored or in memory, that the pass has not come to.
func (d *Draft) Undecided() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	names := append(d.conditions.keys(), d.waits.keys()...)
	d.memory.mu.Lock()
	for _, k := range d.memory.decisions.keys() {
		names = append(names, k.name)
	}
	d.memory.mu.Unlock()
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		use, _ := d.nameUses.get(d.waitKeyLocked(name))
		return use.isDecided || use.isRemoved
	})
}

// Peek returns the wait that obj stores under the first of the names that it has, and the
// generation that waits follow. It uses no memory.
func (s *Store) Peek(obj client.Object, names ...string) (decide.State, int64) {
	d := Draft{store: s, generation: obj.GetGeneration(), dropsConditions: s.Destination == Nowhere}
	if s.Destination == ToAnnotation {
		d.generation = Generation(obj)
	}
	_ = d.readFromLocked(obj) // An owner that does not fit stores nothing.
	for _, name := range names {
		if dec := d.decisionFromStoredLocked(d.waitKeyLocked(name)); dec.condition.Type != "" {
			return decide.Parse(dec.condition, d.generation), d.generation
		}
	}
	return decide.State{}, d.generation
}

// Version is the newest resourceVersion of the owner that the pass knows.
func (d *Draft) Version() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.newestVersionLocked()
}

func (d *Draft) newestVersionLocked() string {
	version := d.owner.GetResourceVersion()
	if d.version != "" && !kube.Older(d.version, version) {
		return d.version
	}
	return version
}
