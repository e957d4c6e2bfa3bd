package objects

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A plan is what a step wants, worked out once for each result of desired. It does not
// change, and holds no object's content.
type plan struct {
	entries []entry
	// index has the position of each key, if there are several.
	index map[client.ObjectKey]int
	// hash covers the states of all objects, in any order.
	hash string
	// subject names the one object, or else the kind.
	subject string

	namespaces     []string
	needsFinalizer bool
}

type entry struct {
	key      client.ObjectKey
	position int
	digest   digest
	// job is nil for any other kind.
	job *jobStates
	// known passes from each plan to the next.
	known *tracked
}

// find returns nil if p is nil, or lacks the key.
func (p *plan) find(key client.ObjectKey) *entry {
	if p == nil {
		return nil
	}
	if i := p.index[key]; i < len(p.entries) && p.entries[i].key == key {
		return &p.entries[i]
	}
	return nil
}

// Wish is all that a step's objects follow from in one pass.
type Wish struct {
	// Values are what desired has returned: objects or apply configurations, which share no interface.
	Values []any
	// Inputs are those of RestartOn.
	Inputs []Input
	// Read has the resourceVersion of each object that desired has read, or "" if it found none.
	Read map[client.ObjectKey]string
}

// Desired is a [Wish] that has been checked, ready for [Set.Ensure].
type Desired struct {
	// Key changes when the step's wait should start afresh.
	Key string

	wish Wish
	plan *plan
	// bodies has the values rendered, if the plan is new in this pass.
	bodies []*unstructured.Unstructured
	// isPostponed is set if desired has named other objects too often to be applied now.
	isPostponed bool
}

// Subject names the one object, or else the kind.
func (d Desired) Subject() string { return d.plan.subject }

// Namespaces are those of the objects, sorted. That of a cluster-scoped object is "".
func (d Desired) Namespaces() []string { return d.plan.namespaces }

// NeedsFinalizer reports whether the garbage collector alone would leave one of the objects behind.
func (d Desired) NeedsFinalizer() bool { return d.plan.needsFinalizer }

// IsPostponed reports whether a loop keeps the wish from being acted on in this pass.
func (d Desired) IsPostponed() bool { return d.isPostponed }

// IsKeyCurrent is false while a loop has frozen the Key.
func (d Desired) IsKeyCurrent() bool { return d.Key == d.plan.hash }

// Desire checks a wish, and compares it with the last one. It writes nothing.
func (s *Set) Desire(ctx context.Context, wish Wish) (Desired, error) {
	digests := make([]digest, len(wish.Values))
	for i := range wish.Values {
		var err error
		if digests[i], err = s.digestAt(i, wish); err != nil {
			return Desired{}, err
		}
	}
	last := s.Memory.plan.Load()
	desired := Desired{wish: wish, plan: last}
	if last == nil || !slices.EqualFunc(last.entries, digests, func(e entry, d digest) bool { return e.digest == d }) {
		var err error
		if desired.plan, desired.bodies, err = s.newPlan(ctx, wish, digests, last); err != nil {
			return Desired{}, err
		}
	}
	if generation := s.Owner.Generation(); s.Memory.generation.Swap(generation) != generation {
		s.Memory.unstable, last = nil, nil
	}
	if desired.Key, desired.isPostponed = s.noteChange(ctx, last, desired.plan); !desired.isPostponed {
		s.Memory.plan.Store(desired.plan)
	}
	return desired, nil
}

// digestAt covers all that is written on the object.
func (s *Set) digestAt(position int, wish Wish) (digest, error) {
	sum, err := digestOf(wish.Values[position])
	if s.OneAtATime {
		sum = sum.with(strconv.Itoa(position))
	}
	for _, input := range wish.Inputs {
		sum = sum.with(input.Digest)
	}
	return sum, err
}

// newPlan also returns the values as it has rendered them.
func (s *Set) newPlan(ctx context.Context, wish Wish, digests []digest, last *plan) (*plan, []*unstructured.Unstructured, error) {
	count, owner := len(wish.Values), s.Owner.Identity()
	p := &plan{entries: make([]entry, count), subject: s.Kind.GVK.Kind}
	if count > 1 {
		p.index = make(map[client.ObjectKey]int, count)
	}
	states, bodies := make([]string, count), make([]*unstructured.Unstructured, count)
	for i, value := range wish.Values {
		body, key, err := s.renderWithKey(ctx, value)
		if err != nil {
			return nil, nil, err
		}
		if p.find(key) != nil {
			return nil, nil, fmt.Errorf("desired returned %s twice: give each object its own name", s.Kind.Describe(key))
		}
		if states[i], err = stateOf(body, owner.UID, owner.UID); err != nil {
			return nil, nil, err
		}
		p.entries[i], bodies[i] = entry{key: key, position: i, digest: digests[i], job: s.jobStatesOf(body, states[i]), known: &tracked{}}, body
		if before := last.find(key); before != nil {
			p.entries[i].known = before.known
		}
		if p.index != nil {
			p.index[key] = i
		}
		if s.CreateOnly { // Only its name is kept up to date.
			states[i] = key.String()
		}
		escapesCollector := !s.Retain && !owner.canBeReferredToFrom(key.Namespace)
		p.namespaces, p.needsFinalizer = append(p.namespaces, key.Namespace), p.needsFinalizer || escapesCollector || s.hasTTL(body)
	}
	if count == 1 {
		p.subject = s.Kind.Describe(p.entries[0].key)
	}
	slices.Sort(p.namespaces)
	p.namespaces = slices.Clip(slices.Compact(p.namespaces))
	slices.Sort(states)
	for _, input := range wish.Inputs {
		states = append(states, input.Digest)
	}
	p.hash = storedHash([]byte(strings.Join(states, ",")))
	return p, bodies, nil
}

// renderWithKey is render, and gives the object its namespace.
func (s *Set) renderWithKey(ctx context.Context, value any) (*unstructured.Unstructured, client.ObjectKey, error) {
	body, err := render(s.Kind, value)
	if err != nil {
		return nil, client.ObjectKey{}, err
	}
	key, err := s.complete(ctx, client.ObjectKeyFromObject(body))
	body.SetNamespace(key.Namespace)
	return body, key, err
}

// complete gives a key the owner's namespace if it needs one, and takes it off if the kind has none.
func (s *Set) complete(ctx context.Context, key client.ObjectKey) (client.ObjectKey, error) {
	switch namespaced, err := s.Kube.IsNamespaced(ctx, s.Kind.GVK); {
	case err != nil:
		return key, err
	case !namespaced:
		key.Namespace = ""
	case key.Namespace != "":
	case s.Owner.Identity().Namespace == "":
		return key, errors.New("an object has no namespace, and the owner has none to lend: set one")
	default:
		key.Namespace = s.Owner.Identity().Namespace
	}
	return key, nil
}

// HasLostAll reports whether the step has applied objects, and the View shows none of them any more.
func (s *Set) HasLostAll() bool {
	entries := s.Memory.plan.Load().entries
	return slices.ContainsFunc(entries, func(e entry) bool { return e.known.uid != "" }) &&
		!slices.ContainsFunc(entries, func(e entry) bool { return s.View.Get(e.key) != nil })
}
