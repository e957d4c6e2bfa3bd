package objects

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A plan is what a step wants, worked out once for each result of desired. It does not
// change, and holds no object's content.
type plan struct {
	entries []entry
	byKey   map[client.ObjectKey]*entry
	// hash covers the states of all objects, in any order.
	hash string
	// subject names the one object, or else the kind.
	subject string
}

type entry struct {
	key      client.ObjectKey
	position int
	digest   digest
	// state is the stored form of the object's desired state.
	state string
}

func (p *plan) has(key client.ObjectKey) bool { return p.byKey[key] != nil }

// Desired is one result of a step's desired function, ready for [Set.Ensure].
type Desired struct {
	// Subject names the one object, or else the kind.
	Subject string
	// Key changes when the step's wait should start afresh.
	Key string

	plan *plan
	// values are objects or apply configurations, which share no interface.
	values []any
	// bodies has the values rendered, if the plan is new in this pass.
	bodies []*unstructured.Unstructured
	// postponed is set if desired has changed too often to be applied now.
	postponed bool
}

// Plan checks what desired has returned, and compares it with the last result. It
// writes nothing.
func (s *Set) Plan(ctx context.Context, values []any) (Desired, error) {
	if generation := s.Owner.Generation(); generation != s.Memory.generation {
		s.Memory.generation = generation
		s.forgetLoops()
	}
	digests := make([]digest, len(values))
	for i, value := range values {
		var err error
		if digests[i], err = s.digestAt(i, value); err != nil {
			return Desired{}, err
		}
	}
	last := s.Memory.plan.Load()
	next := last
	var bodies []*unstructured.Unstructured
	if last == nil || !slices.EqualFunc(last.entries, digests, func(e entry, d digest) bool { return e.digest == d }) {
		var err error
		if next, bodies, err = s.newPlan(ctx, values, digests); err != nil {
			return Desired{}, err
		}
	}
	desired := Desired{Subject: next.subject, plan: next, values: values, bodies: bodies}
	desired.Key, desired.postponed = s.noteDesired(ctx, last, next, values)
	if desired.postponed {
		return desired, nil
	}
	if next != last {
		s.Memory.plan.Store(next)
		s.Memory.pruned = false
	}
	return desired, s.updateJobRecord(desired)
}

// digestAt covers the position too where that is written on the object.
func (s *Set) digestAt(position int, value any) (digest, error) {
	sum, err := digestOf(value)
	if err != nil || !s.Settings.OneAtATime {
		return sum, err
	}
	return digestOf(fmt.Sprint(position, sum))
}

// newPlan also returns the values as it has rendered them.
func (s *Set) newPlan(ctx context.Context, values []any, digests []digest) (*plan, []*unstructured.Unstructured, error) {
	kind, owner := s.Settings.Kind, s.Owner.Identity()
	namespaced, err := s.Kube.IsNamespaced(ctx, kind.GVK)
	if err != nil {
		return nil, nil, err
	}
	p := &plan{entries: make([]entry, len(values)), byKey: make(map[client.ObjectKey]*entry, len(values)), subject: kind.GVK.Kind}
	states, bodies := make([]string, len(values)), make([]*unstructured.Unstructured, len(values))
	for i, value := range values {
		body, err := render(kind, value)
		if err != nil {
			return nil, nil, err
		}
		key, err := keyOf(body, namespaced, owner)
		if err != nil {
			return nil, nil, err
		}
		if p.has(key) {
			return nil, nil, fmt.Errorf("desired returned %s twice: give each object its own name", kind.describe(key))
		}
		body.SetNamespace(key.Namespace)
		if states[i], err = stateOf(body, owner.UID, owner.UID); err != nil {
			return nil, nil, err
		}
		p.entries[i] = entry{key: key, position: i, digest: digests[i], state: states[i]}
		p.byKey[key], bodies[i] = &p.entries[i], body
		if s.Settings.CreateOnly { // Only its name is kept up to date.
			states[i] = key.String()
		}
	}
	if len(values) == 1 {
		p.subject = kind.describe(p.entries[0].key)
	}
	slices.Sort(states)
	p.hash = storedHash([]byte(strings.Join(states, ",")))
	return p, bodies, nil
}

func keyOf(body *unstructured.Unstructured, namespaced bool, owner Identity) (client.ObjectKey, error) {
	key := client.ObjectKeyFromObject(body)
	switch {
	case !namespaced:
		key.Namespace = ""
	case key.Namespace != "":
	case owner.Namespace == "":
		return key, errors.New("desired returned an object with no namespace, and the owner has none to lend: set one")
	default:
		key.Namespace = owner.Namespace
	}
	return key, nil
}
