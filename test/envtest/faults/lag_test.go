package faults

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/waitfor"
)

// These tests keep the cache of subjects behind what the API server has told a wait.

// informerOfSubjects leaves out the waiter's own watches, which are for metadata.
func (w *world) informerOfSubjects() testbed.Match {
	return testbed.Match{Resource: "configmaps", Namespace: w.namespace, Where: func(r testbed.Request) bool { return !r.IsForMetadata }}
}

// The check at the deadline asks the API server. The reconcile that its status
// write causes must not undo that from a cache that is still behind.
func TestWaitMetAtItsDeadlineStaysMetWhileTheCacheLags(t *testing.T) {
	t.Parallel()
	for _, r := range []role{awaitObject, awaitList} {
		t.Run(r.name, func(t *testing.T) {
			w := newWorld(t, setup{})
			r.timeout = never
			w.holdSubjects()
			w.create(r)
			w.awaitEnds()
			w.release(r.name)
			w.jump(r.name, never)
			w.awaitLog("Wait met")
			w.awaitSilence(time.Second)
			assert.Equal(t, waitfor.ReasonMet, standingOf(w.mustGet(r.name)).Reason)
		})
	}
}

// An object that comes and goes between two lists causes no event at all.
func TestAbsenceIsNoticedThoughTheCacheNeverSawTheObject(t *testing.T) {
	t.Parallel()
	kinds := crowd{t: t}
	defer kinds.wait()
	for _, r := range []role{{name: "object", subject: noObject}, {name: "list", subject: noList}} {
		kinds.run(r.name, func(t *testing.T) {
			w := newWorld(t, setup{specOnly: true})
			w.syncSubjects()
			t.Cleanup(w.api.HoldWatches(w.informerOfSubjects()))
			w.waitThenMeet(r)
		})
	}
}

func TestFailedCheckDoesNotLetALaggingCacheUndoAMetWait(t *testing.T) {
	t.Parallel()
	kinds := crowd{t: t}
	defer kinds.wait()
	for _, r := range []role{awaitObject, awaitList, {name: "no-object", subject: noObject}, {name: "no-list", subject: noList}} {
		kinds.run(r.name, func(t *testing.T) {
			w := newWorld(t, setup{})
			w.createSubject(r.name)
			finishSync := w.halfSyncSubjects()
			w.waitThenMeet(r)
			finishSync()

			// Without the waiter's own watch, the check of a new generation fails.
			mend := w.api.Intercept(testbed.Match{Resource: "configmaps"}, testbed.Fail(http.StatusForbidden))
			w.api.CutWatches(testbed.Match{Resource: "configmaps", Where: func(r testbed.Request) bool { return r.IsForMetadata }})
			w.await("the watch is refused", func() error { return unless(w.api.Count(testbed.Match{Code: http.StatusForbidden}) > 0) })
			w.patchOwner(r.name, `{"spec":{"value":"changed"}}`)
			w.awaitReason(r.name, waitfor.ReasonCheckFailed)
			mend()
			w.awaitEnds()
		})
	}
}

func TestCacheThatSyncsLateShowsNothingOlderThanWasRead(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	w.create(awaitProbe)
	w.awaitEnds()
	finishSync := w.halfSyncSubjects()
	w.createSubject("late")
	reader := w.operators[0].waiter.Begin(w.mustGet(awaitProbe.name)).Reader()

	require.NoError(t, reader.Get(t.Context(), w.key("late"), &corev1.ConfigMap{}))
	finishSync()
	assert.NoError(t, reader.Get(t.Context(), w.key("late"), &corev1.ConfigMap{}))
}

// syncSubjects waits until the operator's cache of ConfigMaps is full.
func (w *world) syncSubjects() {
	w.await("the cache syncs", func() error {
		return w.operators[0].GetCache().List(w.t.Context(), &corev1.ConfigMapList{})
	})
}

// holdSubjects freezes that cache for the rest of the test.
func (w *world) holdSubjects() {
	w.syncSubjects()
	w.t.Cleanup(w.api.HoldWatches(testbed.Match{Resource: "configmaps"}))
}

// halfSyncSubjects fills and freezes that cache for one namespace, and keeps the
// other from listing. Once finish has let it, the cache counts as synced, but is old.
func (w *world) halfSyncSubjects() (finish func()) {
	finished := make(chan struct{})
	w.api.Intercept(testbed.Match{Resource: "configmaps", Namespace: w.elsewhere},
		func(ctx context.Context, _ testbed.Request, send testbed.Send) (*http.Response, error) {
			select {
			case <-finished:
				return send()
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		})
	w.await("one namespace's cache syncs", func() error {
		return w.operators[0].GetCache().List(w.t.Context(), &corev1.ConfigMapList{}, client.InNamespace(w.namespace))
	})
	w.t.Cleanup(w.api.HoldWatches(w.informerOfSubjects()))
	return func() {
		close(finished)
		w.syncSubjects()
		w.awaitSilence(interval) // Handlers sync after their informer.
	}
}
