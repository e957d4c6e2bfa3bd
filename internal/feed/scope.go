package feed

import "k8s.io/apimachinery/pkg/fields"

// Scope is a part of a kind that RBAC can grant. An empty field stands for all, so the zero Scope is the whole kind.
type Scope struct{ Namespace, Name string }

// Covers reports whether all of other lies within s.
func (s Scope) Covers(other Scope) bool {
	return (s.Namespace == "" || s.Namespace == other.Namespace) && (s.Name == "" || s.Name == other.Name)
}

// Fields returns the selector of the scope's name, or nil if it has none.
func (s Scope) Fields() fields.Selector {
	if s.Name == "" {
		return nil
	}
	return fields.OneTermEqualSelector("metadata.name", s.Name)
}

// widestFirst lists the scopes that cover s. It may repeat one.
func (s Scope) widestFirst() [3]Scope { return [3]Scope{{}, {Namespace: s.Namespace}, s} }
