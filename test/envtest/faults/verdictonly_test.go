package faults

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/waitfor"
)

// verdictOnly has specOnly too, so that no status write rescues a lost wake-up.
var verdictOnly = setup{verdictOnly: true, specOnly: true}

// awaitRoles are those that VerdictOnly applies to.
func awaitRoles() []role {
	return slices.DeleteFunc(slices.Clone(waitRoles), func(r role) bool { return r.every > 0 || r.subject == aProbe })
}

func ownConditionRoles() []role {
	roles := []role{awaitObject, awaitList, awaitQuorum, stable, metOnce}
	for i := range roles {
		roles[i].ownCondition = true
	}
	return roles
}

// flippingRoles can have their subject's readiness taken back, and given again.
var flippingRoles = []role{awaitObject, awaitList, awaitQuorum, awaitOwn, awaitAny}

// flips turns the verdict on some subjects round, and then back.
func flips(s *storm) func() {
	for _, r := range s.roles {
		if a := s.cast[r.name]; a != nil && s.strikes() {
			ready := a.released.Load()
			s.setReady(r.name, !ready)
			time.Sleep(time.Duration(s.intN(int(interval / 10))))
			s.setReady(r.name, ready)
		}
	}
	return func() {}
}

// setReady makes a subject ready or unready, and lifts the invariants that forbid the second.
func (w *world) setReady(name string, ready bool) {
	a := w.cast[name]
	a.unruly.Store(true)
	a.flickers.Store(true)
	a.released.Store(ready)
	readyFor := a.uid
	if !ready {
		readyFor = "nobody"
	}
	require.NoError(w.t, w.markReady(name, readyFor))
}

// After each burst of flips, every wait must show its subject's last state.
func TestVerdictOnlyFollowsSubjectsThatFlipAndFlipBack(t *testing.T) {
	t.Parallel()
	w, dice := newWorld(t, verdictOnly), rand.New(rand.NewPCG(*seed, 0))
	var names []string
	for _, r := range flippingRoles {
		w.create(r)
		names = append(names, r.name)
	}
	w.awaitEnds()
	for range testbed.Sized(10, 40) {
		for _, name := range names {
			for range 1 + dice.IntN(4) {
				w.setReady(name, !w.cast[name].released.Load())
				time.Sleep(time.Duration(dice.IntN(int(8 * time.Millisecond))))
			}
		}
		// A wait that has yet to hear of an even number of flips looks right already.
		w.awaitSilence(interval / 2)
		w.awaitEnds()
	}
}

// The flip back restores the verdict that the owner last saved, but not the one that
// its reconcile has just read.
func TestVerdictOnlyWakesForAFlipBackDuringTheRead(t *testing.T) {
	t.Parallel()
	for _, r := range []role{awaitObject, awaitList} {
		for _, ready := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/ready=%t", r.name, ready), func(t *testing.T) {
				t.Parallel()
				staged, s := &stagedCache{}, verdictOnly
				s.adjust = staged.install
				w := newWorld(t, s)
				w.syncSubjects()
				w.create(r)
				w.setReady(r.name, ready)
				w.awaitEnds()
				w.awaitSilence(interval)

				staged.duringNextRead(w, func() { w.setReady(r.name, !ready) }, func() { w.setReady(r.name, ready) })
				w.awaitSilence(2 * interval)
				w.awaitEnds()
			})
		}
	}
}

// This shows that the other tests run with the filter in force.
func TestVerdictOnlyDropsEventsUntilARelistChangesTheVerdict(t *testing.T) {
	t.Parallel()
	w := newWorld(t, verdictOnly)
	w.syncSubjects()
	roles := []role{awaitObject, awaitList, {name: "no-object", subject: noObject}}
	for _, r := range roles {
		w.create(r)
	}
	w.awaitEnds()
	w.awaitSilence(time.Second)

	const changes = 20
	before := w.reconciles.Load()
	for i := range changes {
		require.NoError(t, w.markReady(awaitObject.name, "nobody"+w.cast[awaitObject.name].uid[:i]))
		time.Sleep(10 * time.Millisecond)
	}
	w.awaitSilence(interval)
	assert.Less(t, w.reconciles.Load()-before, int64(changes/4))

	release := w.api.HoldWatches(targets)
	w.releasePatient()
	require.Positive(t, w.expireWatches(release))
	w.awaitEnds()
}

func TestVerdictOnlyConditionThatBlocksStopsNeitherTheCacheNorOtherOwners(t *testing.T) {
	t.Parallel()
	w := newWorld(t, verdictOnly)
	w.syncSubjects()
	w.create(awaitOwn)
	w.create(awaitObject)
	w.awaitEnds()
	w.awaitSilence(interval)

	blocked, letGo := make(chan struct{}, 1), make(chan struct{})
	w.inConditions.Store(new(func() {
		select {
		case blocked <- struct{}{}:
		default:
		}
		select {
		case <-letGo:
		case <-t.Context().Done():
		}
	}))
	require.NoError(t, w.markReady(awaitOwn.name, "nobody"))
	w.await("the condition is called", func() error { return unless(len(blocked) > 0) })
	w.release(awaitOwn.name)
	w.release(awaitObject.name)
	w.awaitReason(awaitObject.name, waitfor.ReasonMet)
	w.await("the cache has the blocked owner's subject", func() error {
		var subject corev1.ConfigMap
		require.NoError(t, w.operators[0].GetCache().Get(t.Context(), w.key(awaitOwn.name), &subject))
		return unless(subject.Data["readyFor"] == string(w.cast[awaitOwn.name].uid))
	})

	close(letGo)
	w.awaitEnds()
}

func TestVerdictOnlyConditionThatPanicsWakesTheOwner(t *testing.T) {
	t.Parallel()
	w := newWorld(t, verdictOnly)
	w.syncSubjects()
	w.create(awaitOwn)
	w.awaitEnds()
	w.awaitSilence(interval)

	w.inConditions.Store(new(func() {
		w.inConditions.Store(nil)
		panic("injected")
	}))
	w.release(awaitOwn.name)
	w.awaitEnds()
	assert.Nil(t, w.inConditions.Load())
}
