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
	// requires has the parents that the step is After. It is excluded along with them.
	requires []*node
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
	byName        map[string]*node
}

func newGraph(declarations []*declaration) (graph, error) {
	g := graph{byDeclaration: map[*declaration]*node{}, byName: map[string]*node{}}
	for i, d := range declarations {
		if d == nil || d.action == nil {
			return g, fmt.Errorf("step number %d is nil or empty: make it with Object, Objects, External, Wait, Do or OnDelete", i+1)
		}
		if g.byName[d.name] != nil {
			return g, fmt.Errorf("step %q is repeated: list each step once, under a name of its own", d.name)
		}
		n := &node{declaration: *d, index: -1}
		g.byDeclaration[d], g.byName[d.name] = n, n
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
	for i, d := range slices.Concat(n.after, n.afterIfIncluded) {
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
		n.parents = append(n.parents, parent)
		if i < len(n.after) {
			n.requires = append(n.requires, parent)
		}
		parent.children = append(parent.children, n)
		n.ancestors.Or(&n.ancestors, &parent.ancestors).SetBit(&n.ancestors, parent.index, 1)
	}
	n.index = len(g.nodes)
	g.nodes = append(g.nodes, n)
	return nil
}
