package watch

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubewait/kubewait/condition"
)

func TestCachedMembersAreJudged(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.store("x", "ready=no", "app=shop").toAll()
		r.store("y", "ready=no", "app=shop").toAll()
		a := r.owner("a")
		require.Equal(t, Counts{Total: 2}, a.tally(verdictOnly).Counts)
		r.store("y", "ready=yes", "app=shop").toAll()
		r.remove("y").toAll()
		assert.False(t, a.wasWoken())
		assert.Equal(t, Counts{Total: 1}, a.tally(verdictOnly).Counts)
	})
}

func TestASelectionIsMetOnlyByTheAPIServersList(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.store("x", "ready=no", "app=shop").toAll()
		a := r.owner("a")
		require.Equal(t, condition.Pending, a.tally(Query{}).State)
		r.store("x", "ready=yes", "app=shop").toAll()
		r.store("untold", "ready=no", "app=shop")
		assert.Equal(t, Counts{Total: 2, Met: 1}, a.tally(Query{}).Counts)
	})
}

func TestAMemberThatCameAndWentOutsideTheCacheIsABreak(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.cacheOnlyLabelled()
		r.store("x", "ready=yes", "app=shop,cached=yes").toAll()
		a := r.owner("a")
		require.Equal(t, condition.Met, a.tally(noticeBreaks).State)
		r.store("y", "ready=no", "app=shop").toAll()
		r.remove("y").toAll()
		assert.True(t, a.wasWoken())
		assert.True(t, a.tally(noticeBreaks).SawBreak)
	})
}

// The informer and the stream each lag at random, and the owners read at random. Once all
// events have come, an owner that reads whenever it is woken has the right verdict.
func TestOwnersEndWithTheRightVerdictWhateverTheOrderOfEvents(t *testing.T) {
	for seed := range uint64(200) {
		inRig(t, func(t *testing.T, r *rig) {
			random := rand.New(rand.NewPCG(seed, 0))
			r.cacheOnlyLabelled()
			type reader struct {
				owner
				query              Query
				isSelection, isMet bool
			}
			var readers []*reader
			read := func(o *reader, isFinal bool) {
				q := o.query
				if q.WaitState = (WaitState{IsFinal: isFinal, MayUndoMet: o.isMet}); o.isSelection {
					o.isMet = o.tally(q).State == condition.Met
				} else {
					o.isMet = o.owner.isMet("x", q)
				}
			}
			for i := range 4 {
				readers = append(readers, &reader{owner: r.owner(strconv.Itoa(i)), query: pick(random, Query{}, verdictOnly), isSelection: i%2 == 0})
				read(readers[i], false)
			}
			var writes []write
			informed, streamed := 0, 0
			for range 8 {
				for range 12 {
					switch name := pick(random, "x", "y"); random.IntN(7) {
					case 0, 1:
						writes = append(writes, r.store(name, pick(random, "ready=yes", "ready=no"), pick(random, "app=shop", "app=shop,cached=yes", "cached=yes")))
					case 2:
						if r.server.objects[name] != nil {
							writes = append(writes, r.remove(name))
						}
					case 3:
						for ; informed < len(writes) && random.IntN(3) > 0; informed++ {
							writes[informed].toInformer()
						}
					case 4:
						for ; streamed < len(writes) && random.IntN(3) > 0; streamed++ {
							writes[streamed].toStreams()
						}
					default:
						read(pick(random, readers...), random.IntN(4) == 0)
					}
				}
				for ; informed < len(writes); informed++ {
					writes[informed].toInformer()
				}
				for ; streamed < len(writes); streamed++ {
					writes[streamed].toStreams()
				}
				for isSettled := false; !isSettled; {
					isSettled = true
					for _, o := range readers {
						if o.wasWoken() {
							read(o, false)
							isSettled = false
						}
					}
				}
				allAreReady := true
				for _, obj := range r.server.objects {
					allAreReady = allAreReady && (obj.Labels["app"] == "" || obj.Data["ready"] == "yes")
				}
				x := r.server.objects["x"]
				for i, o := range readers {
					want := x != nil && x.Data["ready"] == "yes"
					if o.isSelection {
						want = allAreReady
					}
					require.Equal(t, want, o.isMet, "seed %d, owner %d", seed, i)
				}
			}
		})
	}
}
