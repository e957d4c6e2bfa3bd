package pass

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/installed"
	"github.com/kubewait/kubewait/dependent/internal/marks"
	"github.com/kubewait/kubewait/dependent/internal/policy"
	"github.com/kubewait/kubewait/dependent/internal/record"
	"github.com/kubewait/kubewait/dependent/internal/write"
	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/engine"
)

// A pass is what the stages of one reconcile of one owner start from. No stage but begin changes its fields,
// except for status.
type pass struct {
	passOrPlan
	workflow *Workflow
	// owner is the caller's.
	owner      client.Object
	status     authorStatus
	isTeardown bool
	// isOwnerMarked is set if the owner is the object of another workflow.
	isOwnerMarked bool
	memory        *ownerMemory
	record        *record.Client

	shared apply.Shared
	// access has one for each of the workflow's views.
	access []apply.Access
	// objects has one for each step. That of a step with no objects is zero.
	objects []apply.Step

	// prior has the condition of each step at the start of the pass, and priorSummary the workflow's own.
	prior        []decide.State
	priorSummary decide.State
	// replacements are those that earlier passes have begun.
	replacements          record.Replacements
	areReplacementsStored bool
}

// passOrPlan has the parts of a pass for which a plan has others.
type passOrPlan struct {
	// waits gathers the conditions for the one status write. A plan has none, and runs no wait.
	waits      *engine.Pass
	conditions record.Conditions
	// patcher writes to the owner. A plan has none.
	patcher record.Patcher
	backend apply.Backend
	// judge takes the place of each step's own, unless it is nil.
	judge        apply.Judge
	applyObjects func(context.Context, *apply.Step, *apply.Desired, policy.Facts, policy.BeforeChange) apply.Result
	findKind     func(ctx context.Context, gvk schema.GroupVersionKind, confirmAbsence bool) (installed.Presence, error)
}

// begin is the first stage. It reads what the owner stores, and saves what must be stored before any step
// runs. Its error is about the owner, and leaves only the report to make.
func begin(
	ctx context.Context, w *Workflow, waits *engine.Pass, owner client.Object, memory *ownerMemory,
) (*pass, error) {
	for _, step := range w.steps {
		for _, former := range step.Node.FormerNames {
			waits.Rename(former, step.Name)
		}
	}
	if w.getOnReport() != nil {
		waits.ExpectStatusFields()
	}
	p := newPass(w, owner, memory, passOrPlan{
		waits: waits, conditions: waits, patcher: waits, applyObjects: policy.Apply, findKind: w.installed.Follow,
		backend: apply.Backend{NewWriter: write.NewCluster, Watcher: waits.Reader()},
	})
	if len(p.replacements) > 0 {
		stored := record.DecodeReplacements(&w.recordConfig, waits.Stored(record.ReplacingCondition(&w.recordConfig)).Text)
		p.areReplacementsStored = reflect.DeepEqual(stored, p.replacements)
	}
	err := prepareOwner(ctx, p)
	p.record.CopySavedToOwner()
	p.status.shown = withoutStoredState(&w.recordConfig, owner)
	return p, err
}

// prepareOwner gives a living owner its finalizer and record. For one that is being deleted it stores
// the cascade, even during a pause, and has the API server confirm it.
func prepareOwner(ctx context.Context, p *pass) error {
	switch {
	case p.isTeardown:
		awaitDeletionEvent(ctx, p)
		if err := p.record.SaveCascade(ctx); err != nil || p.waits.Paused() {
			return err
		}
		return p.record.Confirm(ctx)
	case p.waits.Paused():
		return nil
	}
	if err := checkRestore(ctx, p); err != nil {
		return err
	}
	return p.record.SaveIfPossible(ctx, p.workflow.needsFinalizer)
}

// newPass makes no request.
func newPass(w *Workflow, owner client.Object, memory *ownerMemory, b passOrPlan) *pass {
	config := &w.recordConfig
	p := &pass{
		passOrPlan: b, workflow: w, owner: owner, isTeardown: owner.GetDeletionTimestamp() != nil, memory: memory,
		record:        record.NewClient(config, w.services.Kube, b.patcher, owner, memory.owner, &memory.recordMemory),
		isOwnerMarked: len(marks.Among(owner.GetAnnotations())) > 0,
		replacements:  record.DecodeReplacements(config, b.conditions.State(record.ReplacingCondition(config)).Text),
		objects:       make([]apply.Step, len(w.steps)),
		prior:         make([]decide.State, len(w.steps)),
	}
	if !w.config.NoSummary { // A condition of that name is then the author's own.
		p.priorSummary = b.conditions.State(w.config.Condition)
	}
	ofEarlierFormat := memory.recordMemory.Load(config, owner, memory.owner, b.conditions)
	if p.replacements == nil {
		p.replacements = ofEarlierFormat
	}
	p.shared = apply.Shared{
		Backend: b.backend, Names: w.names, Kube: w.services.Kube, Clock: w.services.Clock, Inventory: &w.inventory,
		Semaphore: make(write.Semaphore, w.config.Concurrency), Graph: w.graph, Memories: memory.objects,
		Owner: memory.owner, Generation: owner.GetGeneration(), Confirmer: p.record,
		EarlierOwners: p.record.Get().Restore.EarlierOwners(memory.owner), SecretDigests: p.record.Get().Secrets,
		MayBeStale: b.waits != nil && !p.isTeardown,
	}
	for _, view := range w.views {
		p.access = append(p.access, p.shared.Open(view.kind, view.isWatched))
	}
	for i, step := range w.steps {
		p.prior[i] = b.conditions.State(step.Name)
		if step.HasObjects() {
			p.objects[i] = apply.Step{
				Settings: &step.Settings, Shared: &p.shared, Access: p.access[step.view],
				Judge: cmp.Or(b.judge, step.judge), Memory: &memory.objects[i],
				Retain: step.Cleanup == Retain || memory.steps[i].isRetained,
			}
		}
	}
	return p
}

// withoutStoredState hides what kubewait keeps in an owner's annotations, from authors who
// copy them: as a part of a desired state, that would change itself without end. It also hides the marks of a
// workflow that has the owner as its object, which change with each apply.
func withoutStoredState(w *record.Workflow, owner client.Object) client.Object {
	annotations := maps.Clone(owner.GetAnnotations())
	ofOtherWorkflows := marks.Among(annotations)
	maps.DeleteFunc(annotations, func(key, value string) bool {
		return slices.Contains(ofOtherWorkflows, key) || engine.IsStateAnnotation(key) || record.IsAnnotation(w, key, value)
	})
	switch len(annotations) {
	case len(owner.GetAnnotations()):
		return owner
	case 0:
		annotations = nil
	}
	shown := owner.DeepCopyObject().(client.Object)
	shown.SetAnnotations(annotations)
	return shown
}
