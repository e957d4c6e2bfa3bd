package watch

import (
	"cmp"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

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

func TestABreakOfAnUncachedSelectionIsToldByEachObjectsChanges(t *testing.T) {
	const ready, unready, shop = "ready=yes", "ready=no", "app=shop"
	touch := func(names ...string) func(*rig) {
		return func(r *rig) {
			for _, name := range names {
				old := r.server.objects[name]
				r.store(name, labels.Set(old.Data).String(), shop).toAll()
			}
		}
	}
	for title, tc := range map[string]struct {
		// quorum is 0 where all must be ready. byField leaves out the objects that are not.
		quorum  int
		byField bool
		change  func(*rig)
		isBreak bool
	}{
		"each member changes once":        {change: touch("x", "y")},
		"each of a quorum changes once":   {quorum: 2, change: touch("x", "y", "spare", "other")},
		"unselected objects change once":  {byField: true, change: touch("x", "spare", "other")},
		"a member changes twice":          {change: touch("x", "y", "x"), isBreak: true},
		"an unselected one changes twice": {byField: true, change: touch("spare", "spare"), isBreak: true},
		"the second event is yet to come": {isBreak: true, change: func(r *rig) {
			r.store("x", unready, shop).toAll()
			r.store("x", ready, shop)
		}},
		"a member is replaced": {isBreak: true, change: func(r *rig) {
			r.remove("x").toAll()
			r.store("x", ready, shop).toAll()
		}},
		"one is created and deleted": {byField: true, isBreak: true, change: func(r *rig) {
			r.store("z", ready, shop).toAll()
			r.remove("z").toAll()
		}},
		"one gains and loses the label": {isBreak: true, change: func(r *rig) {
			r.store("z", unready, shop).toAll()
			r.store("z", unready, "").toAll()
		}},
		"a quorum is lost and made up by another": {quorum: 2, isBreak: true, change: func(r *rig) {
			r.remove("x").toAll()
			r.store("spare", ready, shop).toAll()
		}},
		"a quorum lasts while others come and go": {quorum: 1, change: func(r *rig) {
			r.remove("x").toAll()
			r.store("spare", ready, shop).toAll()
		}},
		"a member changes in a gap": {isBreak: true, change: func(r *rig) {
			r.beginOutage()
			r.store("x", ready, shop)
			r.endOutage()
		}},
	} {
		t.Run(title, func(t *testing.T) {
			inRig(t, func(t *testing.T, r *rig) {
				r.loadedAt = time.Now().Add(time.Hour)
				r.store("x", ready, shop)
				r.store("y", ready, shop)
				what := Selection{IsQuorum: tc.quorum > 0, Sum: func(c Counts) condition.State {
					if c.Met < cmp.Or(tc.quorum, c.Total) {
						return condition.Pending
					}
					return condition.Met
				}}
				what.Options = client.ListOptions{Namespace: "ns", LabelSelector: labels.SelectorFromSet(labels.Set{"app": "shop"})}
				if tc.byField {
					what.Options.FieldSelector = fields.OneTermEqualSelector("ready", "yes")
				}
				if tc.byField || what.IsQuorum {
					r.store("spare", unready, shop)
					r.store("other", unready, shop)
				}
				a, q := r.owner("a"), noticeBreaks
				q.Condition = isReady
				sawBreak := func() bool {
					tally, err := a.Selection(t.Context(), &corev1.ConfigMapList{}, what, q)
					require.NoError(t, err)
					require.Equal(t, condition.Met, tally.State)
					return tally.SawBreak
				}
				require.False(t, sawBreak())
				tc.change(r)
				assert.Equal(t, tc.isBreak, sawBreak())
			})
		})
	}
}

func TestATrackerTakesTooManyChangedObjectsForABreak(t *testing.T) {
	tracker := newTracker(&noticeBreaks)
	for i := range maxBacklog + 2 {
		tracker.noteUnjudgedLocked(client.ObjectKey{Name: strconv.Itoa(i)}, "1")
	}
	assert.True(t, tracker.sawBreak)
	assert.Empty(t, tracker.unjudgedVersions)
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
