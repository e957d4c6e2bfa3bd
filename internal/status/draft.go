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

// Draft is an owner's waits and conditions during one pass. It is safe for concurrent use.
// Unless the target is ToCaller, only Publish changes the caller's owner.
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
	// mentions has the names of this pass, in order.
	mentions table[key, mention]
	// dropsConditions is set if there is nowhere to write conditions.
	dropsConditions bool
	// recovered is set once the stored ones have been compared with the persisted owner.
	recovered bool
	// hasOwnGeneration is set while the annotation does not count a generation that PatchOwner has made.
	hasOwnGeneration bool
	// isLetGo is set once PatchOwner has taken the last finalizer off an owner that is being deleted.
	isLetGo bool
	// reply is the owner as this pass last wrote or recovered it.
	reply client.Object
	// version is that of this pass's last write.
	version string
}

// mention is what a pass has done with a name. The decision itself is in memory.
type mention struct {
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
	switch s.Target {
	case Nowhere:
		d.dropsConditions = true
	case ToAnnotation:
		_, err := Conditions(obj)
		d.dropsConditions = err != nil || !hasConditions(obj) || s.schemaOf(obj).hasNoStatus
		d.generation = Generation(obj)
	default:
		if err := misfit(obj); err != nil {
			return err
		}
	}
	return d.readFrom(obj)
}

// readFrom copies what obj stores, since the caller may edit its owner during the pass.
func (d *Draft) readFrom(obj client.Object) error {
	if d.store.Target == ToAnnotation {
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

func (d *Draft) waitKey(name string) key { return key{name, d.scope, d.store.Target == ToAnnotation} }

func (d *Draft) conditionKey(name string) key { return key{name, d.scope, false} }

// stored returns the zero Condition if there is none.
func (d *Draft) stored(k key) metav1.Condition {
	from := &d.conditions
	if k.inAnnotation {
		from = &d.waits
	}
	stored, _ := from.get(k.name)
	return stored
}

// last returns the decision on k, brought up to date with what is stored now. If this process
// has made none, it makes one of what is stored.
func (d *Draft) last(ctx context.Context, k key) decision {
	l, isKnown := d.memory.decisionOn(k)
	if m := d.mentions.find(k); m != nil && (m.isDecided || m.isRemoved) {
		return l
	}
	if isExpected := !isKnown || l.over != &nothing; isExpected && d.stored(k).Type == "" {
		d.recover(ctx, isKnown)
	}
	stored := d.stored(k)
	isUndone := isKnown && l.isUndone(stored)
	switch {
	case !isKnown, isUndone && l.note.IsBorrowed:
		return d.adopt(k)
	case isUndone:
		l.undo(stored, d.generation)
	case l.over == nil:
		return l
	}
	l.place(stored)
	d.memory.keep(k, &l)
	return l
}

// adopt returns a decision that says what is stored. A wait that is not in the annotation
// goes on from its condition.
func (d *Draft) adopt(k key) decision {
	stored := d.stored(k)
	l := decision{condition: stored, isWait: true, note: Note{IsBorrowed: true}}
	if old, found := d.conditions.get(k.name); k.inAnnotation && found && wasWrittenByAWait(old, stored) {
		l.isInStatus = true
		if stored.Type == "" {
			l.condition = old
		}
	}
	return l
}

// recover reads the persisted owner, since the caller's lacks something. A caller that builds
// its status anew before it waits would otherwise restart a wait each time.
func (d *Draft) recover(ctx context.Context, wasStored bool) {
	if !d.store.Target.IsWrittenByUs() || d.recovered || d.reply != nil {
		return
	}
	m := d.memory
	m.mu.Lock()
	keepsList := m.keepsList
	m.mu.Unlock()
	if keepsList && !wasStored {
		return
	}
	d.recovered = true
	base, err := d.persisted(ctx)
	if err != nil {
		return // The write will meet the same error.
	}
	persisted, _ := Conditions(base)
	callers, _ := Conditions(d.owner)
	keepsList = slices.EqualFunc(persisted, callers, Same) &&
		base.GetAnnotations()[Annotation] == d.owner.GetAnnotations()[Annotation]
	if !keepsList && d.readFrom(base) == nil {
		d.reply = base
	}
	m.mu.Lock()
	m.keepsList = keepsList
	m.mu.Unlock()
}

// Prior is where a wait stands.
type Prior struct {
	decide.State
	Note Note
	// IsKept is set if the state is in memory alone, on purpose.
	IsKept bool
	// IsOutdated is set if being met counts for nothing, unless it was with Once.
	IsOutdated bool
	// IsStoredAsMet is set if the owner has the wait as met for this generation, and State does not.
	IsStoredAsMet bool
}

// Wait returns the state that the named wait goes on from.
func (d *Draft) Wait(ctx context.Context, name string) Prior {
	d.mu.Lock()
	defer d.mu.Unlock()
	k := d.waitKey(name)
	l := d.last(ctx, k)
	if !l.isWait { // A Set or Remove before the wait does not start it afresh in every pass.
		l = d.adopt(k)
	}
	m, _ := d.mentions.get(k)
	prior := Prior{
		State: decide.Parse(l.condition, d.generation), Note: l.note, IsKept: l.isKept, IsOutdated: m.isOutdated,
	}
	if l.over != nil && l.over.Reason == decide.Met && prior.Reason != decide.Met {
		prior.IsStoredAsMet = decide.Parse(*l.over, d.generation).Generation == d.generation
	}
	return prior
}

// Condition returns the named wait or condition as Save would leave it, or the zero Condition.
func (d *Draft) Condition(ctx context.Context, name string) metav1.Condition {
	d.mu.Lock()
	defer d.mu.Unlock()
	k := d.waitKey(name)
	if _, isKnown := d.memory.decisionOn(k); k.inAnnotation && !isKnown && d.stored(k).Type == "" {
		k = d.conditionKey(name)
	}
	l := d.last(ctx, k)
	return d.current(k, &l)
}

// Stored returns the named wait or condition as the owner has it, whatever has been decided
// since. With the target Nowhere, memory stands for the owner.
func (d *Draft) Stored(ctx context.Context, name string) metav1.Condition {
	d.mu.Lock()
	defer d.mu.Unlock()
	k := d.waitKey(name)
	if l := d.last(ctx, k); d.store.Target == Nowhere {
		return l.condition
	}
	return cmp.Or(d.stored(k), d.stored(d.conditionKey(name)))
}

// current is the condition to go on from. One that is no wait's holds no state, and other
// passes may set it too, so there the store has the last word.
func (d *Draft) current(k key, l *decision) metav1.Condition {
	if l.isWait || l.isSaved || d.dropsConditions {
		return l.condition
	}
	if m := d.mentions.find(k); m != nil && (m.isDecided || m.isRemoved) {
		return l.condition
	}
	return d.stored(k)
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
		m, _ := d.mentions.get(d.waitKey(name))
		return m.isDecided || m.isRemoved
	})
}

// Peek returns the wait that obj stores under the first of the names that it has, and the
// generation that waits follow. It uses no memory.
func (s *Store) Peek(obj client.Object, names ...string) (decide.State, int64) {
	d := Draft{store: s, generation: obj.GetGeneration(), dropsConditions: s.Target == Nowhere}
	if s.Target == ToAnnotation {
		d.generation = Generation(obj)
	}
	_ = d.readFrom(obj) // An owner that does not fit stores nothing.
	for _, name := range names {
		if l := d.adopt(d.waitKey(name)); l.condition.Type != "" {
			return decide.Parse(l.condition, d.generation), d.generation
		}
	}
	return decide.State{}, d.generation
}

// Version is the newest resourceVersion of the owner that the pass knows.
func (d *Draft) Version() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.newestVersion()
}

func (d *Draft) newestVersion() string {
	version := d.owner.GetResourceVersion()
	if d.version != "" && !kube.Older(d.version, version) {
		return d.version
	}
	return version
}
