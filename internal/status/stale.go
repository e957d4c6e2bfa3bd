package status

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubewait/kubewait/internal/kube"
	"github.com/kubewait/kubewait/internal/owner"
)

const (
	// ShortRequeue gives a cache time to catch up.
	ShortRequeue = 200 * time.Millisecond
	// longestRequeue is for a cache that does not.
	longestRequeue = 30 * time.Second
	// staleLogAfter is how long an owner is stale before that is logged, and the API server is asked.
	staleLogAfter = time.Second
)

// staleness says since when the controller has been reading a version of an owner that is out of date.
type staleness struct {
	version string
	since   time.Time
	logged  bool
}

// IsStale reports whether obj is older than the Store's last write to it.
func (s *Store) IsStale(r *owner.Registration, obj client.Object) bool {
	m := s.memoryOf(r)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stale != nil && m.stale.version != obj.GetResourceVersion() {
		m.stale = nil
	}
	return kube.Older(obj.GetResourceVersion(), m.written)
}

// HasGoneBack reports whether the API server itself has an older version of a stale owner
// than the Store has written, as after etcd is restored from a snapshot. No cache will
// then catch up. In a cluster it asks only once the cache has had time to.
func (s *Store) HasGoneBack(ctx context.Context, r *owner.Registration, obj client.Object) bool {
	m := s.memoryOf(r)
	m.mu.Lock()
	written, isInDoubt := m.written, s.Kube.Cluster() == nil || m.stale != nil && m.stale.logged
	m.mu.Unlock()
	if !isInDoubt || !kube.Older(obj.GetResourceVersion(), written) {
		return false
	}
	live := kube.Blank(obj)
	return s.Kube.Get(ctx, r.Key(), live) == nil && kube.Older(live.GetResourceVersion(), written)
}

// BackOff has a stale owner woken, and returns the delay. That grows for as long as the
// controller keeps reading the same version.
func (s *Store) BackOff(ctx context.Context, r *owner.Registration, version string) time.Duration {
	m := s.memoryOf(r)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stale == nil {
		m.stale = &staleness{version: version, since: time.Now()}
	}
	age := time.Since(m.stale.since)
	if age > staleLogAfter && !m.stale.logged {
		m.stale.logged = true
		log.FromContext(ctx).Info("The owner is stale: the cache is behind the API server, so its waits are put off",
			"resourceVersion", version, "for", age.Round(time.Millisecond))
	}
	delay := min(max(age, ShortRequeue), longestRequeue)
	s.Queue.Wake(r.Key(), delay)
	return delay
}
