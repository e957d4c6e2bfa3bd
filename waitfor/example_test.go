package waitfor_test

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

// stage stands in for a controller, which makes its waiter with waitfor.New.
func stage(objects ...client.Object) (context.Context, *waitfor.Waiter, *App) {
	app := &App{ObjectMeta: named("app")}
	return context.Background(), waitfor.NewForClient(clientFor(append(objects, app)...).Build(), "app"), app
}

func printConditions(app *App) {
	for _, c := range app.Status.Conditions {
		fmt.Printf("%s=%s %s: %s\n", c.Type, c.Status, c.Reason, reschedule.TextOf(c))
	}
}

// database stands in for a cloud provider's client.
type database struct{ phases []string }

func (d *database) Phase(context.Context) (string, error) {
	phase := d.phases[0]
	if len(d.phases) > 1 {
		d.phases = d.phases[1:]
	}
	return phase, nil
}

func available(db *database) waitfor.Subject {
	return waitfor.Probe("database", func(ctx context.Context) (condition.Verdict, error) {
		phase, err := db.Phase(ctx)
		switch phase {
		case "available":
			return condition.Verdict{State: condition.Met, Message: phase}, err
		case "failed":
			return condition.Verdict{State: condition.Failed, Message: phase}, err
		}
		return condition.Verdict{State: condition.Pending, Message: phase}, err
	})
}

func ExampleWaiter_Until() {
	ctx, waiter, app := stage()

	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: "login"}}
	out := waiter.Until(ctx, app, waitfor.Wait{
		Name:    "CredentialsReady",
		For:     waitfor.Object(secret, condition.Field("{.data.password}")),
		Timeout: 10 * time.Minute,
	})

	fmt.Println("proceed:", out.Proceed())
	printConditions(app)
	// Output:
	// proceed: false
	// CredentialsReady=False Waiting: Secret shop/login: does not exist
}

func ExampleObjects() {
	ctx, waiter, app := stage()

	pods := waitfor.Objects(&corev1.PodList{}, 3, condition.Ready(),
		client.InNamespace(app.Namespace), client.MatchingLabels{"app": "web"})

	waiter.Until(ctx, app, waitfor.Wait{Name: "PodsReady", For: pods})
	printConditions(app)
	// Output: PodsReady=False Waiting: Pod objects in shop with app=web: 0 of at least 3 exist
}

func ExampleReschedule() {
	ctx, waiter, app := stage()
	db := &database{phases: []string{"creating"}}

	out := waiter.Until(ctx, app, waitfor.Wait{
		Name:      "DatabaseReady",
		For:       available(db),
		Mode:      waitfor.Reschedule(reschedule.Exponential(5*time.Second, time.Minute)),
		Timeout:   time.Hour,
		OnTimeout: waitfor.RequeueAfter(10 * time.Minute),
		Remember:  15 * time.Minute,
	})

	result, err := out.Result()
	fmt.Println(result.RequeueAfter, err)
	printConditions(app)
	// Output:
	// 5s <nil>
	// DatabaseReady=False Waiting: database: creating
}

func ExamplePoll() {
	ctx, waiter, app := stage()
	db := &database{phases: []string{"rebooting", "rebooting", "available"}}

	out := waiter.Until(ctx, app, waitfor.Wait{
		Name:    "DatabaseReady",
		For:     available(db),
		Mode:    waitfor.Poll(100 * time.Millisecond),
		Timeout: 30 * time.Second,
	})

	fmt.Println("proceed:", out.Proceed())
	// Output: proceed: true
}

func ExamplePass() {
	secret := &corev1.Secret{ObjectMeta: named("login")}
	ctx, waiter, app := stage(secret)
	db := &database{phases: []string{"available"}}
	credentials := waitfor.Wait{Name: "CredentialsReady", For: waitfor.Object(secret, condition.Exists())}
	storage := waitfor.Wait{Name: "DatabaseReady", For: available(db)}

	pass := waiter.Begin(app)
	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionFalse, Reason: "Waiting"}
	if pass.Until(ctx, credentials).Proceed() && pass.Until(ctx, storage).Proceed() {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, "Serving", "all is well"
	}
	pass.Set(ready)
	out := pass.Commit(ctx)

	fmt.Println("proceed:", out.Proceed())
	printConditions(app)
	// Output:
	// proceed: true
	// CredentialsReady=True Met: Secret shop/login: exists
	// DatabaseReady=True Met: database: available
	// Ready=True Serving: all is well
}
