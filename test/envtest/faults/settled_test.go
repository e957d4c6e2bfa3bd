package faults

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/waitfor"
)

// settledRoles are those that come to rest on what their feeds show.
var settledRoles = []role{
	awaitObject, awaitList, stable, awaitAny, inWorkflow,
	{name: "await-deletion", subject: noObject}, {name: "await-none-left", subject: noList},
}

// ownWatches leaves out that of the owners, which is the manager's.
var ownWatches = testbed.Match{Where: func(r testbed.Request) bool { return r.Resource != "owners" }}

// outage cuts the watches, and answers every request with the code for a while.
func outage(code int, length time.Duration) fault {
	return func(s *storm) func() {
		mend := s.api.Intercept(targets, testbed.Fail(code))
		s.hits.Add(int64(s.api.CutWatches(targets)))
		return func() {
			time.Sleep(length)
			mend()
		}
	}
}

// expiredThenThrottled refuses to resume the watches, and then throttles all else.
func expiredThenThrottled(s *storm) func() {
	resumed := testbed.Match{Verb: "watch", Where: func(r testbed.Request) bool { return !streamsList(r) }}
	mend := s.api.Intercept(resumed, testbed.Fail(http.StatusGone))
	s.api.CutWatches(targets)
	time.Sleep(interval)
	mend()
	return outage(http.StatusTooManyRequests, testbed.Sized(2*time.Second, 30*time.Second))(s)
}

// restartWithRefusals has the API server answer 403 for a moment as it starts, as it does until it has read RBAC.
func restartWithRefusals(s *storm) func() {
	mend := s.api.Intercept(targets, testbed.Fail(http.StatusForbidden))
	serverRestart(s)
	return func() {
		time.Sleep(interval)
		mend()
	}
}

func TestStormsOverSettledOwners(t *testing.T) {
	t.Parallel()
	storms := crowd{t: t}
	defer storms.wait()
	for name, f := range map[string]fault{
		"403":          outage(http.StatusForbidden, 1500*time.Millisecond),
		"410":          expiry,
		"410, and 429": expiredThenThrottled,
		"503":          outage(http.StatusServiceUnavailable, 1500*time.Millisecond),
	} {
		storms.run(name, func(t *testing.T) { blowOverSettledOwners(t, f, 1) })
	}
}

// The API server is shared, so no other test runs beside this one.
func TestSettledOwnersRideOutRestartsOfTheAPIServer(t *testing.T) {
	blowOverSettledOwners(t, restartWithRefusals, testbed.Sized(1, 4))
}

// blowOverSettledOwners has one owner of each role change in each round. All the others must be left alone.
func blowOverSettledOwners(t *testing.T, begin fault, rounds int) {
	s := &storm{world: newWorld(t, setup{}), dice: rand.New(rand.NewPCG(*seed, 0))}
	ownersOf := func(group string) []role {
		roles := slices.Clone(settledRoles)
		for i := range roles {
			roles[i].name = group + "-" + roles[i].name
			s.create(roles[i])
		}
		return roles
	}
	var changing [][]role
	for round := range rounds {
		changing = append(changing, ownersOf(fmt.Sprint("changed", round)))
	}
	for group := range testbed.Sized(1, 6) {
		ownersOf(fmt.Sprint("unchanged", group))
	}
	s.releasePatient()
	s.awaitEnds()
	s.awaitSilence(time.Second)
	watchesBefore := s.api.OpenWatches(ownWatches)
	s.api.Reset()

	for _, roles := range changing {
		end := begin(s)
		for _, r := range roles {
			s.unsettle(r)
		}
		for name := range s.cast { // Owners are reconciled for reasons of their own, too.
			s.notify(name)
		}
		end()
		for _, r := range roles {
			s.awaitNoticed(r)
		}
	}
	s.awaitSilence(time.Second)
	assert.Empty(t, s.api.List(testbed.Match{Verb: testbed.Write, Where: func(r testbed.Request) bool {
		return strings.HasPrefix(r.Name, "unchanged")
	}}), "an owner whose objects have not changed is not written to")
	assert.LessOrEqual(t, s.api.OpenWatches(ownWatches), watchesBefore)
}

// unsettle undoes what has made the owner's wait met, or deletes an object of its workflow.
func (w *world) unsettle(r role) {
	w.cast[r.name].unruly.Store(true)
	switch {
	case r.workflow:
		near := w.secretKey(r.name, "Near")
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: near.Namespace, Name: near.Name}}
		require.NoError(w.t, testbed.Client().Delete(w.t.Context(), secret))
	case r.awaitsAbsence():
		w.createSubject(r.name)
	default:
		require.NoError(w.t, w.markReady(r.name, "nobody"))
	}
}

func (w *world) awaitNoticed(r role) {
	if r.workflow {
		w.await("no owner misses a change", func() error { return w.lookUp(w.t.Context(), r.name, "Near") })
	} else {
		w.awaitReason(r.name, waitfor.ReasonWaiting)
	}
}
