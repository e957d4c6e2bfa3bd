package dependent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/objects"
	"github.com/kubewait/kubewait/dependent/internal/removal"
	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/engine"
	"github.com/kubewait/kubewait/internal/kube"
)

// plan makes the decisions of a pass, with dry runs for writes and no waits. It has a memory of its own,
// so it starts from what is stored, as a new leader does.
func (w *workflow) plan(ctx context.Context, owner client.Object) ([]Change, error) {
	if value := reflect.ValueOf(owner); !value.IsValid() || value.IsNil() || owner.GetName() == "" {
		return nil, errors.New("the owner is nil or has no name: pass the object to plan for")
	}
	owner, err := w.asItWouldBeStored(ctx, owner)
	if err != nil {
		return nil, err
	}
	p := w.newPass()
	p.isPlan, p.teardown = true, owner.GetDeletionTimestamp() != nil
	if w.engine.IsPaused(owner) || p.teardown && !slices.ContainsFunc(owner.GetFinalizers(), w.answersForFinalizer) {
		return nil, nil
	}
	memory, err := w.newMemory(owner)
	if err != nil {
		return nil, err
	}
	p.begin(owner, memory, func(name string) decide.State {
		var formerly []string
		if n := w.graph.byName[name]; n != nil {
			formerly = n.formerly
		}
		return w.engine.Peek(owner, engine.Wait{Name: name}, formerly...)
	})
	p.showOwner()
	if p.teardown {
		for i := range p.runs {
			p.runs[i].standing = excluded
		}
	} else {
		// One step at a time, so that two which declare one object always settle it in the same way.
		walk(w.graph.nodes, rootsFirst, 1, func(n *node) { p.runOf(n).plan(ctx) })
	}
	var errs []error
	if p.teardown || !p.hasNothingToRemove() {
		errs = p.planRemoval(ctx)
	}
	for i := range p.runs {
		if r := &p.runs[i]; r.err != nil {
			errs = append(errs, fmt.Errorf("step %q: %w", r.step.name, r.err))
		}
	}
	return publicChanges(p.journal.sorted(w.graph)), errors.Join(errs...)
}

// asItWouldBeStored returns a copy of the owner, with the next generation if its spec has been edited.
func (w *workflow) asItWouldBeStored(ctx context.Context, owner client.Object) (client.Object, error) {
	owner, stored := owner.DeepCopyObject().(client.Object), kube.Blank(owner)
	var reader client.Reader = w.services.Kube
	if w.services.Owners.Lifetime() != nil {
		reader = w.waiter.Client()
	}
	if err := reader.Get(ctx, client.ObjectKeyFromObject(owner), stored); err != nil {
		return owner, client.IgnoreNotFound(err)
	}
	if owner.GetUID() != stored.GetUID() {
		return nil, fmt.Errorf("%s exists, and the owner is not that object: get it from the cluster, and edit that copy", client.ObjectKeyFromObject(owner))
	}
	isEdited, err := haveOtherSpecs(owner, stored)
	if isEdited && owner.GetGeneration() == stored.GetGeneration() {
		owner.SetGeneration(owner.GetGeneration() + 1)
	}
	return owner, err
}

func haveOtherSpecs(a, b client.Object) (bool, error) {
	specOf := func(obj client.Object) (map[string]any, error) {
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj.DeepCopyObject())
		for _, field := range []string{"apiVersion", "kind", "metadata", "status"} {
			delete(content, field)
		}
		return content, err
	}
	first, firstErr := specOf(a)
	second, secondErr := specOf(b)
	return !equality.Semantic.DeepEqual(first, second), cmp.Or(firstErr, secondErr)
}

// plan is apply for a plan.
func (r *stepRun) plan(ctx context.Context) {
	if r.followSwitchedOff() {
		return
	}
	ctx = r.context(ctx)
	err := guard(ctx, func() error {
		if slices.ContainsFunc(r.step.required, func(n *node) bool { return r.pass.runOf(n).state == StepBlocked }) {
			r.state = StepBlocked
			return errUnknownValue
		}
		if r.step.runsOnDelete() {
			return nil
		}
		if err := r.askSwitches(ctx); err != nil {
			r.state = StepBlocked // It is not even known whether it is included.
			return err
		}
		if r.memory.kindWasMissing && r.followsNewDefinition() {
			r.standing, r.state = included, StepBlocked
			return errUnknownValue
		}
		if r.isOff() {
			return nil
		}
		return cmp.Or(r.step.action.plan(ctx, r), r.missedValue())
	})
	if err == nil {
		r.isApplied = !r.isOff()
		return
	}
	r.report(ctx, Unknown, "")
	r.giveOnDemand(func(context.Context) (any, error) { return nil, errUnknownValue })
	if !errors.Is(err, errUnknownValue) && !errors.Is(r.missedValue(), errUnknownValue) {
		r.err = err
	}
}

// followsNewDefinition reports whether an earlier step would create a CRD, which may be that of this step's kind.
func (r *stepRun) followsNewDefinition() bool {
	graph := r.pass.workflow.graph
	return slices.ContainsFunc(r.pass.journal.sorted(graph), func(c objects.Change) bool {
		return c.Action == objects.Create && c.Kind.Kind == "CustomResourceDefinition" && r.step.follows(graph.byName[c.Step])
	})
}

// planRemoval reports what would be deleted. It returns the errors that are not a declared step's.
func (p *pass) planRemoval(ctx context.Context) (errs []error) {
	m := p.beginRemoving(ctx)
	if m.unknownCascade != nil {
		return []error{m.unknownCascade}
	}
	for _, n := range p.workflow.graph.nodes {
		if r := p.runOf(n); p.teardown && n.runsOnDelete() {
			if r.err = guard(ctx, func() error { return n.action.plan(r.context(ctx), r) }); r.err != nil {
				r.report(ctx, Unknown, "")
			}
		}
	}
	for _, h := range m.all {
		if h.set == nil {
			if h.hasWork() && h.external.Fate == removal.Delete && p.owner.has(h.recorded) {
				h.run.report(ctx, Delete, h.external.Reason)
			}
			continue
		}
		for _, l := range h.stored {
			if l.Fate == removal.Undecided {
				p.owner.Report(ctx, objects.Change{Step: h.Name, Action: objects.Action(Unknown), Kind: h.set.Kind.GVK, Key: client.ObjectKeyFromObject(l.Object)})
			}
		}
		if _, err := h.carryOut(ctx); err != nil && (h.run == nil || h.run.err == nil) {
			errs = append(errs, fmt.Errorf("step %q: %w", h.Name, err))
		}
	}
	return errs
}
