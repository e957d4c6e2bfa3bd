// Package graph has the names and the order of a workflow's steps, and visits them in that order.
package graph

import (
	"math/big"
	"slices"
)

// A Node is a step's place in a workflow.
type Node struct {
	Name string
	// FormerNames are those that the step had in earlier releases.
	FormerNames []string
	// Index is its position in [Graph.Nodes]. What is kept for each step is in slices of the same order.
	Index             int
	Parents, Children []*Node
	// ancestors has a bit set at the index of every step that comes before.
	ancestors big.Int
}

// Follows reports whether the step comes after other, directly or through more steps.
func (n *Node) Follows(other *Node) bool { return n.ancestors.Bit(other.Index) == 1 }

// HasName reports whether the step has that name, or had it.
func (n *Node) HasName(name string) bool {
	return name == n.Name || slices.Contains(n.FormerNames, name)
}

// Names returns the step's name, and then its former ones.
func (n *Node) Names() []string { return append([]string{n.Name}, n.FormerNames...) }

// A Graph has each step after its parents. The zero value is empty.
type Graph struct {
	Nodes  []*Node
	byName map[string]*Node
}

// Add appends a step. Its parents must have been added.
func (g *Graph) Add(name string, formerNames []string, parents []*Node) *Node {
	n := &Node{Name: name, FormerNames: slices.Clone(formerNames), Index: len(g.Nodes), Parents: parents}
	for _, parent := range parents {
		parent.Children = append(parent.Children, n)
		n.ancestors.Or(&n.ancestors, &parent.ancestors).SetBit(&n.ancestors, parent.Index, 1)
	}
	if g.byName == nil {
		g.byName = map[string]*Node{}
	}
	for _, name := range n.Names() {
		g.byName[name] = n
	}
	g.Nodes = append(g.Nodes, n)
	return n
}

// Find returns the step that has the name or had it, or nil.
func (g *Graph) Find(name string) *Node { return g.byName[name] }
