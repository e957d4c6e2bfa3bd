package waitfor_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/waitfor"
)

// erase removes the state of all waits, wherever it is, and reports whether there was any.
func (r *rig) erase() bool {
	owner := r.owner()
	switch {
	case len(owner.Status.Conditions) > 0:
		owner.Status.Conditions = nil
		require.NoError(r.t, r.client.Status().Update(r.t.Context(), owner))
	case len(owner.Annotations) > 0:
		owner.Annotations = nil
		require.NoError(r.t, r.client.Update(r.t.Context(), owner))
	default:
		return false
	}
	return true
}

var storingStores = []waitfor.Store{waitfor.StoreStatus, waitfor.StoreAnnotation}

func TestWaitsThatAreErasedInEveryReconcileGoOnFromMemory(t *testing.T) {
	for _, store := range storingStores {
		synctest.Test(t, func(t *testing.T) {
			r, once := newRig(t, waitfor.WithStore(store)), &dial{state: condition.Met}
			waits := []waitfor.Wait{
				{Name: "Once", For: once.subject(), Once: true},
				{Name: "Paced", For: fixed(condition.Pending), Mode: every(time.Second), Timeout: time.Hour},
				{Name: "Awaited", For: fixed(condition.Pending), Timeout: 20 * time.Second},
			}
			writes := 0
			for range 20 {
				assert.False(t, r.until(waits...).TimedOut())
				if r.erase() {
					writes++
				}
				time.Sleep(time.Second)
			}
			assert.LessOrEqual(t, writes, 3)
			assert.True(t, r.until(waits...).TimedOut())
			assert.Equal(t, 2, once.calls, "the first removal may have been meant")
		})
	}
}

func TestWhichRemovalsRestartAWait(t *testing.T) {
	for history, isRestarted := range map[string]bool{
		"remove":                           true,
		"remove, remove":                   false,
		"remove, time out, remove":         true,
		"remove, new key, remove":          true,
		"remove, restart, remove":          true,
		"remove, remove, remove":           false,
		"remove, remove, time out, remove": false,
		"remove, remove, new key, remove":  true,
	} {
		for _, store := range storingStores {
			synctest.Test(t, func(t *testing.T) {
				r, wait := newRig(t, waitfor.WithStore(store)), waitfor.Wait{Name: "A", For: fixed(condition.Pending), Timeout: time.Hour}
				out := r.until(wait)
				for event := range strings.SplitSeq(history, ", ") {
					time.Sleep(10 * time.Minute) // No clock decides it.
					switch event {
					case "remove":
						r.erase()
					case "time out":
						time.Sleep(time.Hour)
					case "new key":
						wait.Key = "new"
					case "restart":
						r.restart()
					}
					out = r.until(wait)
				}
				result, _ := out.Result()
				assert.Equal(t, isRestarted, result.RequeueAfter == time.Hour, history)
			})
		}
	}
}

func TestWaitersThatShareANameEachKeepTheirWait(t *testing.T) {
	for _, store := range storingStores {
		synctest.Test(t, func(t *testing.T) {
			r, once := newRig(t, waitfor.WithStore(store)), &dial{state: condition.Met}
			other := waitfor.NewForClient(r.client, "other", r.opts...)
			writes := 0
			for second := range 100 {
				version := r.owner().ResourceVersion
				assert.True(t, other.Until(t.Context(), r.owner(), waitfor.Wait{Name: "A", For: once.subject(), Once: true, Key: "theirs"}).Met())
				assert.Equal(t, time.Hour-time.Duration(second)*time.Second, r.requeue(r.until(waitfor.Wait{Name: "A", For: fixed(condition.Pending), Timeout: time.Hour})))
				if r.owner().ResourceVersion != version {
					writes++
				}
				time.Sleep(time.Second)
			}
			assert.Less(t, writes, 10)
			assert.Equal(t, 1, once.calls)
		})
	}
}

func TestOwnWriteWhoseReplyWasLostIsNobodyElsesDoing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, d := newRig(t), &dial{state: condition.Pending}
		wait := waitfor.Wait{Name: "A", For: d.subject(), Mode: every(time.Minute), Timeout: time.Hour}
		r.until(wait)
		time.Sleep(time.Minute)
		stale := r.owner()
		d.state, r.loseReply = condition.Met, errors.New("the connection has dropped")
		r.until(wait)
		d.state, r.loseReply = condition.Pending, nil
		r.waiter.Until(t.Context(), stale, wait)

		r.until(wait)
		assert.Equal(t, 3, d.calls, "the next attempt is not due")
		assert.Equal(t, 1, r.progress().Attempt)
	})
}
