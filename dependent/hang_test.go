package dependent_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
)

// hang returns only if ctx has a deadline. Otherwise synctest reports a deadlock.
func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestRequestThatIsNeverAnsweredEndsThePassWithAnError(t *testing.T) {
	for verb, funcs := range map[string]interceptor.Funcs{
		"list": {List: func(ctx context.Context, _ client.WithWatch, _ client.ObjectList, _ ...client.ListOption) error {
			return hang(ctx)
		}},
		"apply": {Apply: func(ctx context.Context, _ client.WithWatch, _ runtime.ApplyConfiguration, _ ...client.ApplyOption) error {
			return hang(ctx)
		}},
		"patch": {Patch: func(ctx context.Context, _ client.WithWatch, _ client.Object, _ client.Patch, _ ...client.PatchOption) error {
			return hang(ctx)
		}},
		"delete": {Delete: func(ctx context.Context, _ client.WithWatch, _ client.Object, _ ...client.DeleteOption) error {
			return hang(ctx)
		}},
	} {
		t.Run(verb, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t)
				answering := f.client.(client.WithWatch)
				f.client = interceptor.NewClient(answering, funcs)
				f.restart(dependent.Object("Config", &corev1.ConfigMap{}, returning(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "config"}})))
				f.client = answering // Only the workflow keeps the client that hangs.
				_, err := f.reconcile().Result()
				if verb == "delete" {
					f.deleteOwner()
					_, err = f.reconcile().Result()
				}
				assert.ErrorIs(t, err, context.DeadlineExceeded)
			})
		})
	}
}

func TestEnsureThatHangsWhileItsValueIsFetchedFailsTheLaterStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hangs := false
		db := external("Database", resource{ensure: func(ctx context.Context) (string, condition.Verdict, error) {
			if hangs {
				return "", pending, hang(ctx)
			}
			return "address", met, nil
		}}).Once()
		config := dependent.Object("Config", &corev1.ConfigMap{}, func(ctx context.Context, _ *App) (*corev1.ConfigMap, error) {
			_, err := db.Value(ctx)
			return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "config"}}, err
		}).After(db)
		f := newFixture(t, db, config)
		assert.True(t, f.reconcile().Met())

		hangs = true
		f.restart(db, config)
		_, err := f.reconcile().Result()
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, "Unknown/CheckFailed", f.says("Config"))
	})
}
