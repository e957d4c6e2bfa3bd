package watch

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/feed"
	"github.com/kubewait/kubewait/internal/kube"
)

var (
	verdictOnly  = Query{Tracking: Tracking{VerdictOnly: true}}
	noticeBreaks = Query{Tracking: Tracking{NoticeBreaks: true}}
)

func TestWhenAVerdictFromMemoryNeedsTheAPIServer(t *testing.T) {
	undo := WaitState{MayUndoMet: true}
	for title, tc := range map[string]struct {
		verdictFacts
		want confirmation
	}{
		"it begins the wait":           {verdictFacts{}, comparison},
		"it resumes the wait":          {verdictFacts{WaitState: WaitState{IsResumed: true}}, noConfirmation},
		"it stays unmet":               {verdictFacts{last: readUnmet}, noConfirmation},
		"it times the wait out":        {verdictFacts{WaitState: WaitState{IsFinal: true}, last: readUnmet}, ownRead},
		"it undoes a met wait":         {verdictFacts{WaitState: undo, last: readMet}, sharedRead},
		"another leader found it met":  {verdictFacts{WaitState: WaitState{MayUndoAnothersMet: true}, last: readUnmet}, ownRead},
		"another alternative was met":  {verdictFacts{WaitState: WaitState{MayUndoMet: true, IsAlternative: true}, last: readUnmet}, noConfirmation},
		"it is met at the deadline":    {verdictFacts{WaitState: WaitState{IsFinal: true}, last: readUnmet, isMet: true}, noConfirmation},
		"it is met after a restart":    {verdictFacts{WaitState: undo, isMet: true}, noConfirmation},
		"a new object is met at once":  {verdictFacts{isMet: true, changedSinceStart: true}, comparison},
		"it is met by an absence":      {verdictFacts{last: readMet, isMet: true, dependsOnAbsence: true}, ownRead},
		"it is unmet by an absence":    {verdictFacts{last: readUnmet, dependsOnAbsence: true}, noConfirmation},
		"it stays met in a break":      {verdictFacts{isMet: true, dependsOnAbsence: true, feed: feed.Broken, mayUseKnown: true}, noConfirmation},
		"the break has lasted":         {verdictFacts{last: readMet, isMet: true, feed: feed.Overdue, mayUseKnown: true}, ownRead},
		"it gets met after an outage":  {verdictFacts{last: readMet, isMet: true, feed: feed.Recovered}, ownRead},
		"it stays met after an outage": {verdictFacts{last: readMet, isMet: true, feed: feed.Recovered, mayUseKnown: true}, noConfirmation},
		"it is met in another cluster": {verdictFacts{last: readMet, isMet: true, isRemote: true}, ownRead},
	} {
		assert.Equal(t, tc.want, tc.neededConfirmation(), title)
	}
}

// deliveries are the ways in which the event of a write can arrive.
var deliveries = map[string]func(write){
	"the stream is first":   func(w write) { w.toStreams().toInformer() },
	"the informer is first": func(w write) { w.toInformer().toStreams() },
	"the stream is silent":  func(w write) { w.toInformer() },
}

func TestAMissingObjectGoesToTheCacheOnceThatHoldsIt(t *testing.T) {
	for title, deliver := range deliveries {
		t.Run(title, func(t *testing.T) {
			inRig(t, func(t *testing.T, r *rig) {
				a := r.owner("a")
				require.False(t, a.isMet("x", Query{}))

				deliver(r.store("x", "ready=yes", ""))
				assert.True(t, a.wasWoken())
				assert.True(t, a.isMet("x", Query{}))
				time.Sleep(time.Minute)
				assert.False(t, r.isWatchingDirectly())
			})
		})
	}
}

func TestAnObjectThatLeavesTheCachesSelectorIsFollowed(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.cacheOnlyLabelled()
		r.store("x", "ready=no", "cached=yes").toAll()
		a := r.owner("a")
		require.False(t, a.isMet("x", verdictOnly))
		r.store("x", "ready=no", "").toAll()
		require.True(t, a.wasWoken())
		require.False(t, a.isMet("x", verdictOnly))
		r.store("x", "ready=yes", "").toAll()
		assert.True(t, a.wasWoken())
		assert.True(t, a.isMet("x", verdictOnly))
	})
}

func TestALaggingCacheNeverTakesAnOwnerBackInTime(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.store("x", "ready=no", "").toAll()
		a := r.owner("a")
		require.False(t, a.isMet("x", Query{}))
		between, ready := r.store("x", "ready=soon", ""), r.store("x", "ready=yes", "")
		require.True(t, a.isMet("x", Query{WaitState: WaitState{IsFinal: true}}))
		between.toAll()
		assert.True(t, a.isMet("x", Query{}))
		ready.toAll()
		assert.True(t, a.isMet("x", Query{}))
	})
}

func TestNothingOlderThanTheGivenVersionIsShown(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.store("x", "ready=yes", "").toAll()
		written := r.store("x", "ready=no", "").object.DeepCopy()
		require.NoError(t, r.owner("a").Get(t.Context(), client.ObjectKeyFromObject(written), written))
		assert.Equal(t, "no", written.Data["ready"])
	})
}

func TestAReadThatIsAheadOfItsEventWakesTheOtherOwners(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.cacheOnlyLabelled()
		r.store("x", "ready=no", "")
		a, b := r.owner("a"), r.owner("b")
		require.False(t, a.isMet("x", Query{}) || b.isMet("x", Query{}))
		ready := r.store("x", "ready=yes", "")
		require.True(t, a.isMet("x", Query{WaitState: WaitState{IsFinal: true}}))
		ready.toAll()
		assert.True(t, b.wasWoken())
		assert.False(t, a.wasWoken())
	})
}

func TestAnUpdateThatShowsNoChangeRevealsATransform(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.admit = func(obj *corev1.ConfigMap) *corev1.ConfigMap {
			delete(obj.Data, "ready")
			return obj
		}
		r.store("x", "user=shop", "").toAll()
		a := r.owner("a")
		require.False(t, a.isMet("x", verdictOnly))
		r.store("x", "user=shop,ready=yes", "").toAll()
		assert.True(t, a.wasWoken())
		require.True(t, a.isMet("x", verdictOnly))

		r.store("x", "user=bank,ready=yes", "").toAll()
		assert.False(t, a.wasWoken(), "the direct source judges events too")
		r.store("x", "user=bank", "").toAll()
		assert.True(t, a.wasWoken())
	})
}

func TestAnEventIsJudgedWithItsKind(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.store("x", "tick=1", "").toAll()
		a, q := r.owner("a"), verdictOnly
		q.Condition = condition.Func("has a kind", func(obj *corev1.ConfigMap) condition.Verdict {
			if obj.Kind == "ConfigMap" {
				return condition.Verdict{State: condition.Met}
			}
			return condition.Verdict{State: condition.Pending}
		})
		require.True(t, a.isMet("x", q))
		r.store("x", "tick=2", "").toAll()
		assert.False(t, a.wasWoken())
	})
}

func TestABreakBetweenTwoReadsIsSeen(t *testing.T) {
	for title, tc := range map[string]struct {
		labels      string
		secondIsDue bool
	}{
		"cached": {labels: "cached=yes"}, "direct": {}, "direct, before the second event": {secondIsDue: true},
	} {
		t.Run(title, func(t *testing.T) {
			inRig(t, func(t *testing.T, r *rig) {
				r.cacheOnlyLabelled()
				r.store("x", "ready=yes", tc.labels).toAll()
				a := r.owner("a")
				sawBreak := func() bool {
					result, err := a.read("x", noticeBreaks)
					require.NoError(t, err)
					return result.SawBreak
				}
				require.False(t, sawBreak())
				r.store("x", "ready=yes,tick=1", tc.labels).toAll()
				require.False(t, sawBreak())
				r.store("x", "ready=no", tc.labels).toAll()
				if second := r.store("x", "ready=yes", tc.labels); !tc.secondIsDue {
					second.toAll()
				}
				assert.True(t, sawBreak())
			})
		})
	}
}

func TestAWatchThatIsRefusedWakesItsOwners(t *testing.T) {
	for _, name := range []string{"cached", "missing"} {
		inRig(t, func(t *testing.T, r *rig) {
			r.store("cached", "ready=no", "").toAll()
			a := r.owner("a")
			require.False(t, a.isMet(name, Query{}))
			r.cutStreams()
			require.False(t, a.wasWoken(), "a watch that can be resumed wakes nobody")

			r.refuse(apierrors.NewForbidden(corev1.Resource("configmaps"), "", errors.New("revoked")))
			r.cutStreams()
			time.Sleep(2 * time.Second)
			require.True(t, a.wasWoken(), name)
			_, err := a.read(name, Query{})
			assert.ErrorContains(t, err, "grant the operator", name)
		})
	}
}

func TestReadsCarryOnAfterEtcdIsRestored(t *testing.T) {
	for _, set := range []string{"cached=yes", ""} {
		inRig(t, func(t *testing.T, r *rig) {
			r.cacheOnlyLabelled()
			r.server.version = 1000
			written := r.store("x", "ready=no", set).toAll().object.DeepCopy()
			a := r.owner("a")
			require.False(t, a.isMet("x", Query{}))

			r.server.version = 10
			r.store("x", "ready=earlier", set)
			r.cutStreams()
			a.wasWoken()
			result, err := a.Object(t.Context(), client.ObjectKeyFromObject(written), written, Query{Condition: isReady, WaitState: WaitState{IsFinal: true}})
			require.NoError(t, err)
			require.True(t, result.Exists)
			assert.Equal(t, "earlier", written.Data["ready"], set)

			r.store("x", "ready=yes", set).toStreams()
			assert.True(t, a.wasWoken(), set)
			assert.True(t, a.isMet("x", Query{}), set)
		})
	}
}

func TestAnObjectThatIsNoLongerReadLeavesMemory(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.cacheOnlyLabelled()
		r.store("x", "ready=yes", "")
		a := r.owner("a")
		kept := func() client.Object {
			time.Sleep(time.Minute)
			r.watches.index.mu.Lock()
			defer r.watches.index.mu.Unlock()
			return a.Subscriber.subscriptions[0].sharedReply.object
		}
		require.True(t, a.isMet("x", Query{}))
		require.NotNil(t, kept())
		a.Subscriber.reconcile.Store(new(types.UID("a later reconcile")))
		assert.Nil(t, kept())

		r.watches.index.Close(a.Subscriber)
		time.Sleep(time.Minute)
		assert.False(t, r.isWatchingDirectly())
	})
}

func TestAReadGoesOnAsSoonAsTheInformerHasLoaded(t *testing.T) {
	for title, checksContext := range map[string]bool{"by default": false, "with a client that refuses an ended context": true} {
		t.Run(title, func(t *testing.T) {
			inRig(t, func(t *testing.T, r *rig) {
				r.store("x", "ready=yes", "").toAll()
				r.loadedAt, r.checksContext = time.Now().Add(333*time.Millisecond), checksContext
				assert.True(t, r.owner("a").isMet("x", Query{}))
				assert.WithinRange(t, time.Now(), r.loadedAt, r.loadedAt.Add(syncPollInterval))
				assert.False(t, r.isWatchingDirectly())
			})
		})
	}
}

func TestAnInformerThatNeverLoadsStopsDelayingReads(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.loadedAt = time.Now().Add(time.Hour)
		a := r.owner("a")
		require.False(t, a.isMet("x", Query{}))
		time.Sleep(kube.RequestTimeout)
		r.store("x", "ready=yes", "").toStreams()
		assert.True(t, a.wasWoken())
		began := time.Now()
		assert.True(t, a.isMet("x", Query{}))
		assert.Zero(t, time.Since(began))
	})
}
