package waittest_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	testingclock "k8s.io/utils/clock/testing"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
	"github.com/kubewait/kubewait/waittest"
)

// docs/testing.md quotes this file.

type App = ownerv1.Owner

// appReconciler gives the Secret "login" ten minutes to appear.
type appReconciler struct{ waiter *waitfor.Waiter }

func (r appReconciler) Reconcile(ctx context.Context, app *App) (ctrl.Result, error) {
	return r.waiter.Until(ctx, app, waitfor.Wait{
		Name:    "CredentialsReady",
		For:     waitfor.Object(newSecret(app.Namespace), condition.Exists()),
		Timeout: 10 * time.Minute,
	}).Result()
}

func newApp(namespace string) *App {
	return &App{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "shop"}}
}

func newSecret(namespace string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "login"}}
}

func setupWith(clock clock.WithDelayedExecution) func(ctrl.Manager) error {
	return func(mgr ctrl.Manager) error {
		waiter, err := waitfor.New(mgr, "app", waitfor.WithClock(clock))
		if err != nil {
			return err
		}
		return ctrl.NewControllerManagedBy(mgr).For(&App{}).WatchesRawSource(waiter).
			Complete(reconcile.AsReconciler(mgr.GetClient(), appReconciler{waiter}))
	}
}

func hasReason(reason string) condition.Condition {
	return condition.Field(`{.status.conditions[?(@.type=="CredentialsReady")].reason}`, reason)
}

func appWaitsForItsSecret(t testing.TB) {
	server, scheme, setup := testbed.Config(), testbed.Scheme, setupWith(clock.RealClock{})

	op := waittest.Start(t, waittest.Config{Server: server, Scheme: scheme, Setup: setup})
	app := newApp(op.Namespace)
	require.NoError(t, op.Client.Create(t.Context(), app))
	op.Await(waitfor.Object(app, hasReason("Waiting")))

	require.NoError(t, op.Client.Create(t.Context(), newSecret(op.Namespace)))
	op.Await(waitfor.Object(app, hasReason("Met")))
	op.Settles(time.Second)
}

func TestAppSurvivesAKillAndALagAtEachWrite(t *testing.T) {
	t.Parallel()
	waittest.KillAtEachWrite(t, appWaitsForItsSecret, waittest.SameEndState(), waittest.Parallel(4))
	waittest.LagAtEachWrite(t, appWaitsForItsSecret, waittest.SameEndState(), waittest.Parallel(4))
}

func TestAppTimesOutAfterTenMinutes(t *testing.T) {
	t.Parallel()
	server, scheme := testbed.Config(), testbed.Scheme

	fakeClock := testingclock.NewFakeClock(time.Now().Truncate(time.Second))
	op := waittest.Start(t, waittest.Config{Server: server, Scheme: scheme, Setup: setupWith(fakeClock)})
	app := newApp(op.Namespace)
	require.NoError(t, op.Client.Create(t.Context(), app))
	op.Await(waitfor.Object(app, hasReason("Waiting")))

	fakeClock.Step(10 * time.Minute)
	op.Await(waitfor.Object(app, hasReason("TimedOut")))
}
