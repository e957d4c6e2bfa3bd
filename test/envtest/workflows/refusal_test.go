package workflows

import (
	"testing"

	"github.com/stretchr/testify/assert"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
)

// webStepWith is webStep with a change to the desired Deployment.
func webStepWith(change func(*App, *appsv1.Deployment)) *dependent.Step[*App, *appsv1.Deployment] {
	return dependent.Object("Web", &appsv1.Deployment{}, from(func(app *App) *appsv1.Deployment {
		web := &appsv1.Deployment{ObjectMeta: named("", "web"), Spec: appsv1.DeploymentSpec{Selector: selecting("web"), Template: podsOf("web")}}
		change(app, web)
		return web
	}))
}

func selecting(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
}

func podsOf(name string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": name}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: name, Image: name + ":1"}}},
	}
}

// freeze has a policy refuse the namespace's updates of probe's resource, until thaw is called.
func freeze(t *testing.T, probe client.Object, resourceName, message string) (thaw func()) {
	return refuseUpdates(t, probe, resourceName, admissionv1.Validation{Expression: "false", MessageExpression: message})
}

// refuseUpdates is freeze for the updates that break a rule. An update of probe must break it.
func refuseUpdates(t *testing.T, probe client.Object, resourceName string, rule admissionv1.Validation) (thaw func()) {
	ns := probe.GetNamespace()
	create(t, probe)
	create(t, &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: named("", ns), Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: ns}},
			ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{admissionv1.Update},
				Rule: admissionv1.Rule{
					APIGroups: []string{"*"}, APIVersions: []string{"v1"}, Resources: []string{resourceName},
					// A namespace selector lets in every cluster-scoped object, those of other tests too.
					Scope: new(admissionv1.NamespacedScope),
				},
			}}},
		},
		Validations: []admissionv1.Validation{rule},
	}})
	binding := create(t, &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: named("", ns),
		Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{PolicyName: ns, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny}}})
	testbed.Eventually(t, func(c *assert.CollectT) {
		assert.ErrorContains(c, testbed.Client().Update(t.Context(), probe, client.DryRunAll), "denied request")
	})
	return func() { remove(t, binding) }
}

func TestLeftoverDefaultIsRemovedInPlace(t *testing.T) {
	o := newOperator(t)
	web := webStepWith(func(app *App, web *appsv1.Deployment) {
		if app.Spec.Value == "changed" {
			web.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
		}
	})
	store := dependent.Object("Store", &appsv1.StatefulSet{}, from(func(app *App) *appsv1.StatefulSet {
		store := &appsv1.StatefulSet{ObjectMeta: named("", "store"), Spec: appsv1.StatefulSetSpec{Selector: selecting("store"), Template: podsOf("store")}}
		if app.Spec.Value == "changed" {
			store.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
		}
		return store
	}))
	app := o.start(web.Replace().ReadyWhen(condition.Exists()), store.Replace().ReadyWhen(condition.Exists())).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)

	awaitReady(t, patch(t, app, `{"spec":{"value":"changed"}}`))
	assert.Equal(t, appsv1.DeploymentStrategy{Type: "Recreate"}, get(t, &appsv1.Deployment{ObjectMeta: named(o.ns, "web")}).Spec.Strategy)
	assert.Equal(t, appsv1.StatefulSetUpdateStrategy{Type: "OnDelete"}, get(t, &appsv1.StatefulSet{ObjectMeta: named(o.ns, "store")}).Spec.UpdateStrategy)
	awaitReady(t, patch(t, app, `{"spec":{"value":null}}`))
	assert.EqualValues(t, "RollingUpdate", get(t, &appsv1.Deployment{ObjectMeta: named(o.ns, "web")}).Spec.Strategy.Type)
	assert.Empty(t, o.Requests.List(deletes))
}

func TestAdmissionIsNeverGotRoundByDeleting(t *testing.T) {
	t.Parallel()
	for name, immutable := range map[string]bool{"an ordinary change": false, "a change to an immutable field": true} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			config := configMapAt(o.ns, "config")
			app := o.start(dependent.Object("Config", &corev1.ConfigMap{}, from(func(app *App) *corev1.ConfigMap {
				return &corev1.ConfigMap{ObjectMeta: named("", "config"), Immutable: &immutable, Data: map[string]string{"value": app.Spec.Value}}
			})).Replace()).create(ownerv1.OwnerSpec{Value: "1"})
			awaitReady(t, app)
			before := get(t, config)

			thaw := freeze(t, configMapAt(o.ns, "probe"), "configmaps", `"everything is immutable until Monday"`)
			assert.Contains(t, awaitReason(t, patch(t, app, `{"spec":{"value":"2"}}`), "Config", "CheckFailed"), "immutable until Monday")
			o.poke(app)
			assert.Equal(t, before, get(t, config))

			thaw()
			awaitReady(t, app)
			assert.Equal(t, "2", get(t, config).Data["value"])
			assert.Equal(t, immutable, before.UID != get(t, config).UID)
		})
	}
}

func TestPolicyOnSomeFieldsIsNotGotRoundByDeleting(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ rule, change string }{
		"the whole spec":               {"object.spec == oldObject.spec", `{"spec":{"value":"other"}}`},
		"a field that changes as well": {"object.spec.template.spec == oldObject.spec.template.spec", `{"spec":{"value":"other","target":"2"}}`},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			desired := func(app *App) *appsv1.Deployment {
				web := &appsv1.Deployment{ObjectMeta: named("", "web"), Spec: appsv1.DeploymentSpec{Selector: selecting("web"), Template: podsOf("web")}}
				web.Spec.Template.Labels["other"], web.Spec.Template.Spec.Containers[0].Image = "web", "web:"+app.Spec.Target
				web.Spec.Selector.MatchLabels = map[string]string{app.Spec.Value: "web"}
				return web
			}
			app := o.start(dependent.Object("Web", &appsv1.Deployment{}, from(desired)).Replace().ReadyWhen(condition.Exists())).
				create(ownerv1.OwnerSpec{Value: "app", Target: "1"})
			awaitReady(t, app)
			web := &appsv1.Deployment{ObjectMeta: named(o.ns, "web")}
			before := get(t, web).UID

			probe := &corev1.ConfigMap{ObjectMeta: named(o.ns, "probe")}
			thaw := refuseUpdates(t, probe, "*", admissionv1.Validation{
				Expression: `request.kind.kind == "Deployment" ? ` + tc.rule + ` : object.metadata.name != "probe"`, Message: "not before Monday",
			})
			assert.Contains(t, awaitReason(t, patch(t, app, tc.change), "Web", "CheckFailed"), "not before Monday")
			assert.Equal(t, before, get(t, web).UID)
			thaw()
			awaitReady(t, app)
			assert.NotEqual(t, before, get(t, web).UID)
		})
	}
}

func TestRuleThatIsNotAboutImmutabilityReplacesNothing(t *testing.T) {
	o := newOperator(t)
	kind := testbed.NewKind("Disk")
	crd := kind.CRD()
	field := func(rule string) apiextensionsv1.JSONSchemaProps {
		return apiextensionsv1.JSONSchemaProps{Type: "integer", XValidations: apiextensionsv1.ValidationRules{{Rule: rule}}}
	}
	crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties = map[string]apiextensionsv1.JSONSchemaProps{"spec": {
		Type: "object", Properties: map[string]apiextensionsv1.JSONSchemaProps{"size": field("self >= oldSelf"), "zone": field("self == oldSelf")},
	}}
	testbed.InstallCRD(t, crd)
	app := o.start(dependent.Object("Disk", kind.Object("", ""), from(func(app *App) *unstructured.Unstructured {
		disk := kind.Object("", "disk")
		disk.Object["spec"] = map[string]any{"size": app.Spec.Count, "zone": len(app.Spec.Value)}
		return disk
	})).Replace()).create(ownerv1.OwnerSpec{Count: 5})
	awaitReady(t, app)
	disk := get(t, kind.Object(o.ns, "disk"))

	assert.Contains(t, awaitReason(t, patch(t, app, `{"spec":{"count":4}}`), "Disk", "Failed"), "self >= oldSelf")
	unreplaced(t, disk)
	awaitReady(t, patch(t, app, `{"spec":{"count":5,"value":"b"}}`))
	assert.NotEqual(t, disk.GetUID(), get(t, disk).GetUID())
}

func nodePortService(namespace, name string, port int32) *corev1.Service {
	return &corev1.Service{ObjectMeta: named(namespace, name),
		Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Port: 80, NodePort: port}}}}
}

func TestBusyNodePortIsRetriedAndDoesNotKeepItsOwnServiceFromBeingReplaced(t *testing.T) {
	o := newOperator(t)
	o.useFakeClock()
	// The API server gives out ports this low only on request.
	const port = 30007
	rival := create(t, nodePortService(o.ns, "rival", port))
	app := o.start(dependent.Object("Service", &corev1.Service{}, from(func(app *App) *corev1.Service {
		service := nodePortService("", "web", port)
		service.Spec.LoadBalancerClass = new("example.com/" + app.Spec.Value)
		return service
	})).Replace().ReadyWhen(condition.Exists())).create(ownerv1.OwnerSpec{Value: "first"})
	assert.Contains(t, awaitReason(t, app, "Service", "CheckFailed"), "port is already allocated")
	remove(t, rival)
	awaitReady(t, app)

	awaitReady(t, patch(t, app, `{"spec":{"value":"second"}}`))
	service := get(t, &corev1.Service{ObjectMeta: named(o.ns, "web")})
	assert.Equal(t, "example.com/second", *service.Spec.LoadBalancerClass)
	assert.EqualValues(t, port, service.Spec.Ports[0].NodePort)
	remove(t, app)
	awaitGone(t, app)
}

func TestServersReasonIsShownWithoutASecretsValues(t *testing.T) {
	o := newOperator(t)
	kind := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Secret"}}
	app := o.start(dependent.Object("Login", kind, from(func(app *App) *unstructured.Unstructured {
		secret := kind.DeepCopy()
		secret.SetName("login")
		secret.Object["stringData"] = map[string]any{"password": app.Spec.Value}
		if app.Spec.Count != 0 {
			secret.Object["data"] = map[string]any{"pin": app.Spec.Count}
		}
		return secret
	}))).create(ownerv1.OwnerSpec{Value: "hunter1", Count: 86753091})
	message := awaitReason(t, app, "Login", "Failed")
	assert.Contains(t, message, ".data.pin: expected string")
	assert.NotContains(t, message, "86753091")

	awaitReady(t, patch(t, app, `{"spec":{"count":null}}`))
	probe := &corev1.Secret{ObjectMeta: named(o.ns, "probe"), StringData: map[string]string{"password": "x"}}
	freeze(t, probe, "secrets", `"may not go from " + oldObject.data.password + " to " + object.data.password`)
	assert.Contains(t, awaitReason(t, patch(t, app, `{"spec":{"value":"hunter2"}}`), "Login", "CheckFailed"), "may not go from (redacted) to (redacted)")
	assert.Empty(t, o.Log.Lines("86753091"))
	assert.Empty(t, o.Log.Lines("aHVudGVy"))
}

func TestReplaceOrphaningLeavesThePodsRunning(t *testing.T) {
	testbed.RequireWorkloads(t)
	o := newOperator(t)
	app := o.start(dependent.Object("Store", &appsv1.StatefulSet{}, from(func(app *App) *appsv1.StatefulSet {
		return &appsv1.StatefulSet{ObjectMeta: named("", "store"), Spec: appsv1.StatefulSetSpec{
			Selector: selecting("store"), Template: podsOf("store"), PodManagementPolicy: appsv1.PodManagementPolicyType(app.Spec.Value),
		}}
	})).ReplaceOrphaning()).create(ownerv1.OwnerSpec{Value: "OrderedReady"})
	awaitReady(t, app)
	pod, store := get(t, &corev1.Pod{ObjectMeta: named(o.ns, "store-0")}), get(t, &appsv1.StatefulSet{ObjectMeta: named(o.ns, "store")})

	awaitReady(t, patch(t, app, `{"spec":{"value":"Parallel"}}`))
	assert.NotEqual(t, store.UID, get(t, store).UID)
	assert.Equal(t, pod.UID, get(t, pod).UID)
	assert.True(t, metav1.IsControlledBy(get(t, pod), get(t, store)))
}

func TestWorkloadKeepsItsSizeWhenDesiredStopsSettingReplicas(t *testing.T) {
	t.Parallel()
	for name, adjust := range managedFieldsSettings {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			o.adjust = append(o.adjust, adjust)
			app := o.start(webStepWith(func(app *App, web *appsv1.Deployment) {
				if app.Spec.Count > 0 {
					web.Spec.Replicas = new(int32(app.Spec.Count))
				}
			}).ReadyWhen(condition.Exists())).create(ownerv1.OwnerSpec{Count: 5})
			awaitReady(t, app)
			web := &appsv1.Deployment{ObjectMeta: named(o.ns, "web")}

			awaitReady(t, patch(t, app, `{"spec":{"count":null}}`))
			assert.EqualValues(t, 5, *get(t, web).Spec.Replicas)
			o.sees(patch(t, web, `{"spec":{"replicas":2}}`))
			o.poke(app)
			assert.EqualValues(t, 2, *get(t, web).Spec.Replicas)
			awaitReady(t, patch(t, app, `{"spec":{"count":3}}`))
			assert.EqualValues(t, 3, *get(t, web).Spec.Replicas)
		})
	}
}
