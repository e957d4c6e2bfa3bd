// Package fakestore answers in the place of a Database's members, since the embedded
// control plane runs no containers. The demo and the tests use it.
package fakestore

import (
	"context"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	v1 "github.com/kubewait/kubewait/examples/database/api/v1"
	"github.com/kubewait/kubewait/examples/database/store"
)

// Store is a [store.Admin] for one Database. It is safe for concurrent use.
type Store struct {
	pods client.Reader
	say  func(format string, args ...any)

	mu         sync.Mutex
	bootstraps []string
	// checks counts the health checks of each set of Pods.
	checks map[string]int
}

// New returns a Store that reads Pods through an uncached reader, and says what it does.
func New(pods client.Reader, say func(format string, args ...any)) *Store {
	return &Store{pods: pods, say: say, checks: map[string]int{}}
}

// Bootstrap only notes the call.
func (s *Store) Bootstrap(ctx context.Context, _ *v1.Database, password string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bootstraps = append(s.bootstraps, password)
	s.say("The members form a cluster.")
	return nil
}

// Bootstraps returns the password of each call of Bootstrap.
func (s *Store) Bootstraps() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.bootstraps)
}

// CaughtUp reports false while a member is down, and once more after each has come up.
func (s *Store) CaughtUp(ctx context.Context, db *v1.Database) (bool, error) {
	var pods corev1.PodList
	if err := s.pods.List(ctx, &pods, client.InNamespace(db.Namespace), client.MatchingLabels(store.Labels(db))); err != nil {
		return false, err
	}
	var up []types.UID
	for i := range pods.Items {
		if IsUp(&pods.Items[i]) {
			up = append(up, pods.Items[i].UID)
		}
	}
	if len(up) < len(store.MemberNames) {
		return false, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.checks[setOf(up)]++
	if s.checks[setOf(up)] == 1 {
		s.say("Health check: a member is still catching up.")
		return false, nil
	}
	s.say("Health check: all members have caught up.")
	return true, nil
}

// PassedCheck reports whether CaughtUp has reported true while just these Pods were up.
func (s *Store) PassedCheck(pods []types.UID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.checks[setOf(pods)] > 1
}

// IsUp reports whether a member's Pod serves.
func IsUp(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && condition.Status("Ready", "True").Evaluate(pod).State == condition.Met
}

func setOf(pods []types.UID) string {
	var set strings.Builder
	for _, uid := range slices.Sorted(slices.Values(pods)) {
		set.WriteString(string(uid))
	}
	return set.String()
}
