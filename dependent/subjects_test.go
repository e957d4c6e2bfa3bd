package dependent_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

// otherCluster is as much of a cluster as a waiter from NewForClient uses.
type otherCluster struct {
	cluster.Cluster
	client client.Client
}

func (c *otherCluster) GetClient() client.Client    { return c.client }
func (c *otherCluster) GetAPIReader() client.Reader { return c.client }

func requeueOf(t *testing.T, report dependent.Report) time.Duration {
	t.Helper()
	result, err := report.Result()
	require.NoError(t, err)
	return result.RequeueAfter
}

func TestEverySubjectCanHoldAWorkflow(t *testing.T) {
	for _, mode := range []waitfor.Mode{waitfor.Await(), waitfor.Reschedule(reschedule.Every(time.Minute))} {
		synctest.Test(t, func(t *testing.T) {
			soon := waitfor.Time(time.Now().Add(time.Minute))
			workload := &otherCluster{client: fake.NewClientBuilder().Build()}
			secret := func() *corev1.Secret {
				return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "a"}}
			}
			var gates []node
			for name, subject := range map[string]waitfor.Subject{
				"Time":   soon,
				"Any":    waitfor.Any(waitfor.Object(&corev1.Pod{ObjectMeta: secret().ObjectMeta}, condition.Exists()), soon),
				"Quorum": waitfor.Quorum(&corev1.SecretList{}, 1, condition.Exists()),
				"In":     waitfor.In(workload, waitfor.Object(secret(), condition.Exists())),
			} {
				gates = append(gates, dependent.Wait(name, func(context.Context, *App) (struct{}, waitfor.Subject, error) {
					return struct{}{}, subject, nil
				}).Mode(mode).Timeout(waitfor.Forever, waitfor.Fail()))
			}
			f := newFixture(t, append(gates, configMap("Config", "config").After(gates...))...)
			assert.Equal(t, time.Minute, requeueOf(t, f.reconcile()))
			for _, name := range []string{"Time", "Any", "Quorum", "In"} {
				assert.Equal(t, "False/Waiting", f.says(name), name)
			}
			require.NoError(t, f.client.Create(t.Context(), secret()))
			require.NoError(t, workload.client.Create(t.Context(), secret()))
			time.Sleep(time.Minute)
			assert.True(t, f.reconcile().Met())
		})
	}
}

func TestRetryAfterFromAResourceIsNoFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		verdict, calls := pending, 0
		db := dependent.External("Database", resource{
			ensure: func(context.Context) (string, condition.Verdict, error) {
				calls++
				return "db.example.com", verdict, waitfor.RetryAfter(10 * time.Minute)
			},
			delete: func(context.Context) (condition.Verdict, error) { return pending, waitfor.RetryAfter(time.Hour) },
		}, waitfor.Reschedule(reschedule.Every(time.Second))).Timeout(24*time.Hour, waitfor.Fail())
		var address string
		use := dependent.Wait("Use", func(ctx context.Context, _ *App) (_ struct{}, _ waitfor.Subject, err error) {
			address, err = db.Value(ctx)
			return struct{}{}, waitfor.Time(time.Unix(1, 0)), err
		}).After(db)
		f := newFixture(t, db, use)

		report := f.reconcile()
		assert.Equal(t, 10*time.Minute, requeueOf(t, report))
		assert.Equal(t, dependent.StepWaiting, report.Steps()[0].State)
		assert.NoError(t, report.Steps()[0].Err)
		f.restart(db, use)
		f.reconcile()
		assert.Equal(t, 1, calls)

		time.Sleep(10 * time.Minute)
		verdict = met
		assert.True(t, f.reconcile().Met())
		assert.Equal(t, "db.example.com", address)
		address = ""
		f.restart(db, use)
		assert.True(t, f.reconcile().Met())
		assert.Equal(t, "db.example.com", address)

		f.deleteOwner()
		assert.Equal(t, time.Hour, requeueOf(t, f.reconcile()))
	})
}
