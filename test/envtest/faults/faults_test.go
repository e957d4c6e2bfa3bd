package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

// A fault begins when it is called, and lasts until end is. It counts in s.hits
// each time that it takes effect.
type fault func(s *storm) (end func())

// targets leaves out discovery, which controller-runtime retries only every ten
// seconds, and the election.
var targets = testbed.Match{Where: func(r testbed.Request) bool { return r.Resource != "" && r.Resource != "leases" }}

var watches = testbed.Match{Verb: "watch"}

// onRequests applies f to about half of the matching requests.
func onRequests(match testbed.Match, f testbed.Fault) fault {
	return func(s *storm) func() {
		return s.api.Intercept(match, func(ctx context.Context, r testbed.Request, send testbed.Send) (*http.Response, error) {
			if !s.strikes() {
				return send()
			}
			return f(ctx, r, send)
		})
	}
}

var (
	conflicts    = onRequests(writes, testbed.Fail(http.StatusConflict))
	throttling   = onRequests(targets, testbed.Fail(http.StatusTooManyRequests))
	serverErrors = onRequests(targets, testbed.Fail(http.StatusInternalServerError))
	refusals     = onRequests(targets, testbed.Fail(http.StatusForbidden))
	lostReplies  = onRequests(writes, testbed.LoseReply())
)

// rival is another controller, which adds a condition just ahead of a write of the waits.
func rival(s *storm) func() {
	if s.store == waitfor.StoreAnnotation {
		return onRequests(testbed.Match{Verb: "patch", Resource: "owners"}, s.rivalWrite)(s)
	}
	return onRequests(statusWrites, s.rivalWrite)(s)
}

func (w *world) rivalWrite(ctx context.Context, r testbed.Request, send testbed.Send) (*http.Response, error) {
	name := fmt.Sprint(foreignPrefix, w.serial.Add(1))
	patch := &unstructured.Unstructured{Object: map[string]any{"status": map[string]any{"conditions": []any{map[string]any{
		"type": name, "status": "True", "reason": "Set", "message": "", "lastTransitionTime": metav1.Now().ToUnstructured(),
	}}}}}
	patch.SetGroupVersionKind(ownerv1.GroupVersion.WithKind("Owner"))
	patch.SetNamespace(r.Namespace)
	patch.SetName(r.Name)
	err := testbed.Client().Status().Apply(ctx, client.ApplyConfigurationFromUnstructured(patch), client.FieldOwner(name))
	if client.IgnoreNotFound(err) != nil && ctx.Err() == nil {
		w.violate("the rival can write", "%v", err)
	}
	return send()
}

// lag holds back the events of some kinds, so that the caches disagree.
func lag(s *storm) func() {
	s.hits.Add(1)
	kinds := [][]string{{"owners"}, {"configmaps"}, {"configmaps", "secrets"}, {"owners", "configmaps", "secrets"}}[s.intN(4)]
	return s.api.HoldWatches(testbed.Match{Where: func(r testbed.Request) bool { return slices.Contains(kinds, r.Resource) }})
}

// cuts breaks the watches with events on their way.
func cuts(s *storm) func() {
	release := s.api.HoldWatches(targets)
	return func() {
		s.hits.Add(int64(s.api.CutWatches(targets)))
		release()
	}
}

// expiry cuts the watches and refuses to resume them, so that the caches list
// again and never hear of what came and went.
func expiry(s *storm) func() {
	release := s.api.HoldWatches(targets)
	return func() { s.hits.Add(int64(s.expireWatches(release))) }
}

// expireWatches ends a hold by losing its events, and returns how many watches it cut.
func (w *world) expireWatches(release func()) int {
	resumed := testbed.Match{Verb: "watch", Where: func(r testbed.Request) bool { return !streamsList(r) }}
	defer w.api.Intercept(resumed, testbed.Fail(http.StatusGone))()
	before, cut := w.api.Count(watches), w.api.CutWatches(targets)
	release()
	w.await("a watch is opened again", func() error { return unless(cut == 0 || w.api.Count(watches) > before) })
	time.Sleep(interval)
	return cut
}

// newOwners deletes some owners, and makes them again if they are gone at once.
func newOwners(s *storm) func() {
	for _, r := range s.roles {
		if a := s.cast[r.name]; a != nil && !a.deleted && s.strikes() {
			s.delete(r.name)
			s.create(r)
		}
	}
	return func() {}
}

// newSubjects deletes some subjects that are not ready, and makes them again.
func newSubjects(s *storm) func() {
	for _, r := range s.roles {
		if a := s.cast[r.name]; a != nil && !a.released.Load() && r.subject != aProbe && !r.awaitsAbsence() && s.strikes() {
			s.deleteSubject(r.name)
			s.createSubject(r.name)
		}
	}
	return func() {}
}

func hangs(s *storm) func() {
	ended := make(chan struct{})
	s.spoilProbes(func(ctx context.Context) error {
		if !s.strikes() {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ended:
			return errors.New("no answer")
		}
	})
	return func() {
		s.mendProbes()
		close(ended)
	}
}

func panics(s *storm) func() {
	s.spoilProbes(func(context.Context) error {
		if s.strikes() {
			panic("injected")
		}
		return nil
	})
	return func() { s.mendProbes() }
}

// badConditions makes the test's own conditions slow, or has them panic.
func badConditions(s *storm) func() {
	s.inConditions.Store(new(func() {
		switch {
		case !s.strikes():
		case s.intN(2) == 0:
			time.Sleep(interval)
		default:
			panic("injected")
		}
	}))
	return func() { s.inConditions.Store(nil) }
}

// crash kills the operator at the end of the round.
func crash(s *storm) func() {
	return func() {
		s.hits.Add(1)
		s.operators[0].kill()
		s.revive()
	}
}

// failover ends the leader, by a crash and a shutdown in turn, and waits for the next.
func failover(s *storm) func() {
	return func() {
		if leader := s.awaitLeader(); s.hits.Add(1)%3 == 1 {
			leader.kill()
		} else {
			leader.stop()
		}
		s.awaitLeader()
	}
}

func (w *world) awaitLeader() (leader *operator) {
	w.t.Helper()
	w.await("an operator leads", func() error {
		i := slices.IndexFunc(w.operators, (*operator).leads)
		if i < 0 {
			return errors.New("none does")
		}
		leader = w.operators[i]
		return nil
	})
	return leader
}

// serverRestart kills the API server. The round's changes then come before the
// operator's watches are back.
func serverRestart(s *storm) func() {
	s.hits.Add(1)
	require.NoError(s.t, testbed.Plane().RestartAPIServer(s.t.Context()))
	s.await("the API server serves owners again", func() error {
		return testbed.Client().List(s.t.Context(), &ownerv1.OwnerList{}, client.InNamespace(s.namespace))
	})
	return func() {}
}

// rarely limits f to the second round, when waits are under way, and in the long
// form to the first of the teardown too. Each broken watch doubles the pause that
// an informer takes, up to a minute.
func rarely(f fault) fault {
	return func(s *storm) func() {
		if s.round == 2 || testbed.Sized(false, true) && s.round == buildRounds+1 {
			return f(s)
		}
		return func() {}
	}
}
