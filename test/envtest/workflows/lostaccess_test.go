package workflows

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/test/envtest"
	"github.com/kubewait/kubewait/waitfor"
)

// accessStep returns a step whose RoleBinding is the operator's only right to the namespace's ConfigMaps, claims
// and Jobs.
func (o *operator) accessStep(namespace string) *dependent.Step[*App, *rbacv1.RoleBinding] {
	testbed.RequireWorkloads(o.t)
	user := testbed.NewUser(o.t,
		rightsTo(ownerv1.GroupVersion.Group, "*"), rightsTo(rbacv1.GroupName, "*"), rightsTo("", "secrets", "namespaces"))
	o.config = user.Config
	role := create(o.t, &rbacv1.ClusterRole{ObjectMeta: named("", o.ns), Rules: []rbacv1.PolicyRule{
		rightsTo("", "configmaps", "persistentvolumeclaims"), rightsTo("batch", "jobs"),
	}})
	bindingIn := func(namespace string) *rbacv1.RoleBinding {
		return &rbacv1.RoleBinding{
			ObjectMeta: named(namespace, "access"),
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role.Name},
			Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: user.Name}},
		}
	}
	if namespace != "" { // A workflow always looks for a step's objects in the owner's namespace too.
		create(o.t, bindingIn(o.ns))
	}
	return dependent.Object("Access", &rbacv1.RoleBinding{}, from(func(*App) *rbacv1.RoleBinding { return bindingIn(namespace) }))
}

// firstStep has a Secret, on which a test can hold the end of teardown.
func firstStep() *dependent.Step[*App, *corev1.Secret] {
	return dependent.Object("First", &corev1.Secret{}, from(func(*App) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: named("", "first")}
	}))
}

func namespacesStep(names ...string) *dependent.Step[*App, []*corev1.Namespace] {
	return dependent.Objects("Namespaces", &corev1.Namespace{}, from(func(*App) (namespaces []*corev1.Namespace) {
		for _, name := range names {
			namespaces = append(namespaces, &corev1.Namespace{ObjectMeta: named("", name)})
		}
		return namespaces
	}))
}

func TestAStepThatIsGoneNeedsNoRightsAfterARestart(t *testing.T) {
	t.Parallel()
	for title, c := range map[string]struct {
		cleanup dependent.CleanupPolicy
		policy  metav1.DeletionPropagation
	}{
		"deleted":                     {dependent.InOrder, inBackground},
		"retained":                    {dependent.Retain, inBackground},
		"collected in the foreground": {dependent.InOrder, inForeground},
		"retained in the foreground":  {dependent.Retain, inForeground},
	} {
		t.Run(title, func(t *testing.T) {
			o, first := newOperator(t), firstStep()
			access := o.accessStep("").After(first)
			steps := []node{first, access, configStep("Config", configMapAt("", "config")).After(access).Cleanup(c.cleanup)}
			app := o.start(steps...).create(ownerv1.OwnerSpec{})
			awaitReady(t, app)
			held := patch(t, &corev1.Secret{ObjectMeta: named(o.ns, "first")}, holdOn)
			if c.policy == inForeground {
				o.Stop()
				remove(t, app, client.PropagationPolicy(inForeground))
				awaitGone(t, &rbacv1.RoleBinding{ObjectMeta: named(o.ns, "access")})
			} else {
				remove(t, app)
				awaitReason(t, app, "First", "Waiting")
				o.Stop()
			}
			patch(t, held, letGo)
			o.start(steps...)
			awaitGone(t, app)
			_, exists := fetch(t, configMapAt(o.ns, "config"))
			assert.Equal(t, c.cleanup == dependent.Retain, exists)
		})
	}
}

func TestANamespaceStaysWithRetainedObjectsThatCanNoLongerBeRead(t *testing.T) {
	t.Parallel()
	for title, c := range map[string]struct{ isLostBeforeTeardown, hasRetainWhen bool }{
		"teardown has taken the rights":        {},
		"the same under RetainWhen":            {hasRetainWhen: true},
		"they were lost before teardown began": {isLostBeforeTeardown: true},
	} {
		t.Run(title, func(t *testing.T) {
			o := newOperator(t)
			home, spare := o.ns+"-home", o.ns+"-spare"
			namespaces := namespacesStep(home, spare)
			first := firstStep().After(namespaces)
			access := o.accessStep(home).After(first)
			config := configStep("Config", configMapAt(home, "config")).After(access)
			if c.hasRetainWhen {
				config.RetainWhen(func(context.Context, *App) (bool, error) { return true, nil })
			} else {
				config.Cleanup(dependent.Retain)
			}
			steps := []node{namespaces, first, access, config}
			app := o.start(steps...).create(ownerv1.OwnerSpec{})
			awaitReady(t, app)
			held := patch(t, &corev1.Secret{ObjectMeta: named(o.ns, "first")}, holdOn)
			if c.isLostBeforeTeardown {
				o.Stop()
				remove(t, &rbacv1.RoleBinding{ObjectMeta: named(home, "access")})
				remove(t, app)
				o.start(steps...)
			} else {
				remove(t, app)
			}
			awaitReason(t, app, "First", "Waiting")
			o.Stop()
			patch(t, held, letGo)
			o.start(steps...)
			awaitGone(t, app, &corev1.Namespace{ObjectMeta: named("", spare)})
			intact(t, &corev1.Namespace{ObjectMeta: named("", home)})
			intact(t, configMapAt(home, "config"))
		})
	}
}

func TestDeleteGetsNoValueFromAStepThatWasCollectedWithItsRights(t *testing.T) {
	o := newOperator(t)
	access := o.accessStep("")
	config := configStep("Config", configMapAt("", "config")).After(access)
	db := newService("id")
	db.needs = func(ctx context.Context) (string, error) {
		_, err := config.Value(ctx)
		if errors.Is(err, dependent.ErrNoValue) {
			return "no value", nil
		}
		return "a value", err
	}
	cloud := db.step("Cloud").After(config)
	app := o.start(access, config, cloud).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.Stop()
	remove(t, app, client.PropagationPolicy(inForeground))
	awaitGone(t, &rbacv1.RoleBinding{ObjectMeta: named(o.ns, "access")}, configMapAt(o.ns, "config"))
	o.start(access, config, cloud)
	awaitGone(t, app)
	assert.Equal(t, "no value", db.got.Load())
}

func neverRetain(context.Context, *App) (bool, error) { return false, nil }

func TestAForegroundDeletionLeavesTheRightToDeleteWhatHasNoOwnerReference(t *testing.T) {
	o := newOperator(t)
	access := o.accessStep("")
	steps := []node{access, configStep("Config", configMapAt("", "config")).After(access).RetainWhen(neverRetain)}
	app := o.start(steps...).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.Stop()
	remove(t, app, client.PropagationPolicy(inForeground))
	awaitCollector(t, app)
	o.start(steps...)
	awaitGone(t, app, configMapAt(o.ns, "config"), &rbacv1.RoleBinding{ObjectMeta: named(o.ns, "access")})
}

func TestAFinishedJobThatWasCollectedNeedsNoRights(t *testing.T) {
	o, job, _ := jobOperator(t, envtest.PodSucceeded)
	access := o.accessStep("")
	steps := []node{access, jobStep(nil).After(access)}
	app := o.start(steps...).create(ownerv1.OwnerSpec{Value: "1"})
	awaitReady(t, app)
	o.Stop()
	remove(t, app, client.PropagationPolicy(inForeground))
	awaitGone(t, &rbacv1.RoleBinding{ObjectMeta: named(o.ns, "access")})
	o.start(steps...)
	awaitGone(t, app, job)
}

func TestDataThatStaysThoughRetainWhenIsFalseNeedsNoRightsAfterARestart(t *testing.T) {
	o, first := newOperator(t), firstStep()
	access := o.accessStep("").After(first)
	data := dataStep("").After(access).RetainWhen(neverRetain)
	backup := dependent.OnDelete("Backup", (&action{}).run, waitfor.Await()).After(data).Timeout(time.Second, waitfor.Proceed())
	app := o.start(first, access, data, backup).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	held := patch(t, &corev1.Secret{ObjectMeta: named(o.ns, "first")}, holdOn)
	remove(t, app)
	awaitReason(t, app, "First", "Waiting")
	o.Stop()
	patch(t, held, letGo)
	o.start(first, access, data, backup)
	awaitGone(t, app)
	intact(t, claimAt(o.ns, "data"))
	assert.NotContains(t, get(t, claimAt(o.ns, "data")).Annotations, flowName+".retained")
}

func TestAStepThatWasDroppedWithItsRightsKeepsOnlyItsOwnNamespace(t *testing.T) {
	testbed.RequireWorkloads(t)
	o := newOperator(t)
	home, spare := o.ns+"-home", o.ns+"-spare"
	namespaces := namespacesStep(home, spare)
	app := o.start(namespaces, configStep("Config", configMapAt(home, "config")).After(namespaces)).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.config = testbed.NewUser(t, rightsTo(ownerv1.GroupVersion.Group, "*"), rightsTo("", "namespaces")).Config
	o.start(namespaces).poke(app)
	remove(t, app)
	awaitGone(t, app, &corev1.Namespace{ObjectMeta: named("", spare)})
	intact(t, &corev1.Namespace{ObjectMeta: named("", home)}, configMapAt(home, "config"))
}
