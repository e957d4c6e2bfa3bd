package dependent

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A plan is what a step wants, worked out once for each result of desired. It does
// not change, and holds no object's content.
type plan struct {
	entries []entry
	wants   map[client.ObjectKey]string // each object's state
	// key is the hash of all states, in any order.
	key string
	// subject names the one object, or else the kind.
	subject string
}

type entry struct {
	key    client.ObjectKey
	digest digest
	// hash is the stored form of the object's desired state.
	hash string
}

func (s *objectSet) planFor(t *turn, values []any) (*plan, error) {
	last := t.memory.plan
	same := last != nil && len(last.entries) == len(values)
	digests := make([]digest, len(values))
	for i, value := range values {
		var err error
		if digests[i], err = digestOf(value); err != nil {
			return nil, err
		}
		same = same && last.entries[i].digest == digests[i]
	}
	if same {
		return last, nil
	}

	namespaced, err := s.kind.namespaced()
	if err != nil {
		return nil, err
	}
	p := &plan{entries: make([]entry, len(values)), wants: make(map[client.ObjectKey]string, len(values))}
	states := make([]string, len(values))
	for i, value := range values {
		body, err := render(s.kind, value)
		if err != nil {
			return nil, err
		}
		key := client.ObjectKeyFromObject(body)
		switch {
		case !namespaced:
			key.Namespace = ""
		case key.Namespace == "":
			if key.Namespace = t.owner.GetNamespace(); key.Namespace == "" {
				return nil, errors.New("desired returned an object with no namespace, and the owner has none to lend: set one")
			}
		}
		if _, repeated := p.wants[key]; repeated {
			return nil, fmt.Errorf("desired returned %s twice: give each object its own name", describe(s.kind, key))
		}
		body.SetNamespace(key.Namespace)
		if states[i], err = stateOf(body, t.ownerMemory.identity.UID); err != nil {
			return nil, err
		}
		p.entries[i], p.wants[key] = entry{key: key, digest: digests[i], hash: states[i]}, states[i]
	}
	if p.subject = s.kind.gvk.Kind; len(values) == 1 {
		p.subject = describe(s.kind, p.entries[0].key)
	}
	slices.Sort(states)
	p.key = storedHash([]byte(strings.Join(states, ",")))

	t.mu.Lock()
	t.memory.plan, t.memory.tidy = p, false
	t.mu.Unlock()
	if s.kind.isJob() {
		t.forgetOtherRuns(p)
	}
	return p, nil
}

// wantedBy reports whether the named step, when it last ran, wanted the object.
func (r *run) wantedBy(step string, k *kind, key client.ObjectKey) bool {
	n := r.flow.byName[step]
	if n == nil {
		return false
	}
	if set, ok := n.action.(*objectSet); !ok || set.kind.gvk.GroupKind() != k.gvk.GroupKind() {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.ownerMemory.steps[n.index].plan
	return p != nil && p.wants[key] != ""
}
