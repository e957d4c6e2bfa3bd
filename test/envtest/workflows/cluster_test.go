package workflows

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/testbed"
)

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

func configMapAt(namespace, name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: named(namespace, name)}
}

func create[T client.Object](t *testing.T, obj T) T {
	t.Helper()
	require.NoError(t, testbed.Client().Create(t.Context(), obj))
	return obj
}

func remove(t *testing.T, obj client.Object, opts ...client.DeleteOption) {
	t.Helper()
	require.NoError(t, testbed.Client().Delete(t.Context(), obj, opts...))
}

// patch changes obj as another manager would.
func patch[T client.Object](t *testing.T, obj T, mergePatch string) T {
	t.Helper()
	require.NoError(t, testbed.Client().Patch(t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(mergePatch)), client.FieldOwner("other")))
	return obj
}

// fetch returns the object that obj names as it is now, or false.
func fetch[T client.Object](t *testing.T, obj T) (T, bool) {
	t.Helper()
	return fetchFor(t.Context(), t, obj)
}

// fetchFor is fetch for a check of Eventually, which must not assert on its test.
func fetchFor[T client.Object](ctx context.Context, t require.TestingT, obj T) (T, bool) {
	gvk, err := testbed.Client().GroupVersionKindFor(obj)
	require.NoError(t, err)
	fresh := obj.DeepCopyObject().(T)
	if typed, err := testbed.Scheme.New(gvk); err == nil {
		if blank, ok := typed.(T); ok {
			fresh = blank
		}
	}
	err = testbed.Client().Get(ctx, client.ObjectKeyFromObject(obj), fresh)
	require.NoError(t, client.IgnoreNotFound(err))
	return fresh, err == nil
}

func get[T client.Object](t *testing.T, obj T) T {
	t.Helper()
	fresh, ok := fetch(t, obj)
	require.True(t, ok, "%T %s does not exist", obj, obj.GetName())
	return fresh
}

// intact asserts that each object exists and is not being deleted.
func intact(t *testing.T, objects ...client.Object) {
	t.Helper()
	for _, obj := range objects {
		assert.Nil(t, get(t, obj).GetDeletionTimestamp(), "%T %s", obj, obj.GetName())
	}
}

func absent(t *testing.T, obj client.Object) {
	t.Helper()
	_, exists := fetch(t, obj)
	assert.False(t, exists, "%T %s exists", obj, obj.GetName())
}

func await[T client.Object](t *testing.T, obj T, check func(*assert.CollectT, T)) (last T) {
	t.Helper()
	testbed.Eventually(t, func(c *assert.CollectT) {
		var ok bool
		last, ok = fetchFor(t.Context(), c, obj)
		require.True(c, ok, "%T %s does not exist", obj, obj.GetName())
		check(c, last)
	})
	return last
}

func awaitGone(t *testing.T, objects ...client.Object) {
	t.Helper()
	for _, obj := range objects {
		testbed.Eventually(t, func(c *assert.CollectT) {
			last, exists := fetchFor(t.Context(), c, obj)
			assert.False(c, exists, "%+v", last)
		})
	}
}

// awaitReason returns the message of a condition once it has the reason, for the current spec.
func awaitReason(t *testing.T, app *App, conditionType, reason string) (message string) {
	t.Helper()
	await(t, app, func(c *assert.CollectT, app *App) {
		found := meta.FindStatusCondition(app.Status.Conditions, conditionType)
		require.NotNil(c, found, "%s in %+v", conditionType, app.Status.Conditions)
		assert.Equal(c, reason, found.Reason, "%+v", app.Status.Conditions)
		assert.Equal(c, app.Generation, found.ObservedGeneration)
		message = found.Message
	})
	return message
}

func awaitReady(t *testing.T, app *App) {
	t.Helper()
	awaitReason(t, app, "Ready", "Met")
}

const (
	holdOn  = `{"metadata":{"finalizers":["example.com/hold"]}}`
	letGo   = `{"metadata":{"finalizers":null}}`
	turnOff = `{"spec":{"target":"off"}}`
	turnOn  = `{"spec":{"target":"on"}}`
)
