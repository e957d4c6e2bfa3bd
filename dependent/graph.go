package dependent

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
)

// A node is a step's place in one workflow.
type node struct {
	declaration
	index             int
	parents, children []*node
	// required has the parents that the step is switched off with, and optionalParents those that it can do without.
	required, optionalParents []*node
	// inputs has the parents of RestartOn.
	inputs []*node
	// canBeOff is set if the step, or one that it requires, has a switch.
	canBeOff bool
	// recorded is the step as an owner's record has it.
	recorded recordedStep
	// view is the index of the step's objects among the workflow's views.
	view int
	// ancestors has a bit set at the index of every step that comes before.
	ancestors big.Int
	duration  prometheus.Observer
	// readFromReport is set once the reconciler has asked for the step's value.
	readFromReport atomic.Bool
}

func (n *node) follows(other *node) bool { return n.ancestors.Bit(other.index) == 1 }

type graph struct {
	// nodes has every step after its prerequisites, and otherwise as listed.
	nodes         []*node
	byDeclaration map[*declaration]*node
	// byName has each step under its former names too.
	byName map[string]*node
}

func newGraph(declarations []*declaration) (graph, error) {
	g := graph{byDeclaration: map[*declaration]*node{}, byName: map[string]*node{}}
	for i, d := range declarations {
		if d == nil || d.action == nil {
			return g, fmt.Errorf("step number %d is nil or empty: make it with Object, Objects, External, Wait, Do or OnDelete", i+1)
		}
		n := &node{declaration: *d, index: -1}
		n.formerly = slices.Clone(d.formerly)
		for _, name := range append([]string{d.name}, d.formerly...) {
			if g.byName[name] != nil {
				return g, fmt.Errorf("step %q is repeated: list each step once, under a name of its own that is in no Formerly", name)
			}
			g.byName[name] = n
		}
		g.byDeclaration[d] = n
	}
	for _, d := range declarations {
		if err := g.place(g.byDeclaration[d], nil); err != nil {
			return g, err
		}
	}
	return g, nil
}

// place appends n to the order after its prerequisites. path holds the names of
// the steps that are waiting for it to be placed.
func (g *graph) place(n *node, path []string) error {
	if n.index >= 0 {
		return nil
	}
	if start := slices.Index(path, n.name); start >= 0 {
		return errors.New("steps form a cycle, each After the next: " + strings.Join(append(path[start:], n.name), " -> "))
	}
	path = append(path, n.name)
	for _, d := range slices.Concat(n.after, n.requires, n.afterIfIncluded) {
		parent := g.byDeclaration[d]
		switch {
		case d == nil:
			return fmt.Errorf("step %q is After a nil step: declare that step first", n.name)
		case parent == nil:
			return fmt.Errorf("step %q is After %q, which is outside the workflow: pass it to NewWorkflow too", n.name, d.name)
		case slices.Contains(n.parents, parent):
			continue
		}
		if err := g.place(parent, path); err != nil {
			return err
		}
		if err := n.link(parent, d); err != nil {
			return err
		}
	}
	n.canBeOff = n.canBeOff || n.hasSwitch()
	n.index = len(g.nodes)
	g.nodes = append(g.nodes, n)
	return nil
}

// link makes parent, which was declared as d, come before n.
func (n *node) link(parent *node, d *declaration) error {
	switch isRequired, isOptional := slices.Contains(n.requires, d), slices.Contains(n.afterIfIncluded, d); {
	case isRequired && isOptional:
		return fmt.Errorf("step %q has %q in both Requires and AfterIfIncluded: keep one", n.name, parent.name)
	case isRequired:
		n.required, n.canBeOff = append(n.required, parent), n.canBeOff || parent.canBeOff
	case isOptional:
		n.optionalParents = append(n.optionalParents, parent)
	case parent.canBeOff:
		return fmt.Errorf("step %q is After %q, which can be switched off: use Requires to delete it with that step, or AfterIfIncluded to keep it", n.name, parent.name)
	}
	if slices.Contains(n.restartOn, d) {
		n.inputs = append(n.inputs, parent)
	}
	n.parents, parent.children = append(n.parents, parent), append(parent.children, n)
	n.ancestors.Or(&n.ancestors, &parent.ancestors).SetBit(&n.ancestors, parent.index, 1)
	return nil
}
