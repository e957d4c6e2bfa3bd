package dependent_test

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

// database stands for a cloud provider's API.
type database struct{}

func (database) Ensure(_ context.Context, app *App) (string, condition.Verdict, error) {
	return app.Name + ".db.example.com", condition.Verdict{State: condition.Met, Message: "available"}, nil
}

func (database) Delete(context.Context, *App) (condition.Verdict, error) {
	return condition.Verdict{State: condition.Met}, nil
}

func desiredWeb(_ context.Context, app *App) (*appsv1.Deployment, error) {
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: app.Name}}, nil
}

// newApp returns an owner, and a waiter as a unit test makes one. An operator uses waitfor.New.
func newApp() (*App, *waitfor.Waiter) {
	app := &App{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}}
	c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(app).WithStatusSubresource(app).Build()
	return app, waitfor.NewForClient(c, "app")
}

func Example() {
	app, waiter := newApp()

	db := dependent.External("Database", database{}, waitfor.Reschedule(reschedule.Every(10*time.Second))).
		Timeout(time.Hour, waitfor.Fail())
	config := dependent.Object("Config", &corev1.ConfigMap{}, func(ctx context.Context, app *App) (*corev1ac.ConfigMapApplyConfiguration, error) {
		address, err := db.Value(ctx)
		return corev1ac.ConfigMap(app.Name, app.Namespace).WithData(map[string]string{"database": address}), err
	}).After(db)
	web := dependent.Object("Web", &appsv1.Deployment{}, desiredWeb).After(config)
	flow, err := dependent.NewWorkflow(waiter, dependent.Config{Name: "shop.example.com/app"}, db, config, web)
	if err != nil {
		panic(err)
	}

	report := flow.Reconcile(context.Background(), app)
	for _, step := range report.Steps() {
		fmt.Println(step.Name, step.State)
	}
	applied, _ := config.From(report)
	fmt.Println(applied.Data["database"])
	// Output:
	// Database Ready
	// Config Ready
	// Web Waiting
	// web.db.example.com
}

func ExampleWait() {
	app, waiter := newApp()

	credentials := dependent.Wait("Credentials", func(_ context.Context, app *App) (*corev1.Secret, waitfor.Subject, error) {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: "credentials"}}
		return secret, waitfor.Object(secret, condition.Exists()), nil
	})
	web := dependent.Object("Web", &appsv1.Deployment{}, desiredWeb).After(credentials)
	flow, err := dependent.NewWorkflow(waiter, dependent.Config{Name: "shop.example.com/app"}, credentials, web)
	if err != nil {
		panic(err)
	}

	fmt.Print(flow.Reconcile(context.Background(), app))
	// Output:
	// STEP         STATE    MESSAGE
	// Credentials  Waiting  Secret shop/credentials: does not exist
	// Web          Blocked  waits for Credentials
}

// A step that a new version of the operator no longer needs stays declared, under
// its old name and kind, until every owner has been reconciled.
func ExampleStep_IncludeWhen_retire() {
	app, waiter := newApp()

	cache := dependent.Objects("Cache", &appsv1.Deployment{}, func(context.Context, *App) ([]*appsv1.Deployment, error) { return nil, nil }).
		IncludeWhen(func(context.Context, *App) (bool, error) { return false, nil })
	flow, err := dependent.NewWorkflow(waiter, dependent.Config{Name: "shop.example.com/app"}, cache)
	if err != nil {
		panic(err)
	}

	fmt.Print(flow.Reconcile(context.Background(), app))
	// Output:
	// STEP   STATE     MESSAGE
	// Cache  Excluded  -
}

func ExampleWorkflow_Mermaid() {
	_, waiter := newApp()
	db := dependent.External("Database", database{}, waitfor.Await())
	web := dependent.Object("Web", &appsv1.Deployment{}, desiredWeb).After(db)
	flow, err := dependent.NewWorkflow(waiter, dependent.Config{Name: "shop.example.com/app"}, db, web)
	if err != nil {
		panic(err)
	}

	fmt.Print(flow.Mermaid())
	// Output:
	// flowchart TD
	//     s0[("Database")]
	//     s1["Web<br>Deployment"]
	//     s0 --> s1
}
