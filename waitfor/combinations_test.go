package waitfor_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/waitfor"
)

// otherCluster is as much of a cluster as a waiter from NewForClient uses.
type otherCluster struct {
	cluster.Cluster
	client client.Client
}

func (c *otherCluster) GetClient() client.Client    { return c.client }
func (c *otherCluster) GetAPIReader() client.Reader { return c.client }

// kindsOfWait each give a wait that is met 90 s on, if ConfigMap a is up from 80 s on.
var kindsOfWait = map[string]func(*rig) waitfor.Wait{
	"Time": func(*rig) waitfor.Wait { return waitfor.Wait{For: waitfor.Time(time.Now().Add(90 * time.Second))} },
	"Quorum": func(r *rig) waitfor.Wait {
		r.label("b", "up")
		r.label("c", "broken")
		return waitfor.Wait{For: waitfor.Quorum(&corev1.ConfigMapList{}, 2, isUp)}
	},
	"In": func(r *rig) waitfor.Wait {
		return waitfor.Wait{For: waitfor.In(&otherCluster{client: r.client}, configMap("a"))}
	},
	"StableFor": func(*rig) waitfor.Wait { return waitfor.Wait{For: configMap("a"), StableFor: 10 * time.Second} },
	"Once":      func(*rig) waitfor.Wait { return waitfor.Wait{For: configMap("a"), Once: true} },
	"RetryAfter": func(r *rig) waitfor.Wait {
		return waitfor.Wait{For: waitfor.Probe("cloud", func(ctx context.Context) (condition.Verdict, error) {
			cm := &corev1.ConfigMap{}
			require.NoError(r.t, r.client.Get(ctx, client.ObjectKey{Namespace: "shop", Name: "a"}, cm))
			return isUp.Evaluate(cm), waitfor.RetryAfter(5 * time.Second)
		})}
	},
}

var groupings = map[string]func(waitfor.Subject) waitfor.Subject{
	"alone":  func(s waitfor.Subject) waitfor.Subject { return s },
	"in All": func(s waitfor.Subject) waitfor.Subject { return waitfor.All(fixed(condition.Met), s) },
	"in Any": func(s waitfor.Subject) waitfor.Subject { return waitfor.Any(fixed(condition.Failed), s) },
}

// policyShows has what sets each policy's outcome apart, at a timeout.
var policyShows = map[waitfor.Policy]func(waitfor.Outcome, reconcile.Result, error) bool{
	waitfor.Fail():    func(_ waitfor.Outcome, _ reconcile.Result, err error) bool { return isTerminal(err) },
	waitfor.Retry():   func(_ waitfor.Outcome, _ reconcile.Result, err error) bool { return err != nil && !isTerminal(err) },
	waitfor.Proceed(): func(out waitfor.Outcome, _ reconcile.Result, err error) bool { return err == nil && out.Proceed() },
	waitfor.GiveUp(): func(out waitfor.Outcome, result reconcile.Result, err error) bool {
		return err == nil && !out.Proceed() && result.IsZero()
	},
	waitfor.RequeueAfter(time.Hour): func(_ waitfor.Outcome, result reconcile.Result, _ error) bool {
		return result.RequeueAfter == time.Hour
	},
}

func TestEveryKindOfWaitWorksInEveryModePolicyStoreAndGroup(t *testing.T) {
	for kind, build := range kindsOfWait {
		for grouping, group := range groupings {
			for _, store := range []waitfor.Store{waitfor.StoreStatus, waitfor.StoreCaller, waitfor.StoreMemory} {
				t.Run(fmt.Sprint(kind, " ", grouping, " store ", store), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						r := newRig(t, waitfor.WithStore(store), pausedByAnnotation)
						for _, mode := range modes(10 * time.Second) {
							for policy := range policyShows {
								r.label("a", "down")
								wait := build(r)
								wait.Name, wait.Key, wait.For = "A", fmt.Sprint(mode, policy), group(wait.For)
								wait.Mode, wait.OnTimeout, wait.Timeout = mode, policy, time.Minute
								timesOutAndRecovers(t, r, store, wait)
							}
						}
					})
				})
			}
		}
	}
}

// timesOutAndRecovers takes a wait of kindsOfWait through a pause, its deadline and success.
func timesOutAndRecovers(t *testing.T, r *rig, store waitfor.Store, wait waitfor.Wait) {
	began := time.Now()
	reconcileAt := func(offset time.Duration) waitfor.Outcome {
		time.Sleep(time.Until(began.Add(offset)))
		owner := r.owner()
		out := r.waiter.Until(t.Context(), owner, wait)
		if store == waitfor.StoreCaller {
			require.NoError(t, r.client.Status().Update(t.Context(), owner))
		}
		return out
	}
	if out := reconcileAt(0); time.Now().Equal(began) { // A Poll has blocked until its deadline.
		require.False(t, out.Proceed() || out.TimedOut(), wait.Key)
		r.annotate(true)
		reconcileAt(20 * time.Second)
		r.annotate(false)
		reconcileAt(30 * time.Second)
		require.False(t, reconcileAt(69*time.Second).TimedOut(), wait.Key)
	}
	out := reconcileAt(70 * time.Second)
	result, err := out.Result()
	require.True(t, out.TimedOut(), wait.Key)
	assert.True(t, policyShows[wait.OnTimeout](out, result, err), "%s: %v, %v", wait.Key, result, err)

	r.label("a", "up")
	reconcileAt(80 * time.Second)
	assert.True(t, reconcileAt(90*time.Second).Met(), wait.Key)
}

// A subject that names nothing as having met it would never become stable.
func TestEveryKindOfWaitCanBecomeStable(t *testing.T) {
	for kind, build := range kindsOfWait {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			r.label("a", "up")
			wait := build(r)
			wait.Name, wait.StableFor = "A", time.Minute
			time.Sleep(90 * time.Second)
			assert.False(t, r.until(wait).Met(), kind)
			time.Sleep(time.Minute)
			assert.True(t, r.until(wait).Met(), kind)
		})
	}
}
