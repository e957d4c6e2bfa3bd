package dependent_test

import (
	"context"
	"fmt"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/waitfor"
)

func TestErrorThatIsANilPointerFailsOnlyItsStep(t *testing.T) {
	var nilPointer *url.Error
	for _, mistake := range []error{nilPointer, fmt.Errorf("wrapped: %w", nilPointer)} {
		f := newFixture(t,
			external("External", resource{ensure: func(context.Context) (string, condition.Verdict, error) {
				return "", met, mistake
			}}),
			dependent.Do("Do", func(context.Context, *App) (condition.Verdict, error) { return met, mistake }, waitfor.Await()),
			dependent.Object("Object", &corev1.ConfigMap{}, func(context.Context, *App) (*corev1.ConfigMap, error) {
				return nil, mistake
			}),
			configMap("Sound", "sound"))
		assert.Equal(t, map[string]dependent.StepState{
			"External": dependent.StepErrored, "Do": dependent.StepErrored, "Object": dependent.StepErrored,
			"Sound": dependent.StepReady,
		}, states(f.reconcile()))
	}
}

func TestStepWithOnceIsNotReadyForAsLongAsItLoops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, configMap("Config", "config").Once())
		undoAndReconcile := func() dependent.Report {
			config := &corev1.ConfigMap{}
			require.True(t, f.has(config, "config"))
			config.Data = map[string]string{"value": "theirs"}
			require.NoError(t, f.client.Update(t.Context(), config))
			return f.reconcile()
		}
		require.True(t, f.reconcile().Met())
		for range 5 {
			require.True(t, undoAndReconcile().Met())
		}
		for round := range 4 {
			assert.False(t, undoAndReconcile().Met(), "while the write is held")
			time.Sleep(time.Second << round)
			assert.False(t, f.reconcile().Met(), "after the write")
		}
		time.Sleep(time.Minute)
		assert.True(t, f.reconcile().Met())
	})
}

func TestPollDoesNotBlockForAKindThatHasGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, isGone := newFixture(t), false
		f.client = interceptor.NewClient(f.client.(client.WithWatch), interceptor.Funcs{
			List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
				if isGone {
					return &meta.NoKindMatchError{GroupKind: schema.GroupKind{Kind: "ConfigMap"}}
				}
				return c.List(ctx, list, opts...)
			}})
		f.restart(configMap("Config", "config").Mode(waitfor.Poll(time.Second)).Timeout(time.Minute, waitfor.Fail()))
		require.True(t, f.reconcile().Met())

		isGone = true
		result, err := f.reconcile().Result()
		require.NoError(t, err)
		assert.Equal(t, "False/Waiting", f.says("Config"))
		assert.Equal(t, time.Second, result.RequeueAfter)
	})
}
