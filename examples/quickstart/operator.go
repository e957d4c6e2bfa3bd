package main

import (
	"context"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	v1 "github.com/kubewait/kubewait/examples/quickstart/api/v1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

// The waiter patches the owner's status, reads what it awaits, and emits Events.
//
// +kubebuilder:rbac:groups=quickstart.kubewait.example,resources=apps,verbs=get;list;watch
// +kubebuilder:rbac:groups=quickstart.kubewait.example,resources=apps/status,verbs=patch
// +kubebuilder:rbac:groups="",resources=secrets;configmaps,verbs=get;list;watch
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create

type reconciler struct {
	client   client.Client
	waiter   *waitfor.Waiter
	cloudURL string
}

func setup(mgr ctrl.Manager, cloudURL string) error {
	waiter, err := waitfor.New(mgr, "app")
	if err != nil {
		return err
	}
	r := &reconciler{client: mgr.GetClient(), waiter: waiter, cloudURL: cloudURL}
	return ctrl.NewControllerManagedBy(mgr).For(&v1.App{}).WatchesRawSource(waiter).Complete(r)
}

func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	app := &v1.App{}
	if err := r.client.Get(ctx, req.NamespacedName, app); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}

	// Await, the default mode: return now, and be woken when the Secret changes.
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: app.Spec.Credentials}}
	out := r.waiter.Until(ctx, app, waitfor.Wait{
		Name:    "CredentialsReady",
		For:     waitfor.Object(secret, condition.Field("{.data.password}")),
		Timeout: 10 * time.Minute,
	})
	if !out.Proceed() {
		return out.Result()
	}

	// Reschedule: a slow service has no events, so come back with a backoff.
	out = r.waiter.Until(ctx, app, waitfor.Wait{
		Name:     "DatabaseReady",
		For:      httpOK("database", r.cloudURL+"/databases/"+app.Name),
		Mode:     waitfor.Reschedule(reschedule.Exponential(500*time.Millisecond, time.Minute)),
		Timeout:  time.Hour,
		Remember: 10 * time.Minute,
	})
	if !out.Proceed() {
		return out.Result()
	}

	// Poll: this should take a moment, so stay on this goroutine.
	out = r.waiter.Until(ctx, app, waitfor.Wait{
		Name:    "Healthy",
		For:     httpOK("health check", r.cloudURL+"/health/"+app.Name),
		Mode:    waitfor.Poll(250 * time.Millisecond),
		Timeout: 30 * time.Second,
	})
	if !out.Proceed() {
		return out.Result()
	}

	// The policy says what a timeout means. Here: carry on without a theme.
	theme := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: app.Spec.Theme}}
	out = r.waiter.Until(ctx, app, waitfor.Wait{
		Name:      "ThemeFound",
		For:       waitfor.Object(theme, condition.Exists()),
		Timeout:   2 * time.Second,
		OnTimeout: waitfor.Proceed(),
	})
	if out.Proceed() {
		ctrl.LoggerFrom(ctx).Info("The App can be deployed", "themed", out.Met())
	}
	return out.Result()
}

var httpClient = &http.Client{Timeout: 10 * time.Second}

// httpOK is met once url answers 200 OK.
func httpOK(name, url string) waitfor.Subject {
	return waitfor.Probe(name, func(ctx context.Context) (condition.Verdict, error) {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return condition.Verdict{}, err
		}
		resp, err := httpClient.Do(req)
		if err != nil {
			return condition.Verdict{}, err
		}
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			return condition.Verdict{State: condition.Pending, Message: resp.Status}, nil
		}
		return condition.Verdict{State: condition.Met, Message: resp.Status}, nil
	})
}
