package watch

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestACachedObjectCostsNoRequestAfterItsFirstRead(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.store("x", "ready=no", "").toAll()
		a := r.owner("a")
		require.False(t, a.isMet("x", Query{}))
		r.requests()
		time.Sleep(time.Minute)
		r.store("x", "ready=yes", "").toAll()
		assert.True(t, a.wasWoken())
		assert.True(t, a.isMet("x", Query{}))
		assert.Zero(t, r.requests())
		assert.False(t, r.isWatchingDirectly())
	})
}

func TestAMissingObjectCostsOneReadWhenItAppears(t *testing.T) {
	for title, deliver := range deliveries {
		t.Run(title, func(t *testing.T) {
			inRig(t, func(t *testing.T, r *rig) {
				a := r.owner("a")
				require.False(t, a.isMet("x", Query{}))
				r.requests()
				require.False(t, a.isMet("x", Query{}))
				assert.Zero(t, r.requests(), "the answer stands until an event")

				deliver(r.store("x", "ready=yes", ""))
				require.True(t, a.wasWoken())
				require.True(t, a.isMet("x", Query{}))
				assert.LessOrEqual(t, r.requests(), 1)
			})
		})
	}
}

func TestCachedMembersCostNoList(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.store("x", "ready=no", "app=shop").toAll()
		r.store("y", "ready=no", "app=shop").toAll()
		a := r.owner("a")
		a.tally(verdictOnly)
		r.requests()
		r.store("y", "ready=yes", "app=shop").toAll()
		r.remove("y").toAll()
		time.Sleep(time.Second)
		a.tally(verdictOnly)
		assert.Zero(t, r.requests())
	})
}

func TestOwnersShareTheReadsOfOneObject(t *testing.T) {
	for _, set := range []string{"cached=yes", ""} {
		inRig(t, func(t *testing.T, r *rig) {
			r.cacheOnlyLabelled()
			r.store("x", "ready=yes", set).toAll()
			var owners []owner
			for i := range 20 {
				owners = append(owners, r.owner(strconv.Itoa(i)))
				require.True(t, owners[i].isMet("x", Query{}))
			}
			r.requests()
			r.store("x", "ready=no", set).toAll()
			for _, o := range owners {
				require.False(t, o.isMet("x", Query{WaitState: WaitState{MayUndoMet: true}}))
			}
			assert.LessOrEqual(t, r.requests(), 1, set)
		})
	}
}

func TestARestartDoesNotAskForWhatTheInformerIsLoading(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		const owners, loading = 500, 5 * time.Second
		for i := range owners {
			r.store(strconv.Itoa(i), "ready=no", "").toAll()
		}
		r.loadedAt = time.Now().Add(loading)
		for i := range owners {
			name := strconv.Itoa(i)
			require.False(t, r.owner(name).isMet(name, Query{WaitState: WaitState{IsResumed: true}}))
		}
		const firstPageList = 1
		assert.LessOrEqual(t, r.requests(), int((loading-syncWait)/loadingWait)+firstPageList)
	})
}
