package watch

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/feed"
)

var (
	errThrottled = apierrors.NewTooManyRequests("throttled", 0)
	metAlready   = Query{WaitState: WaitState{IsMet: true, MayUndoMet: true}}
)

// inEitherSource runs a test whose object x, with the given labels, is read from the cache, and one in which it is not.
func inEitherSource(t *testing.T, test func(t *testing.T, r *rig, labels string)) {
	for source, labels := range map[string]string{"cached": "app=shop,cached=yes", "direct": "app=shop"} {
		t.Run(source, func(t *testing.T) {
			inRig(t, func(t *testing.T, r *rig) {
				r.cacheOnlyLabelled()
				r.store("x", "ready=yes", labels).toAll()
				test(t, r, labels)
			})
		})
	}
}

func (r *rig) beginOutage() {
	r.refuse(errThrottled)
	r.cutStreams()
	time.Sleep(3 * time.Second)
}

func (r *rig) endOutage() {
	r.refuse(nil)
	time.Sleep(30 * time.Second)
}

func TestAMetWaitOutlastsABreakUntilTheGraceIsOver(t *testing.T) {
	inEitherSource(t, func(t *testing.T, r *rig, _ string) {
		a, b := r.owner("a"), r.owner("b")
		require.True(t, a.isMet("x", Query{}))
		require.Equal(t, condition.Met, b.tally(Query{}).State)
		r.beginOutage()
		time.Sleep(feed.Grace - 10*time.Second)
		assert.False(t, a.wasWoken() || b.wasWoken())
		assert.True(t, a.isMet("x", metAlready))
		assert.Equal(t, condition.Met, b.tally(metAlready).State)

		time.Sleep(10 * time.Second)
		assert.True(t, a.wasWoken() && b.wasWoken())
		_, err := a.read("x", metAlready)
		require.ErrorIs(t, err, errThrottled)
		r.endOutage()
		assert.True(t, a.wasWoken())
		assert.True(t, a.isMet("x", Query{}))
	})
}

func TestAMetWaitOutlastsTheGraceWhileReadsSucceed(t *testing.T) {
	inEitherSource(t, func(t *testing.T, r *rig, labels string) {
		a := r.owner("a")
		require.True(t, a.isMet("x", Query{}))
		r.refusesWatches.Store(true)
		r.cutStreams()
		time.Sleep(feed.Grace)
		require.True(t, a.wasWoken())
		require.True(t, a.isMet("x", metAlready))
		r.store("x", "ready=no", labels)
		time.Sleep(feed.Grace)
		require.True(t, a.wasWoken())
		_, err := a.read("x", metAlready)
		assert.ErrorContains(t, err, "grant the operator")
	})
}

func TestNothingBecomesMetFromWhatWasKnownBeforeABreak(t *testing.T) {
	inEitherSource(t, func(t *testing.T, r *rig, labels string) {
		a := r.owner("a")
		require.True(t, a.isMet("x", noticeBreaks))
		r.beginOutage()
		r.store("x", "ready=no", labels)
		assert.True(t, a.wasWoken(), "it is yet to be stable")
		_, err := a.read("x", noticeBreaks)
		require.ErrorIs(t, err, errThrottled)
		r.endOutage()
		assert.False(t, a.isMet("x", noticeBreaks), "the informer is not back yet")
	})
}

func TestAfterAGapOnlyTheOwnersOfWhatHasChangedAreWoken(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.cacheOnlyLabelled()
		r.store("same", "ready=yes", "app=shop")
		r.store("changed", "ready=yes", "")
		r.store("deleted", "ready=yes", "")
		owners := map[string]owner{"same": r.owner("same"), "changed": r.owner("changed"), "deleted": r.owner("deleted")}
		for name, o := range owners {
			require.True(t, o.isMet(name, Query{}))
		}
		selecting := r.owner("selecting")
		require.Equal(t, condition.Met, selecting.tally(Query{}).State)

		r.beginOutage()
		r.store("changed", "ready=no", "")
		r.remove("deleted")
		r.endOutage()
		for name, o := range owners {
			assert.Equal(t, name != "same", o.wasWoken(), name)
		}
		assert.False(t, selecting.wasWoken())

		r.beginOutage()
		r.store("joined", "ready=no", "app=shop")
		r.endOutage()
		assert.True(t, selecting.wasWoken())
	})
}

func TestAChangeInAGapCountsAsABreakUntilTheWaitIsMet(t *testing.T) {
	for title, tc := range map[string]struct{ isChanged, isMet, want bool }{
		"unchanged": {}, "changed": {isChanged: true, want: true}, "changed once it is met": {isChanged: true, isMet: true},
	} {
		inRig(t, func(t *testing.T, r *rig) {
			r.cacheOnlyLabelled()
			r.store("x", "ready=yes", "")
			a, q := r.owner("a"), noticeBreaks
			q.IsMet = tc.isMet
			require.True(t, a.isMet("x", q))
			r.beginOutage()
			if tc.isChanged {
				r.store("x", "ready=yes,tick=1", "")
			}
			r.endOutage()
			result, err := a.read("x", q)
			require.NoError(t, err)
			assert.Equal(t, tc.want, result.SawBreak, title)
		})
	}
}

func TestABrokenFeedBacksOff(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.store("x", "ready=yes", "").toAll()
		require.True(t, r.owner("a").isMet("x", Query{}))
		r.beginOutage()
		before := r.server.versionReads.Load()
		time.Sleep(time.Minute)
		assert.InDelta(t, 5, r.server.versionReads.Load()-before, 1)
	})
}
