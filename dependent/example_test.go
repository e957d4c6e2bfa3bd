package dependent_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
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
	web := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: app.Name}}
	web.Spec.Template.Spec.Containers = []corev1.Container{{Name: "web", Image: "web:1"}}
	return web, nil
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

func ExampleStep_Formerly() {
	app, waiter := newApp()
	config := dependent.Config{Name: "shop.example.com/app"}
	earlier, err := dependent.NewWorkflow(waiter, config, dependent.Object("Server", &appsv1.Deployment{}, desiredWeb))
	if err != nil {
		panic(err)
	}
	earlier.Reconcile(context.Background(), app)

	web := dependent.Object("Web", &appsv1.Deployment{}, desiredWeb).Formerly("Server")
	flow, err := dependent.NewWorkflow(waitfor.NewForClient(waiter.Client(), "app"), config, web)
	if err != nil {
		panic(err)
	}

	flow.Reconcile(context.Background(), app)
	fmt.Println(meta.FindStatusCondition(app.Status.Conditions, "Server") != nil, meta.FindStatusCondition(app.Status.Conditions, "Web") != nil)
	// Output: false true
}

func ExampleWorkflow_Plan() {
	app, waiter := newApp()
	ctx := context.Background()
	db := dependent.External("Database", database{}, waitfor.Await())
	web := dependent.Object("Web", &appsv1.Deployment{}, desiredWeb).After(db)
	flow, err := dependent.NewWorkflow(waiter, dependent.Config{Name: "shop.example.com/app"}, db, web)
	if err != nil {
		panic(err)
	}

	changes, err := flow.Plan(ctx, app)
	fmt.Print(dependent.Changes(changes))
	if err != nil {
		panic(err)
	}
	// Output:
	// STEP      ACTION  OBJECT               RESTARTS PODS  FIELDS
	// Database  Run     -                    -              -
	// Web       Create  Deployment shop/web  -              -
}

func ExampleStored() {
	app, waiter := newApp()

	login := dependent.Object("Login", &corev1.Secret{}, func(ctx context.Context, app *App) (*corev1.Secret, error) {
		stored := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: app.Name}}
		found, err := dependent.Stored(ctx, stored)
		password := stored.Data["password"]
		if !found {
			password = []byte(rand.Text())
		}
		data := map[string][]byte{"password": password, "host": []byte(app.Spec.Target)}
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: app.Name}, Data: data}, err
	})
	flow, err := dependent.NewWorkflow(waiter, dependent.Config{Name: "shop.example.com/app"}, login)
	if err != nil {
		panic(err)
	}

	first, _ := login.From(flow.Reconcile(context.Background(), app))
	app.Spec.Target = "db.example.com"
	second, _ := login.From(flow.Reconcile(context.Background(), app))
	fmt.Println(string(second.Data["host"]), string(first.Data["password"]) == string(second.Data["password"]))
	// Output: db.example.com true
}

func ExampleStep_RestartOn() {
	app, waiter := newApp()
	desiredConfig := func(_ context.Context, app *App) (*corev1.ConfigMap, error) {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: app.Name}, Data: map[string]string{"greeting": app.Spec.Value}}, nil
	}

	config := dependent.Object("Config", &corev1.ConfigMap{}, desiredConfig)
	web := dependent.Object("Web", &appsv1.Deployment{}, desiredWeb).RestartOn(config)
	flow, err := dependent.NewWorkflow(waiter, dependent.Config{Name: "shop.example.com/app"}, config, web)
	if err != nil {
		panic(err)
	}

	flow.Reconcile(context.Background(), app)
	app.Spec.Value = "hello"
	fmt.Print(dependent.Changes(flow.Reconcile(context.Background(), app).Changes()))
	// Output:
	// STEP    ACTION  OBJECT               RESTARTS PODS  FIELDS
	// Config  Update  ConfigMap shop/web   -              data.greeting
	// Web     Update  Deployment shop/web  yes            spec.template.metadata.annotations.shop.example.com/app.restart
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

func ExampleStep_CreateOnly() {
	app, waiter := newApp()

	password := dependent.Object("Password", &corev1.Secret{}, func(_ context.Context, app *App) (*corev1.Secret, error) {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: app.Name}, StringData: map[string]string{"password": rand.Text()}}, nil
	}).CreateOnly()
	flow, err := dependent.NewWorkflow(waiter, dependent.Config{Name: "shop.example.com/app"}, password)
	if err != nil {
		panic(err)
	}

	first, _ := password.From(flow.Reconcile(context.Background(), app))
	second, _ := password.From(flow.Reconcile(context.Background(), app))
	fmt.Println(len(first.Data["password"]), string(first.Data["password"]) == string(second.Data["password"]))
	// Output: 26 true
}

func ExampleStep_AfterIfIncluded() {
	app, waiter := newApp()
	desiredCertificate := func(context.Context, *App) (*corev1.Secret, error) {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "tls"}}, nil
	}
	wantsTLS := func(context.Context, *App) (bool, error) { return false, nil }

	certificate := dependent.Object("Certificate", &corev1.Secret{}, desiredCertificate).IncludeWhen(wantsTLS)
	config := dependent.Object("Config", &corev1.ConfigMap{}, func(ctx context.Context, app *App) (*corev1.ConfigMap, error) {
		_, err := certificate.Value(ctx)
		useTLS := !errors.Is(err, dependent.ErrNoValue)
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: app.Name}, Data: map[string]string{"tls": fmt.Sprint(useTLS)}}, nil
	}).AfterIfIncluded(certificate)
	flow, err := dependent.NewWorkflow(waiter, dependent.Config{Name: "shop.example.com/app"}, certificate, config)
	if err != nil {
		panic(err)
	}

	fmt.Print(flow.Reconcile(context.Background(), app))
	// Output:
	// STEP         STATE     MESSAGE
	// Certificate  Excluded  -
	// Config       Ready     ConfigMap shop/web: exists
}

func ExampleDo() {
	app, waiter := newApp()
	store := dependent.External("Store", database{}, waitfor.Await())
	saying := func(what string) func(context.Context, *App) (condition.Verdict, error) {
		return func(context.Context, *App) (condition.Verdict, error) {
			fmt.Println(what)
			return condition.Verdict{State: condition.Met}, nil
		}
	}
	initialise, takeBackup := saying("initialising"), saying("taking a backup")

	retry := waitfor.Reschedule(reschedule.Every(10 * time.Second))
	bootstrap := dependent.Do("Bootstrap", initialise, retry).After(store).Timeout(time.Hour, waitfor.Fail()).
		Key(func(*App) string { return "first start" })
	backup := dependent.OnDelete("Backup", takeBackup, retry).After(store).Timeout(time.Hour, waitfor.Proceed())
	flow, err := dependent.NewWorkflow(waiter, dependent.Config{Name: "shop.example.com/app"}, store, bootstrap, backup)
	if err != nil {
		panic(err)
	}

	flow.Reconcile(context.Background(), app)
	flow.Reconcile(context.Background(), app)
	// Output: initialising
}

func ExampleWorkflow_OnReport() {
	app, waiter := newApp()
	web := dependent.Object("Web", &appsv1.Deployment{}, desiredWeb)
	flow, err := dependent.NewWorkflow(waiter, dependent.Config{Name: "shop.example.com/app"}, web)
	if err != nil {
		panic(err)
	}

	flow.OnReport(func(app *App, report dependent.Report) {
		if deployment, err := web.From(report); err == nil {
			app.Status.Note = fmt.Sprintf("%d replicas are ready", deployment.Status.ReadyReplicas)
		}
	})
	flow.Reconcile(context.Background(), app)
	fmt.Println(app.Status.Note)
	// Output: 0 replicas are ready
}

func ExampleFormer() {
	app, waiter := newApp()

	config := dependent.Config{
		Name:      "shop.example.com/app",
		Finalizer: "shop.example.com/cleanup",
		Former:    &dependent.Former{FieldManagers: []string{"manager"}, Finalizers: []string{"shop.example.com/backup"}},
	}
	flow, err := dependent.NewWorkflow(waiter, config, dependent.Object("Web", &appsv1.Deployment{}, desiredWeb))
	if err != nil {
		panic(err)
	}

	app.Finalizers = []string{"shop.example.com/backup", "shop.example.com/cleanup"}
	flow.Reconcile(context.Background(), app)
	fmt.Println(app.Finalizers)
	// Output: [shop.example.com/cleanup]
}
