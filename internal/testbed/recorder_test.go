package testbed_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
)

func recorded(t *testing.T) (*testbed.Recorder, client.WithWatch, string) {
	recorder := &testbed.Recorder{}
	c, err := client.NewWithWatch(recorder.Wrap(testbed.Config()), client.Options{Scheme: testbed.Scheme})
	require.NoError(t, err)
	return recorder, c, testbed.Namespace(t)
}

func TestRequestsAreRecordedInRBACTerms(t *testing.T) {
	t.Parallel()
	recorder, c, ns := recorded(t)
	ctx, owner := t.Context(), &ownerv1.Owner{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "a"}}
	require.NoError(t, c.Create(ctx, owner))
	require.NoError(t, c.Status().Update(ctx, owner))
	require.NoError(t, c.Patch(ctx, owner, client.MergeFrom(owner)))
	require.NoError(t, c.List(ctx, &ownerv1.OwnerList{}, client.InNamespace(ns)))
	require.NoError(t, c.DeleteAllOf(ctx, owner, client.InNamespace(ns)))
	require.Error(t, c.Get(ctx, client.ObjectKeyFromObject(owner), owner))
	require.NoError(t, c.Get(ctx, client.ObjectKey{Name: ns}, &corev1.Namespace{}))

	var lines []string
	for _, r := range recorder.List(testbed.Match{Where: func(r testbed.Request) bool { return r.Resource != "" }}) {
		lines = append(lines, r.String())
	}
	assert.Equal(t, []string{
		"create owners " + ns + "/: 201",
		"update owners/status " + ns + "/a: 200",
		"patch owners " + ns + "/a: 200",
		"list owners " + ns + "/: 200",
		"deletecollection owners " + ns + "/: 200",
		"get owners " + ns + "/a: 404",
		"get namespaces /" + ns + ": 200",
	}, lines)
	assert.Equal(t, 4, recorder.Count(testbed.Match{Verb: testbed.Write}))
	assert.Equal(t, 3, recorder.Count(testbed.Match{Verb: testbed.Write, Subresource: testbed.None}))
	assert.Equal(t, 2, recorder.Count(testbed.Match{Verb: testbed.Read, Resource: "owners"}))
	assert.Equal(t, 1, recorder.Count(testbed.Match{Name: "a", Code: http.StatusNotFound}))
	recorder.Reset()
	assert.Zero(t, recorder.Count(testbed.Match{}))
}

func TestWriteThatIsVisibleIsCountedThoughItsReplyIsLate(t *testing.T) {
	t.Parallel()
	recorder, c, ns := recorded(t)
	stored, done := make(chan struct{}), make(chan error)
	recorder.Intercept(testbed.Match{Verb: "create"}, func(_ context.Context, _ testbed.Request, send testbed.Send) (*http.Response, error) {
		defer time.Sleep(100 * time.Millisecond)
		defer close(stored)
		return send()
	})
	go func() {
		done <- c.Create(t.Context(), &ownerv1.Owner{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "a"}})
	}()

	<-stored
	assert.Equal(t, 1, recorder.Count(testbed.Match{Code: http.StatusCreated}))
	require.NoError(t, <-done)
}

func TestFaults(t *testing.T) {
	t.Parallel()
	dropped := func(err error) bool { return errors.Is(err, testbed.ErrDropped) }
	for name, tt := range map[string]struct {
		fault   testbed.Fault
		sees    func(error) bool
		stored  bool
		atLeast time.Duration
	}{
		"409":        {fault: testbed.Fail(http.StatusConflict), sees: apierrors.IsConflict},
		"429":        {fault: testbed.Fail(http.StatusTooManyRequests), sees: apierrors.IsTooManyRequests},
		"500":        {fault: testbed.Fail(http.StatusInternalServerError), sees: apierrors.IsInternalError},
		"drop":       {fault: testbed.Drop(), sees: dropped},
		"lost reply": {fault: testbed.LoseReply(), sees: dropped, stored: true},
		"delay":      {fault: testbed.Delay(time.Second), sees: func(err error) bool { return err == nil }, stored: true, atLeast: time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			recorder, c, ns := recorded(t)
			owner := testbed.CreateOwner(t, ns, "a", ownerv1.OwnerSpec{})
			patch := client.RawPatch("application/merge-patch+json", []byte(`{"spec":{"count":1}}`))
			recorder.Intercept(testbed.Match{}, testbed.Drop())() // removed at once
			recorder.Intercept(testbed.Match{Verb: "patch"}, testbed.Times(1, tt.fault))

			began := time.Now()
			err := c.Patch(t.Context(), owner, patch)

			assert.True(t, tt.sees(err), err)
			assert.GreaterOrEqual(t, time.Since(began), tt.atLeast)
			require.NoError(t, c.Get(t.Context(), client.ObjectKeyFromObject(owner), owner))
			assert.Equal(t, tt.stored, owner.Spec.Count == 1)
			assert.NoError(t, c.Patch(t.Context(), owner, patch))
		})
	}
}

func TestWatchesCanBeHeldAndCut(t *testing.T) {
	t.Parallel()
	recorder, c, ns := recorded(t)
	owners := testbed.Match{Resource: "owners"}
	first := testbed.CreateOwner(t, ns, "first", ownerv1.OwnerSpec{})
	w, err := c.Watch(t.Context(), &ownerv1.OwnerList{}, client.InNamespace(ns),
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: first.ResourceVersion}})
	require.NoError(t, err)
	defer w.Stop()
	next := func(limit time.Duration) watch.EventType {
		select {
		case event, open := <-w.ResultChan():
			if !open {
				return "closed"
			}
			return event.Type
		case <-time.After(limit):
			return "nothing"
		}
	}

	release := recorder.HoldWatches(owners)
	testbed.CreateOwner(t, ns, "held", ownerv1.OwnerSpec{})
	assert.EqualValues(t, "nothing", next(500*time.Millisecond))
	release()
	assert.Equal(t, watch.Added, next(testbed.Patience))

	recorder.HoldWatches(owners)
	testbed.CreateOwner(t, ns, "discarded", ownerv1.OwnerSpec{})
	assert.Zero(t, recorder.CutWatches(testbed.Match{Resource: "pods"}))
	assert.Equal(t, 1, recorder.CutWatches(owners))
	assert.EqualValues(t, "closed", next(testbed.Patience))
}
