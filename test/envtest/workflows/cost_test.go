package workflows

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

// ownedSteps gives each owner five objects, and has a step that is switched off.
func ownedSteps(extraKey string) []node {
	config := dependent.Object("Config", &corev1.ConfigMap{}, from(func(app *App) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: named("", app.Name), Data: map[string]string{"value": app.Spec.Value}}
	}))
	secret := dependent.Object("Secret", &corev1.Secret{}, from(func(app *App) *corev1.Secret {
		data := map[string]string{"password": "hunter2"}
		if app.Name == "app-0" && extraKey != "" {
			data[extraKey] = "x"
		}
		return &corev1.Secret{ObjectMeta: named("", app.Name), StringData: data}
	}))
	service := dependent.Object("Service", &corev1.Service{}, from(func(app *App) *corev1.Service {
		return &corev1.Service{ObjectMeta: named("", app.Name),
			Spec: corev1.ServiceSpec{ClusterIP: "None", Selector: map[string]string{"app": "web"}, Ports: []corev1.ServicePort{{Port: 80}}}}
	}))
	shards := dependent.Objects("Shards", &corev1.ConfigMap{}, from(func(app *App) (shards []*corev1.ConfigMap) {
		for i := range app.Spec.Count {
			shards = append(shards, configMapAt("", fmt.Sprint(app.Name, "-", i)))
		}
		return shards
	})).After(config)
	return []node{config, secret, service, shards, configStep("Off", configMapAt("", "off")).IncludeWhen(from(func(*App) bool { return false }))}
}

func TestRestartMakesNoRequestForEachOwnerOrObjectYetRepairsDrift(t *testing.T) {
	const owners = 12
	o := newOperator(t)
	o.start(ownedSteps("obsolete")...)
	var apps []*App
	for i := range owners {
		apps = append(apps, testbed.CreateOwner(t, o.ns, fmt.Sprint("app-", i), ownerv1.OwnerSpec{Value: "1", Count: 2}))
	}
	for _, app := range apps {
		awaitReady(t, app)
	}

	o.prepare(ownedSteps("obsolete")...)
	o.Run()
	testbed.Eventually(t, func(c *assert.CollectT) { assert.GreaterOrEqual(c, o.passes.Load(), int64(owners)) })
	for _, app := range apps {
		o.poke(app)
	}
	assert.Empty(t, o.Requests.List(testbed.Match{Verb: testbed.Write}))
	// Until an informer has synced, a read may go to the API server in its place.
	assert.Less(t, o.Requests.Count(testbed.Match{Verb: "get", Namespace: o.ns}), owners)
	assert.Zero(t, o.Requests.Count(testbed.Match{Verb: "get", Resource: "owners"}))
	assert.Equal(t, 3, o.Requests.Count(testbed.Match{Verb: "list", Where: func(r testbed.Request) bool { return r.Query.Has("labelSelector") }}), "one for each kind")

	o.Stop()
	secretOf := func(name string) *corev1.Secret { return &corev1.Secret{ObjectMeta: named(o.ns, name)} }
	service := &corev1.Service{ObjectMeta: named(o.ns, "app-4")}
	patch(t, configMapAt(o.ns, "app-1"), `{"data":{"value":"drift"}}`)
	patch(t, configMapAt(o.ns, "app-2"), `{"data":null}`)
	patch(t, secretOf("app-3"), `{"stringData":{"password":"drift"}}`)
	patch(t, service, `{"spec":{"selector":{"extra":"x"}}}`)
	remove(t, configMapAt(o.ns, "app-5"))
	patch(t, apps[6], `{"spec":{"value":"2"}}`)
	patch(t, apps[7], `{"spec":{"count":1}}`)
	o.start(ownedSteps("")...)
	for name, want := range map[string]string{"app-1": "1", "app-2": "1", "app-5": "1", "app-6": "2"} {
		await(t, configMapAt(o.ns, name), func(c *assert.CollectT, cm *corev1.ConfigMap) { assert.Equal(c, want, cm.Data["value"]) })
	}
	for _, name := range []string{"app-0", "app-3"} {
		await(t, secretOf(name), func(c *assert.CollectT, s *corev1.Secret) {
			assert.Equal(c, map[string][]byte{"password": []byte("hunter2")}, s.Data)
		})
	}
	await(t, service, func(c *assert.CollectT, s *corev1.Service) { assert.Len(c, s.Spec.Selector, 1) })
	awaitGone(t, configMapAt(o.ns, "app-7-1"))
	assert.Equal(t, 7, o.Requests.Count(applies))
}

func TestRestartOverManyNamespacesSharesOneList(t *testing.T) {
	const namespaces = 6
	t.Parallel()
	prefix := testbed.Namespace(t)
	o := &operator{t: t, ns: prefix, config: testbed.Config(), adjust: []func(*manager.Options){func(m *manager.Options) {
		m.Cache.DefaultNamespaces = map[string]cache.Config{}
		for i := range namespaces {
			m.Cache.DefaultNamespaces[fmt.Sprint(prefix, i)] = cache.Config{}
		}
	}}}
	var apps []*App
	for i := range namespaces {
		create(t, &corev1.Namespace{ObjectMeta: named("", fmt.Sprint(prefix, i))})
		apps = append(apps, testbed.CreateOwner(t, fmt.Sprint(prefix, i), "web", ownerv1.OwnerSpec{Count: 1}))
	}
	o.start(shardsStep())
	for _, app := range apps {
		awaitReady(t, app)
	}
	o.start(shardsStep())
	for _, app := range apps {
		o.poke(app)
	}
	assert.Equal(t, 3, o.Requests.Count(testbed.Match{Verb: "list", Where: func(r testbed.Request) bool { return r.Query.Has("labelSelector") }}))
}

func TestNothingStoredDependsOnASecretsValue(t *testing.T) {
	o := newOperator(t)
	step := func(password string) node {
		return dependent.Object("Secret", &corev1.Secret{}, from(func(*App) *corev1.Secret {
			return &corev1.Secret{ObjectMeta: named("", "login"), StringData: map[string]string{"password": password}}
		})).ReadyWhen(condition.Field(".data.never"))
	}
	app, secret := o.start(step("first")).create(ownerv1.OwnerSpec{}), &corev1.Secret{ObjectMeta: named(o.ns, "login")}
	awaitReason(t, app, "Secret", "Waiting")
	ownerBefore, before := get(t, app), get(t, secret)

	o.start(step("second"))
	after := await(t, secret, func(c *assert.CollectT, s *corev1.Secret) { assert.Equal(c, "second", passwordIn(s)) })
	o.settle(app)
	assert.Equal(t, before.Annotations, after.Annotations)
	assert.Equal(t, before.Labels, after.Labels)
	assert.Equal(t, ownerBefore, get(t, app))
}

func TestNewObjectsAreAppliedConcurrentlyWithinTheLimit(t *testing.T) {
	const limit, count = 4, 20
	o := newOperator(t)
	o.settings.Concurrency = limit
	secrets := dependent.Objects("Secrets", &corev1.Secret{}, from(func(*App) (secrets []*corev1.Secret) {
		for i := range count {
			secrets = append(secrets, &corev1.Secret{ObjectMeta: named("", fmt.Sprint("secret-", i))})
		}
		return secrets
	}))
	o.start(shardsStep(), secrets)

	var inFlight atomic.Int64
	full := make(chan struct{})
	reachedLimit := sync.OnceFunc(func() { close(full) })
	o.Requests.Intercept(applies, func(ctx context.Context, _ testbed.Request, send testbed.Send) (*http.Response, error) {
		now := inFlight.Add(1)
		defer inFlight.Add(-1)
		if assert.LessOrEqual(t, now, int64(limit)); now == limit {
			reachedLimit()
		}
		select { // No apply is answered until the limit has been reached.
		case <-full:
		case <-ctx.Done():
		}
		return send()
	})
	awaitReady(t, o.create(ownerv1.OwnerSpec{Count: count}))
	assert.Equal(t, 2*count, o.Requests.Count(applies))
}

func TestProgressOfAnUnreadyObjectWakesNobody(t *testing.T) {
	t.Parallel()
	const ticks = 30
	for name, valueIsRead := range map[string]bool{"by default": false, "unless OnReport may read it": true} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			if valueIsRead {
				o.onReport = func(*App, dependent.Report) {}
			}
			kind := testbed.NewKind("Slow")
			kind.Status = true
			testbed.InstallCRD(t, kind.CRD())
			obj := kind.Object(o.ns, "custom")
			report := func(status string, tick int) {
				change := fmt.Sprintf(`{"status":{"tick":%d,"conditions":[{"type":"Ready","status":%q}]}}`, tick, status)
				require.NoError(t, testbed.Client().Status().Patch(t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(change))))
				o.sees(obj)
			}
			app := o.start(customStep("Slow", kind)).create(ownerv1.OwnerSpec{Value: "1"})
			awaitReason(t, app, "Slow", "Waiting")
			report("False", 0)
			o.settle(app)

			start := o.passes.Load()
			for tick := range ticks {
				before := o.passes.Load()
				if report("False", tick+1); valueIsRead {
					testbed.Eventually(t, func(c *assert.CollectT) { assert.Greater(c, o.passes.Load(), before) })
				}
			}
			if !valueIsRead {
				assert.Less(t, o.passes.Load()-start, int64(ticks/3))
			}

			t.Log("Drift and readiness still wake the owner.")
			patch(t, obj, `{"spec":{"value":"drift"}}`)
			await(t, obj, func(c *assert.CollectT, live *unstructured.Unstructured) {
				assert.Equal(c, "1", live.Object["spec"].(map[string]any)["value"])
			})
			o.settle(app)
			report("True", 0)
			awaitReady(t, app)
		})
	}
}

func TestOnlyABuiltInConditionKeepsAnUnreadyStepQuiet(t *testing.T) {
	t.Parallel()
	const ticks = 15
	builtIn := condition.Field(".data.state", "ready")
	own := condition.Func("ready", func(cm *corev1.ConfigMap) condition.Verdict { return builtIn.Evaluate(cm) })
	applied := func(c condition.Condition) node { return configStep("Flag", configMapAt("", "flag")).ReadyWhen(c) }
	awaited := func(c condition.Condition, wrap func(...waitfor.Subject) waitfor.Subject) node {
		return dependent.Wait("Flag", func(_ context.Context, app *App) (*corev1.ConfigMap, waitfor.Subject, error) {
			flag := configMapAt(app.Namespace, "flag")
			never := waitfor.Object(configMapAt(app.Namespace, "never"), condition.Exists())
			if wrap != nil {
				return flag, wrap(waitfor.Object(flag, c), never), nil
			}
			return flag, waitfor.Object(flag, c), nil
		})
	}
	for name, tt := range map[string]struct {
		step             node
		applies, isQuiet bool
	}{
		"ReadyWhen, built in":     {applied(builtIn), true, true},
		"ReadyWhen, the author's": {applied(own), true, false},
		"Wait, built in":          {awaited(builtIn, nil), false, true},
		"Wait, the author's":      {awaited(own, nil), false, false},
		"Wait, within Any":        {awaited(builtIn, waitfor.Any), false, false},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			flag := configMapAt(o.ns, "flag")
			if !tt.applies {
				create(t, flag)
			}
			app := o.start(tt.step).create(ownerv1.OwnerSpec{})
			awaitReason(t, app, "Flag", "Waiting")
			tick := func(n int, mustWake bool) {
				before := o.passes.Load()
				o.sees(patch(t, flag, fmt.Sprintf(`{"data":{"tick":"%d"}}`, n)))
				if mustWake {
					testbed.Eventually(t, func(c *assert.CollectT) { assert.Greater(c, o.passes.Load(), before) })
				}
			}
			o.settle(app)
			start := o.passes.Load()
			for n := range ticks {
				tick(n, !tt.isQuiet)
			}
			if tt.isQuiet {
				assert.Less(t, o.passes.Load()-start, int64(ticks/3))
			}

			t.Log("Once it is ready, later steps may read it, and every change wakes the owner.")
			patch(t, flag, `{"data":{"state":"ready"}}`)
			awaitReady(t, app)
			o.settle(app)
			for n := range 3 {
				tick(ticks+n, true)
			}
		})
	}
}

func TestStepOfAKindWithoutCache(t *testing.T) {
	o := newOperator(t)
	o.options = append(o.options, waitfor.WithoutCache(&corev1.Secret{}))
	o.adjust = append(o.adjust, func(m *manager.Options) {
		m.Cache.ByObject = map[client.Object]cache.ByObject{&corev1.Secret{}: {Transform: func(obj any) (any, error) {
			t.Errorf("the manager's cache holds a %T", obj)
			return obj, nil
		}}}
	})
	app := o.start(dependent.Object("Secret", &corev1.Secret{}, from(func(*App) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: named("", "login"), StringData: map[string]string{"password": "p"}}
	}))).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.settle(app)

	secret := patch(t, &corev1.Secret{ObjectMeta: named(o.ns, "login")}, `{"stringData":{"password":"drift"}}`)
	await(t, secret, func(c *assert.CollectT, s *corev1.Secret) { assert.Equal(c, "p", passwordIn(s)) })
	o.settle(app)
	remove(t, app)
	awaitGone(t, app)
	absent(t, secret)
}
