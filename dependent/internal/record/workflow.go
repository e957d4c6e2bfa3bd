package record

import (
	"slices"
	"time"

	"github.com/kubewait/kubewait/dependent/internal/graph"
)

// Workflow is what a record depends on of the workflow that this release declares. It never changes.
type Workflow struct {
	// Name, Finalizer and Condition are those of its Config.
	Name, Finalizer, Condition string
	// FormerFinalizers are those of the operator's earlier code.
	FormerFinalizers []string
	// FormerCodeEnd is a time after which that code has seen no new owner. It is zero if there was no such code.
	FormerCodeEnd time.Time
	// WritesStatus is set if every pass leaves a summary in the owner's status.
	WritesStatus bool
	Graph        *graph.Graph
	// Steps has one for each node of the graph.
	Steps []DeclaredStep
}

// DeclaredStep is a step that the workflow has.
type DeclaredStep struct {
	Step
	CanBeSwitchedOff, CanReplace, GivesNoReference bool
}

// annotation is the key under which the owner has the record.
func (w *Workflow) annotation() string { return w.Name + suffix }

// Find returns the declared step that a recorded one is now, or nil.
func (w *Workflow) Find(step Step) *DeclaredStep {
	n := w.Graph.Find(step.Name)
	if n == nil {
		return nil
	}
	declared := &w.Steps[n.Index]
	if declared.Kind == step.Kind || step.Kind == NoKind {
		return declared
	}
	before, hadObjects := step.ObjectKind()
	now, hasObjects := declared.ObjectKind()
	if hadObjects && hasObjects && before.GroupKind() == now.GroupKind() {
		return declared
	}
	return nil
}

// Undeclared returns the steps that the record has, and the workflow does not.
func (w *Workflow) Undeclared(r *Record) (steps []Step) {
	for _, entry := range r.Steps {
		if w.Find(entry.Step) == nil {
			steps = append(steps, entry.Step)
		}
	}
	return steps
}

// presentNames returns the names that those of the steps which are still declared have now.
func (w *Workflow) presentNames(names []string) (present []string) {
	for _, name := range names {
		if now := w.presentName(name); now != "" && !slices.Contains(present, now) {
			present = append(present, now)
		}
	}
	return present
}

// presentName returns "" for a step that is no longer declared.
func (w *Workflow) presentName(name string) string {
	if n := w.Graph.Find(name); n != nil {
		return n.Name
	}
	return ""
}

// HasFinalizer reports whether one of these is the workflow's, or one that it replaces.
func (w *Workflow) HasFinalizer(finalizers []string) bool {
	return slices.ContainsFunc(finalizers, w.isOwnFinalizer)
}

func (w *Workflow) isOwnFinalizer(name string) bool {
	return name == w.Finalizer || w.isFormerFinalizer(name)
}

func (w *Workflow) isFormerFinalizer(name string) bool {
	return name != w.Finalizer && (name == w.Name || slices.Contains(w.FormerFinalizers, name))
}
