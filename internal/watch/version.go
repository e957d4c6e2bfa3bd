package watch

import (
	"cmp"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// recentVersions has a resourceVersion for each object, until the second call of expire after it
// was noted. The zero value is empty, and it is safe for concurrent use.
type recentVersions struct {
	mu               sync.Mutex
	current, earlier map[client.ObjectKey]string
}

// note replaces the object's version, which may be empty.
func (r *recentVersions) note(key client.ObjectKey, version string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current == nil {
		r.current = map[client.ObjectKey]string{}
	}
	r.current[key] = version
	delete(r.earlier, key)
}

func (r *recentVersions) of(key client.ObjectKey) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return cmp.Or(r.current[key], r.earlier[key])
}

func (r *recentVersions) expire() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.current, r.earlier = nil, r.current
}
