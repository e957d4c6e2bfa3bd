package faults

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/waitfor"
)

// Each test here shows a limit that docs/reliability.md states.

func TestLimitOnlyStoreStatusSavesBeforeAPollBlocks(t *testing.T) {
	t.Parallel()
	for store, want := range map[waitfor.Store]string{waitfor.StoreStatus: waitfor.ReasonWaiting, waitfor.StoreCaller: ""} {
		w := newWorld(t, setup{store: store})
		w.create(polled)
		w.awaitLog("Polling")
		assert.Equal(t, want, standingOf(w.mustGet(polled.name)).Reason)
	}
}

func TestLimitStoreMemoryStartsAgainWithTheProcess(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{store: waitfor.StoreMemory})
	w.create(expiring)
	w.awaitLog("Wait timed out")
	w.operators[0].kill()
	restarted := time.Now()
	w.awaitLog("Wait timed out")
	assert.GreaterOrEqual(t, time.Since(restarted), expiring.timeout)
	assert.Len(t, w.operators[0].Log.Lines("Wait started"), 1)
	assert.Zero(t, w.api.Count(writes))
}

func TestLimitProbeThatIgnoresItsContextBlocksItsWorker(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{workers: 1})
	expired, letGo := make(chan struct{}), make(chan struct{})
	w.spoilProbes(func(ctx context.Context) error {
		w.mendProbes()
		<-ctx.Done()
		close(expired)
		select {
		case <-letGo:
		case <-t.Context().Done():
		}
		return nil
	})
	deaf := role{name: "deaf", subject: aProbe, timeout: interval}
	w.create(deaf)
	w.await("the Probe's context ends", func() error { return closed(expired) })
	w.create(awaitObject)
	w.awaitSilence(time.Second)
	assert.Zero(t, w.api.Count(writes), "neither the timeout nor the other owner's wait is saved")

	close(letGo)
	w.awaitEnds()
}

func TestLimitEventsAreBestEffort(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	events := testbed.Match{Resource: "events"}
	w.api.Intercept(events, testbed.Times(1, testbed.Fail(http.StatusInternalServerError)))
	w.waitThenMeet(awaitObject)

	var sent eventsv1.EventList
	w.await("an Event is sent", func() error {
		require.NoError(t, testbed.Client().List(t.Context(), &sent, client.InNamespace(w.namespace)))
		return unless(len(sent.Items) > 0)
	})
	require.Len(t, sent.Items, 1, "the first is not sent again")
	assert.Equal(t, waitfor.ReasonMet, sent.Items[0].Reason)
}

func TestLimitTimeoutIsSavedOnlyOnceTheOwnersCacheCatchesUp(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	held := make(chan func(), 1)
	w.api.Intercept(statusWrites, testbed.Times(1, func(_ context.Context, _ testbed.Request, send testbed.Send) (*http.Response, error) {
		held <- w.api.HoldWatches(testbed.Match{Resource: "owners"})
		return send()
	}))
	r := role{name: "late", subject: aProbe, timeout: soon}
	w.create(r)
	first := w.awaitReason(r.name, waitfor.ReasonWaiting)
	w.await("the deadline passes", func() error { return unless(time.Since(first.Since) > r.timeout) })
	w.awaitReconciles(2)
	assert.Equal(t, first, standingOf(w.mustGet(r.name)))

	(<-held)()
	assert.Equal(t, first.Since, w.awaitReason(r.name, waitfor.ReasonTimedOut).Since)
}

func TestLimitDeadlineRunsWhileChecksFail(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	w.spoilProbes(func(context.Context) error { return errors.New("no answer") })
	r := role{name: "unlucky", subject: aProbe, every: interval, timeout: soon}
	w.create(r)
	w.release(r.name)
	w.awaitReason(r.name, waitfor.ReasonTimedOut)
	w.awaitReconciles(3)
	w.mendProbes()
	w.awaitEnds()
}

func TestLimitFailedCheckEndsAMetWait(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	w.create(awaitProbe)
	first := w.awaitReason(awaitProbe.name, waitfor.ReasonWaiting)
	w.release(awaitProbe.name)
	w.awaitEnds()

	w.spoilProbes(func(context.Context) error { return errors.New("no answer") })
	w.notify(awaitProbe.name)
	assert.True(t, w.awaitReason(awaitProbe.name, waitfor.ReasonCheckFailed).Since.After(first.Since))
	w.mendProbes()
	w.awaitEnds()
}

func TestLimitCachedReadinessCanBeStale(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	w.syncSubjects()
	w.waitThenMeet(awaitObject)
	w.await("the cache has the ready subject", func() error {
		var subject corev1.ConfigMap
		err := w.operators[0].GetCache().Get(t.Context(), w.key(awaitObject.name), &subject)
		return errors.Join(err, unless(subject.Data["readyFor"] == string(w.cast[awaitObject.name].uid)))
	})
	w.awaitSilence(interval)

	w.cast[awaitObject.name].unruly.Store(true)
	release := w.api.HoldWatches(testbed.Match{Resource: "configmaps"})
	w.deleteSubject(awaitObject.name)
	w.notify(awaitObject.name)
	w.awaitSilence(time.Second)
	assert.Equal(t, waitfor.ReasonMet, standingOf(w.mustGet(awaitObject.name)).Reason)
	release()
	w.awaitReason(awaitObject.name, waitfor.ReasonWaiting)
}

func TestLimitPauseThatNoOperatorSeesStopsNoClock(t *testing.T) {
	t.Parallel()
	s := newTimedScene(t)
	s.startWait(waitfor.Wait{Timeout: 10 * time.Minute, Key: "a key"})
	s.awaitWait(waitfor.ReasonWaiting)
	s.op.Restart(func() {
		s.patch(s.owner(), `{"spec":{"suspend":true}}`)
		s.clock.Step(time.Hour)
		s.patch(s.owner(), `{"spec":{"suspend":false}}`)
	})
	s.awaitWait(waitfor.ReasonTimedOut, field("since", 0))
}

func TestLimitStableForMissesABreakWhileTheOperatorIsDown(t *testing.T) {
	t.Parallel()
	s := newTimedScene(t)
	s.startWait(waitfor.Wait{StableFor: 10 * time.Minute})
	s.setReady(true)
	s.awaitWait(waitfor.ReasonWaiting, field("metSince", 0))
	s.op.Restart(func() {
		s.setReady(false)
		s.clock.Step(10 * time.Minute)
		s.setReady(true)
	})
	s.awaitWait(waitfor.ReasonMet)
}

// awaitLog waits for a line of the operator that is running.
func (w *world) awaitLog(text string) {
	w.t.Helper()
	w.await("the log says "+text, func() error { return unless(len(w.operators[0].Log.Lines(text)) > 0) })
}
