package waitfor_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

// This file has the recipes of the manual.

var (
	noon       = time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC)
	stopAtNoon = waitfor.WithClock(clocktesting.NewFakeClock(noon))
)

// show runs the wait at noon, for an App that was created an hour before, and prints where it stands.
func show(wait func(*App) waitfor.Wait, options []waitfor.Option, objects ...client.Object) {
	app := &App{ObjectMeta: named("app")}
	app.CreationTimestamp = metav1.NewTime(noon.Add(-time.Hour))
	waiter := waitfor.NewForClient(clientFor(append(objects, app)...).Build(), "app", append(options, stopAtNoon)...)
	result, err := waiter.Until(context.Background(), app, wait(app)).Result()
	printConditions(app)
	if result.RequeueAfter > 0 || err != nil {
		fmt.Println("again in", result.RequeueAfter, "error:", err)
	}
}

func ExampleTime() {
	show(func(app *App) waitfor.Wait {
		wait := waitfor.Wait{Name: "Expired", For: waitfor.Time(app.CreationTimestamp.Add(24 * time.Hour))}
		return wait
	}, nil)
	// Output:
	// Expired=False Waiting: it is not yet 2030-01-02T11:00:00Z
	// again in 23h0m0s error: <nil>
}

// daily stands in for a cron library's schedule "0 H * * *".
type daily struct{ hour time.Duration }

func (d daily) Next(after time.Time) time.Time {
	return after.Add(-d.hour).Truncate(24 * time.Hour).Add(24*time.Hour + d.hour)
}

func ExampleTime_maintenanceWindow() {
	for _, schedule := range []daily{{2 * time.Hour}, {11 * time.Hour}} {
		show(func(*App) waitfor.Wait {
			now := noon
			const length = 2 * time.Hour
			wait := waitfor.Wait{Name: "WindowOpen", For: waitfor.Time(schedule.Next(now.Add(-length)))}
			return wait
		}, nil)
	}
	// Output:
	// WindowOpen=False Waiting: it is not yet 2030-01-02T02:00:00Z
	// again in 14h0m0s error: <nil>
	// WindowOpen=True Met: it is past 2030-01-01T11:00:00Z
}

func ExampleAny() {
	approval := &corev1.ConfigMap{ObjectMeta: named("approval")}
	show(func(app *App) waitfor.Wait {
		wait := waitfor.Wait{Name: "Approved", For: waitfor.Any(
			waitfor.Object(approval, condition.Exists()),
			waitfor.Time(app.CreationTimestamp.Add(24*time.Hour)),
		)}
		return wait
	}, nil, approval)
	// Output: Approved=True Met: ConfigMap shop/approval: exists
}

func ExampleQuorum() {
	show(func(app *App) waitfor.Wait {
		wait := waitfor.Wait{Name: "QuorumUp", For: waitfor.Quorum(&corev1.PodList{}, 2, condition.Ready(),
			client.InNamespace(app.Namespace), client.MatchingLabels{"app": "store"})}
		return wait
	}, nil)
	// Output: QuorumUp=False Waiting: Pod objects in shop with app=store: 0 of 0 met, 2 needed
}

func ExampleWait_stableFor() {
	canary := &appsv1.Deployment{ObjectMeta: named("canary"), Spec: appsv1.DeploymentSpec{Replicas: new(int32(0))}}
	show(func(*App) waitfor.Wait {
		wait := waitfor.Wait{
			Name:      "CanaryHealthy",
			For:       waitfor.Object(canary, condition.Ready()),
			StableFor: 5 * time.Minute,
			Timeout:   30 * time.Minute,
		}
		return wait
	}, nil, canary)
	// Output:
	// CanaryHealthy=False Waiting: Deployment shop/canary: all replicas are ready; it must stay so for 5m0s
	// again in 5m0s error: <nil>
}

func ExampleWait_once() {
	token := &corev1.Secret{ObjectMeta: named("bootstrap-token")}
	show(func(*App) waitfor.Wait {
		wait := waitfor.Wait{Name: "Bootstrapped", For: waitfor.Object(token, condition.Exists()), Once: true, Key: "first start"}
		return wait
	}, nil, token)
	// Output: Bootstrapped=True Met: Secret shop/bootstrap-token: exists
}

func ExampleWait_verdictOnly() {
	web := &appsv1.Deployment{ObjectMeta: named("web")}
	show(func(*App) waitfor.Wait {
		wait := waitfor.Wait{Name: "WebReady", For: waitfor.Object(web, condition.Ready()), VerdictOnly: true}
		return wait
	}, nil)
	// Output: WebReady=False Waiting: Deployment shop/web: does not exist
}

func verdictOn(response *http.Response) (condition.Verdict, error) {
	var later error
	if seconds, err := strconv.Atoi(response.Header.Get("Retry-After")); err == nil {
		later = waitfor.RetryAfter(time.Duration(seconds) * time.Second)
	}
	switch response.StatusCode {
	case http.StatusOK:
		return condition.Verdict{State: condition.Met, Message: response.Status}, nil
	case http.StatusAccepted:
		return condition.Verdict{State: condition.Pending, Message: response.Status}, later
	}
	return condition.Verdict{}, errors.Join(errors.New(response.Status), later)
}

func ExampleRetryAfter() {
	response := &http.Response{StatusCode: http.StatusAccepted, Status: "202 Accepted", Header: http.Header{"Retry-After": {"120"}}}
	show(func(*App) waitfor.Wait {
		cloud := waitfor.Probe("cloud", func(context.Context) (condition.Verdict, error) { return verdictOn(response) })
		return waitfor.Wait{Name: "Provisioned", For: cloud, Mode: every(time.Second), Timeout: time.Hour}
	}, nil)
	// Output:
	// Provisioned=False Waiting: cloud: 202 Accepted
	// again in 2m0s error: <nil>
}

func ExampleForever() {
	db := &database{phases: []string{"stopped"}}
	show(func(*App) waitfor.Wait {
		wait := waitfor.Wait{
			Name:    "DatabaseReady",
			For:     available(db),
			Mode:    waitfor.Reschedule(reschedule.Exponential(5*time.Second, 10*time.Minute)),
			Timeout: waitfor.Forever,
		}
		return wait
	}, nil)
	// Output:
	// DatabaseReady=False Waiting: database: stopped
	// again in 5s error: <nil>
}

func ExampleWithPause() {
	pause := waitfor.WithPause(func(owner client.Object) bool {
		return owner.(*App).Spec.Suspend || owner.GetAnnotations()["shop.example.com/paused"] == "true"
	})
	show(func(app *App) waitfor.Wait {
		app.Spec.Suspend = true
		return waitfor.Wait{Name: "DatabaseReady", For: available(&database{phases: []string{"available"}})}
	}, []waitfor.Option{pause})
	// Output: DatabaseReady=False Paused: the owner is paused
}

func ExampleWithoutCache() {
	uncached := waitfor.WithoutCache(&corev1.ConfigMap{})
	show(func(*App) waitfor.Wait {
		return waitfor.Wait{Name: "BundleReady", For: waitfor.Object(&corev1.ConfigMap{ObjectMeta: named("bundle")}, condition.Exists())}
	}, []waitfor.Option{uncached})
	// Output: BundleReady=False Waiting: ConfigMap shop/bundle: does not exist
}

func ExampleIn() {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "worker-1"}}
	workload := &otherCluster{client: clientFor(node).Build()} // An operator has one from cluster.New.
	show(func(*App) waitfor.Wait {
		wait := waitfor.Wait{Name: "NodeJoined", For: waitfor.In(workload, waitfor.Object(node, condition.Exists()))}
		return wait
	}, nil)
	// Output: NodeJoined=True Met: Node worker-1: exists
}

func ExampleWait_since() {
	web := &appsv1.Deployment{ObjectMeta: named("web")}
	show(func(app *App) waitfor.Wait {
		wait := waitfor.Wait{Name: "WebReady", For: waitfor.Object(web, condition.Ready()), Timeout: time.Hour, Since: app.CreationTimestamp.Time}
		wait.OnTimeout = waitfor.GiveUp()
		return wait
	}, nil)
	// Output: WebReady=False TimedOut: Deployment shop/web: does not exist
}

func ExampleOutcome_Verdict() {
	ctx, app := context.Background(), &App{ObjectMeta: named("app")}
	waiter := waitfor.NewForClient(clientFor(app).Build(), "app", waitfor.WithStore(waitfor.StoreAnnotation))
	wait := waitfor.Wait{Name: "DatabaseReady", For: available(&database{phases: []string{"creating"}})}

	pass := waiter.Begin(app)
	if verdict, ran := pass.Until(ctx, wait).Verdict(wait.Name); ran {
		own := metav1.Condition{Type: "Available", Status: metav1.ConditionFalse, Reason: "Provisioning", Message: verdict.Message}
		if verdict.State == condition.Met {
			own.Status, own.Reason = metav1.ConditionTrue, "Provisioned"
		}
		pass.Set(own)
	}
	out := pass.Commit(ctx)

	printConditions(app)
	fmt.Println(out.Proceed())
	// Output:
	// Available=False Provisioning: creating
	// false
}

func ExampleOutcome_Verdict_missingObject() {
	app, secret := &App{ObjectMeta: named("app")}, &corev1.Secret{ObjectMeta: named("login")}
	waiter := waitfor.NewForClient(clientFor(app).Build(), "app")
	hasKey := condition.Func("has a key", func(*corev1.Secret) condition.Verdict { return condition.Verdict{} })
	for _, c := range []condition.Condition{condition.Exists(), condition.Ready(), condition.Field("{.data.key}"), hasKey} {
		out := waiter.Until(context.Background(), app, waitfor.Wait{Name: "CredentialsReady", For: waitfor.Object(secret, c)})
		var message string
		if verdict, _ := out.Verdict("CredentialsReady"); verdict.Reason == "NotFound" {
			message = "create the Secret " + secret.Name
		}
		fmt.Println(message)
	}
	// Output:
	// create the Secret login
	// create the Secret login
	// create the Secret login
	// create the Secret login
}
