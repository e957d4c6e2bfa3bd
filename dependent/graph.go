package dependent

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kubewait/kubewait/dependent/internal/graph"
	"github.com/kubewait/kubewait/dependent/internal/pass"
)

// orderedSteps has every step after its prerequisites, and otherwise as listed.
type orderedSteps struct {
	graph *graph.Graph
	// steps has a copy of each of the declarations.
	steps        []*pass.Step
	declarations []*declaration
	// placed has every declaration of the workflow, with nil until it has its place.
	placed map[*declaration]*pass.Step
}

// orderSteps checks how the steps refer to each other.
func orderSteps(declarations []*declaration) (*orderedSteps, error) {
	o := &orderedSteps{graph: &graph.Graph{}, placed: map[*declaration]*pass.Step{}}
	isTaken := map[string]bool{}
	for i, d := range declarations {
		if d == nil || d.Type == 0 {
			return nil, fmt.Errorf("step number %d is nil or empty: "+
				"make it with Object, Objects, External, Wait, Do or OnDelete", i+1)
		}
		for _, name := range append([]string{d.Name}, d.formerly...) {
			if isTaken[name] {
				return nil, fmt.Errorf("step %q is repeated: "+
					"list each step once, under a name of its own that is in no Formerly", name)
			}
			isTaken[name] = true
		}
		o.placed[d] = nil
	}
	for _, d := range declarations {
		if err := o.place(d, nil); err != nil {
			return nil, err
		}
	}
	return o, nil
}

// place appends a step to the order after its prerequisites. path has the names of
// the steps that are waiting for it to be placed.
func (o *orderedSteps) place(d *declaration, path []string) error {
	if o.placed[d] != nil {
		return nil
	}
	if start := slices.Index(path, d.Name); start >= 0 {
		return errors.New("steps form a cycle, each After the next: " + strings.Join(append(path[start:], d.Name), " -> "))
	}
	step := &pass.Step{Declaration: d.Declaration, Origin: &d.Declaration, CanBeSwitchedOff: d.HasSwitch()}
	var parents []*graph.Node
	for _, parent := range slices.Concat(d.after, d.requires, d.afterIfIncluded) {
		switch placed, isListed := o.placed[parent]; {
		case parent == nil:
			return fmt.Errorf("step %q is After a nil step: declare that step first", d.Name)
		case !isListed:
			return fmt.Errorf("step %q is After %q, which is outside the workflow: pass it to NewWorkflow too",
				d.Name, parent.Name)
		case placed != nil && slices.Contains(parents, placed.Node):
			continue
		}
		if err := o.place(parent, append(path, d.Name)); err != nil {
			return err
		}
		if err := o.link(step, d, parent); err != nil {
			return err
		}
		parents = append(parents, o.placed[parent].Node)
	}
	step.Node = o.graph.Add(d.Name, d.formerly, parents)
	o.placed[d], o.steps, o.declarations = step, append(o.steps, step), append(o.declarations, d)
	return nil
}

// link notes on a step, which is declared as d, by which builders it comes after a parent that has been placed.
func (o *orderedSteps) link(step *pass.Step, d, parent *declaration) error {
	placed := o.placed[parent]
	switch isRequired, isOptional := slices.Contains(d.requires, parent), slices.Contains(d.afterIfIncluded, parent); {
	case isRequired && isOptional:
		return fmt.Errorf("step %q has %q in both Requires and AfterIfIncluded: keep one", d.Name, parent.Name)
	case isRequired:
		step.Required = append(step.Required, placed)
		step.CanBeSwitchedOff = step.CanBeSwitchedOff || placed.CanBeSwitchedOff
	case isOptional:
		step.OptionalParents = append(step.OptionalParents, placed)
	case placed.CanBeSwitchedOff:
		return fmt.Errorf("step %q is After %q, which can be switched off: "+
			"use Requires to delete it with that step, or AfterIfIncluded to keep it", d.Name, parent.Name)
	}
	if slices.Contains(d.restartOn, parent) {
		step.RestartOn = append(step.RestartOn, placed)
	}
	return nil
}
