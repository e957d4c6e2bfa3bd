package workflows

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
)

var configMapWatches = testbed.Match{Verb: "watch", Resource: "configmaps"}

// settingsStep has one ConfigMap, called settings, with the owner's value.
func settingsStep() *dependent.Step[*App, *corev1.ConfigMap] {
	return dependent.Object("Settings", &corev1.ConfigMap{}, from(func(app *App) *corev1.ConfigMap {
		settings := configMapAt("", "settings")
		settings.Data = map[string]string{"value": app.Spec.Value}
		return settings
	}))
}

// createInNamespaces makes an owner in each of n new namespaces, and has the manager cache those.
func (o *operator) createInNamespaces(n int) (apps []*App) {
	for range n {
		namespace := testbed.Namespace(o.t)
		apps = append(apps, testbed.CreateOwner(o.t, namespace, "web", ownerv1.OwnerSpec{}))
		o.adjust = append(o.adjust, func(m *manager.Options) { m.Cache.DefaultNamespaces[namespace] = cache.Config{} })
	}
	return apps
}

func rightsTo(group string, resources ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: resources, Verbs: []string{"*"}}
}

func TestAClusterRoleThatArrivesLateLeavesOneWatch(t *testing.T) {
	for title, hasRoles := range map[string]bool{"after no rights": false, "after a Role in each namespace": true} {
		t.Run(title, func(t *testing.T) {
			o := newOperator(t)
			user := testbed.NewUser(t, rightsTo(ownerv1.GroupVersion.Group, "*"))
			o.config = user.Config
			apps, before := o.createInNamespaces(testbed.Sized(5, 40)), "CheckFailed"
			for _, app := range apps {
				if hasRoles {
					user.GrantIn(t, app.Namespace, rightsTo("", "configmaps"))
					before = "Met"
				}
			}
			o.start(settingsStep())
			for _, app := range apps {
				awaitReason(t, app, "Ready", before)
			}
			user.Grant(t, rightsTo("", "configmaps"))
			for _, app := range apps {
				awaitReady(t, app)
			}
			testbed.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, 1, o.Requests.OpenWatches(configMapWatches)) })
			settings := get(t, configMapAt(apps[0].Namespace, "settings"))
			remove(t, settings)
			await(t, settings, func(c *assert.CollectT, now *corev1.ConfigMap) { assert.NotEqual(c, settings.UID, now.UID) })
		})
	}
}

func TestAWorkflowWorksBehindAProxyThatHoldsAWatchsHeaders(t *testing.T) {
	o := newOperator(t)
	o.prepare(settingsStep())
	o.Requests.Intercept(configMapWatches, testbed.HoldHeaders())
	o.Run()
	app := o.create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	settings := get(t, configMapAt(o.ns, "settings"))
	remove(t, settings)
	await(t, settings, func(c *assert.CollectT, now *corev1.ConfigMap) { assert.NotEqual(c, settings.UID, now.UID) })
}

func TestAWorkflowListsInPages(t *testing.T) {
	o := newOperator(t)
	o.start(shardsStep())
	app := o.create(ownerv1.OwnerSpec{Count: testbed.Sized(5, 600)})
	awaitReady(t, app)
	o.prepare(shardsStep())
	o.Requests.Intercept(testbed.Match{Verb: "list", Resource: "configmaps"},
		func(_ context.Context, r testbed.Request, send testbed.Send) (*http.Response, error) {
			assert.Equal(t, "500", r.Query.Get("limit"))
			assert.Empty(t, r.Query.Get("resourceVersion"), "with one, the API server ignores the limit")
			return send()
		})
	o.Run()
	o.poke(app)
	assert.Positive(t, o.Requests.Count(testbed.Match{Verb: "list", Resource: "configmaps"}))
	o.Requests.AssertAtMost(t, 0, applies)
}

func TestWhileItsWatchIsBrokenAStepStaysReadyButDoesNotBecomeSo(t *testing.T) {
	o := newOperator(t)
	o.start(settingsStep())
	app := o.create(ownerv1.OwnerSpec{Value: "first"})
	awaitReady(t, app)
	o.settle(app)
	mend := o.Requests.Intercept(testbed.Match{Resource: "configmaps"}, testbed.Fail(http.StatusTooManyRequests))
	o.Requests.CutWatches(configMapWatches)
	o.Requests.WaitFor(testbed.Match{Resource: "configmaps", Code: http.StatusTooManyRequests}, 2, time.Minute)
	o.poke(app)
	o.Requests.AssertAtMost(t, 0, testbed.Match{Verb: testbed.Write, Resource: "owners"})

	patch(t, configMapAt(o.ns, "settings"), `{"data":{"value":"drifted"}}`)
	app = patch(t, app, `{"spec":{"count":1}}`)
	awaitReason(t, app, "Settings", "CheckFailed")
	mend()
	awaitReady(t, app)
	assert.Equal(t, "first", get(t, configMapAt(o.ns, "settings")).Data["value"])
}

func TestTeardownReadsOnlyTheOwnersNamespaces(t *testing.T) {
	o := newOperator(t)
	apps := o.createInNamespaces(3)
	o.start(settingsStep())
	for _, app := range apps {
		awaitReady(t, app)
	}
	// An owner at rest needs no list, and one that is not ready does.
	patch(t, configMapAt(apps[1].Namespace, "settings"), `{"immutable":true}`)
	awaitReason(t, patch(t, apps[1], `{"spec":{"value":"new"}}`), "Settings", "Failed")
	for lists, app := range apps[:2] {
		o.Requests.Reset()
		remove(t, app)
		awaitGone(t, app, configMapAt(app.Namespace, "settings"))
		assert.Empty(t, o.Requests.List(testbed.Match{Verb: "list", Resource: "configmaps", Where: func(r testbed.Request) bool {
			return r.Namespace != app.Namespace
		}}))
		assert.GreaterOrEqual(t, o.Requests.Count(testbed.Match{Verb: "list", Resource: "configmaps"}), lists)
	}
}

func TestAWorkflowsWatchEndsWithTheLastOwnerOfItsNamespace(t *testing.T) {
	o := newOperator(t)
	o.start(settingsStep())
	for range testbed.Sized(1, 2) {
		app := o.create(ownerv1.OwnerSpec{})
		awaitReady(t, app)
		assert.Equal(t, 1, o.Requests.OpenWatches(configMapWatches))
		remove(t, app)
		testbed.Eventually(t, func(c *assert.CollectT) { assert.Zero(c, o.Requests.OpenWatches(configMapWatches)) })
	}
}
