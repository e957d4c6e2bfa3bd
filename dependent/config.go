package dependent

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/pass"
	"github.com/kubewait/kubewait/dependent/internal/record"
)

const defaultConcurrency = 16

// Config holds a workflow's settings.
type Config struct {
	// Name identifies the workflow in the cluster, as "shop.example.com/app": a
	// domain of yours, a slash, and at most 53 characters. The field manager, the
	// default finalizer, the labels and the annotations derive from it, so it must never change.
	Name string
	// Condition is the type of the condition that sums up the steps. The default is
	// Ready, which comes with Reconciling, Stalled and status.observedGeneration.
	// Any other type comes alone: use one for an owner's second workflow, or to
	// compute Ready yourself.
	Condition string
	// NoSummary leaves out the conditions that sum up the steps, and status.observedGeneration. With
	// waitfor.StoreAnnotation as well, the workflow writes only what your own code puts in the status.
	NoSummary bool
	// Concurrency is how many steps of one owner may run at once, and how many of its
	// objects may be written at once. The default is 16.
	Concurrency int
	// ReadyWhen takes the place of [condition.Ready] for the steps that have no
	// [Step.ReadyWhen]. Make it with [condition.ReadyByKind].
	ReadyWhen condition.Condition
	// Finalizer is the one that the workflow puts on owners. The default is Name. An operator that keeps
	// its earlier finalizer here can be rolled back with no change to its owners.
	Finalizer string
	// PruneUndeclared deletes the objects of steps that the workflow no longer declares. Without it
	// they stay until their owner is deleted, as claims, volumes, Namespaces and CRDs always do.
	PruneUndeclared bool
	// OnlyHoldingSteps gives a step a condition only while it holds the workflow, or must remember
	// something, as a Do step does.
	OnlyHoldingSteps bool
	// Former is for a workflow that replaces earlier code of the same operator.
	Former *Former
}

// Former names what an operator's earlier code has left on its owners and their objects.
//
// With it, a step that is deleted before it has ever run also deletes the object that the
// earlier code made. To learn its name, desired is called, and may fail.
type Former struct {
	// FieldManagers are those under which the earlier code wrote the objects, as
	// `kubectl get --show-managed-fields` lists them. When the workflow first applies an object,
	// their fields become its own, and so are removed unless desired has them.
	FieldManagers []string
	// Finalizers are those that it put on owners. They are exchanged for the workflow's,
	// and an owner that is being deleted with one of them is torn down.
	Finalizers []string
}

func (c Config) withDefaults() Config {
	c.Condition = cmp.Or(c.Condition, record.ConditionReady)
	c.Finalizer = cmp.Or(c.Finalizer, c.Name)
	c.Concurrency = cmp.Or(c.Concurrency, defaultConcurrency)
	return c
}

// forPass returns a copy that shares nothing with c.
func (c Config) forPass() pass.Config {
	former := cmp.Or(c.Former, &Former{})
	return pass.Config{
		Name: c.Name, Condition: c.Condition, Finalizer: c.Finalizer, Concurrency: c.Concurrency, ReadyWhen: c.ReadyWhen,
		PruneUndeclared: c.PruneUndeclared, OnlyHoldingSteps: c.OnlyHoldingSteps, NoSummary: c.NoSummary,
		HasFormer:      c.Former != nil,
		FormerManagers: slices.Clone(former.FieldManagers), FormerFinalizers: slices.Clone(former.Finalizers),
	}
}

func (c Config) validate() error {
	switch {
	case !record.IsWorkflowName(c.Name):
		return errors.New(`set Config.Name to a domain, a slash and at most 53 letters, digits, '-', '_' or '.', ` +
			`as in "shop.example.com/app", and at most 128 characters in all`)
	case len(validation.IsQualifiedName(c.Condition)) > 0,
		c.Condition == record.ConditionReconciling, c.Condition == record.ConditionStalled:
		return fmt.Errorf("set Config.Condition to a condition type such as \"BackupReady\", not %q", c.Condition)
	case c.NoSummary && c.Condition != record.ConditionReady:
		return errors.New("with Config.NoSummary there is no summary for Config.Condition to name: remove one of them")
	case !isOwnFinalizer(c.Finalizer):
		return fmt.Errorf("set Config.Finalizer to one of your own, such as \"shop.example.com/cleanup\", not %q",
			c.Finalizer)
	case c.Concurrency < 0:
		return errors.New("set Config.Concurrency to a positive number, or leave it zero")
	}
	if c.ReadyWhen != nil {
		if err := condition.Validate(c.ReadyWhen); err != nil {
			return fmt.Errorf("mend Config.ReadyWhen: %w", err)
		}
	}
	if c.Former != nil {
		return c.Former.validate(c.Name)
	}
	return nil
}

func (f *Former) validate(workflow string) error {
	for _, manager := range f.FieldManagers {
		switch {
		case manager == "" || manager != strings.TrimSpace(manager):
			return fmt.Errorf("set Former.FieldManagers to names as `kubectl get --show-managed-fields` lists them, "+
				"not %q", manager)
		case manager == workflow:
			return fmt.Errorf("take %q out of Former.FieldManagers, or give the workflow another Name", manager)
		}
	}
	for _, finalizer := range f.Finalizers {
		if !isOwnFinalizer(finalizer) {
			return fmt.Errorf("set Former.Finalizers to those of your earlier code, "+
				"such as \"shop.example.com/cleanup\", not %q", finalizer)
		}
	}
	return nil
}

func isOwnFinalizer(name string) bool {
	return name != metav1.FinalizerOrphanDependents && name != metav1.FinalizerDeleteDependents &&
		len(validation.IsQualifiedName(name)) == 0
}
