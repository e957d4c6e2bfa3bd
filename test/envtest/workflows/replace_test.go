package workflows

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

func TestObjectIsReplacedOnlyIfItCannotBeChangedInPlace(t *testing.T) {
	t.Parallel()
	const (
		pods     = `"selector":{"matchLabels":{"a":"b"}},"template":{"metadata":{"labels":{"a":"b"}},"spec":{"containers":[{"name":"c","image":"i"}]}}`
		ports    = `"ports":[{"port":80}]`
		storage  = `"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1Gi"}}`
		role     = `"roleRef":{"apiGroup":"rbac.authorization.k8s.io","kind":"Role","name":`
		inPlace  = false
		replaced = true
	)
	for name, tt := range map[string]struct {
		apiVersion, kind, before, after string
		isReplaced                      bool
	}{
		"half a rollingUpdate to Recreate": {"apps/v1", "Deployment", `"spec":{"replicas":0,"strategy":{"rollingUpdate":{"maxSurge":1}},` + pods + `}`,
			`"spec":{"replicas":0,"strategy":{"type":"Recreate"},` + pods + `}`, inPlace},
		"LoadBalancer to ClusterIP":  {"v1", "Service", `"spec":{"type":"LoadBalancer",` + ports + `}`, `"spec":{` + ports + `}`, inPlace},
		"ClusterIP to ExternalName":  {"v1", "Service", `"spec":{` + ports + `}`, `"spec":{"type":"ExternalName","externalName":"example.com"}`, inPlace},
		"no more session affinity":   {"v1", "Service", `"spec":{"sessionAffinity":"ClientIP",` + ports + `}`, `"spec":{` + ports + `}`, inPlace},
		"a Service becomes headless": {"v1", "Service", `"spec":{` + ports + `}`, `"spec":{"clusterIP":"None",` + ports + `}`, replaced},
		"a Secret's type":            {"v1", "Secret", `"type":"example.com/a"`, `"type":"example.com/b"`, replaced},
		"a binding's role":           {"rbac.authorization.k8s.io/v1", "RoleBinding", role + `"a"}`, role + `"b"}`, replaced},
		"a StatefulSet's claims": {"apps/v1", "StatefulSet", `"spec":{"replicas":0,` + pods + `}`,
			`"spec":{"replicas":0,"volumeClaimTemplates":[{"metadata":{"name":"data"},"spec":{` + storage + `}}],` + pods + `}`, replaced},
		"a Pod's command": {"v1", "Pod", `"spec":{"containers":[{"name":"c","image":"i"}]}`, `"spec":{"containers":[{"name":"c","image":"i","command":["x"]}]}`, replaced},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			object := func(content string) *unstructured.Unstructured {
				obj := &unstructured.Unstructured{}
				manifest := fmt.Sprintf(`{"apiVersion":%q,"kind":%q,"metadata":{"namespace":%q,"name":"it"},%s}`, tt.apiVersion, tt.kind, o.ns, content)
				require.NoError(t, obj.UnmarshalJSON([]byte(manifest)))
				return obj
			}
			states := []*unstructured.Unstructured{object(tt.before), object(tt.after)}
			app := o.start(dependent.Object("It", states[0], from(func(app *App) *unstructured.Unstructured { return states[app.Spec.Count] })).
				Replace().ReadyWhen(condition.Exists())).create(ownerv1.OwnerSpec{})
			awaitReady(t, app)
			first := get(t, states[0]).GetUID()
			awaitReady(t, patch(t, app, `{"spec":{"count":1}}`))
			assert.Equal(t, tt.isReplaced, first != get(t, states[0]).GetUID())
		})
	}
}

func TestRuleThatHoldsOnlyForAWhileReplacesNothing(t *testing.T) {
	o := newOperator(t)
	kind := testbed.NewKind("Disk")
	crd := kind.CRD()
	crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties = map[string]apiextensionsv1.JSONSchemaProps{"spec": {
		Type: "object", Properties: map[string]apiextensionsv1.JSONSchemaProps{"size": {Type: "integer"}, "busy": {Type: "boolean"}},
		XValidations: apiextensionsv1.ValidationRules{{Rule: "!has(self.busy) || self.size == oldSelf.size", Message: "size cannot be changed while a snapshot is taken"}},
	}}
	testbed.InstallCRD(t, crd)
	app := o.start(dependent.Object("Disk", kind.Object("", ""), from(func(app *App) *unstructured.Unstructured {
		disk := kind.Object("", "disk")
		disk.Object["spec"] = map[string]any{"size": app.Spec.Count}
		return disk
	})).Replace()).create(ownerv1.OwnerSpec{Count: 1})
	awaitReady(t, app)
	disk := patch(t, kind.Object(o.ns, "disk"), `{"spec":{"busy":true}}`)

	assert.Contains(t, awaitReason(t, patch(t, app, `{"spec":{"count":2}}`), "Disk", "Failed"), "while a snapshot is taken")
	patch(t, disk, `{"spec":{"busy":null}}`)
	awaitReady(t, app)
	assert.Empty(t, o.Requests.List(deletes))
}

func TestReplacedWorkloadKeepsTheSizeThatAnAutoscalerGaveIt(t *testing.T) {
	o := newOperator(t)
	step := dependent.Object("Store", &appsv1.StatefulSet{}, from(func(app *App) *appsv1.StatefulSet {
		return &appsv1.StatefulSet{ObjectMeta: named("", "store"), Spec: appsv1.StatefulSetSpec{
			Selector: selecting("store"), Template: podsOf("store"), ServiceName: app.Spec.Value, MinReadySeconds: int32(app.Spec.Count),
		}}
	})).Replace().ReadyWhen(condition.Exists())
	app := o.start(step).create(ownerv1.OwnerSpec{Value: "first"})
	awaitReady(t, app)
	store := patch(t, patch(t, &appsv1.StatefulSet{ObjectMeta: named(o.ns, "store")}, `{"spec":{"replicas":3}}`), holdOn)

	t.Log("The size outlasts a restart between the old object and the new one.")
	patch(t, app, `{"spec":{"value":"second"}}`)
	await(t, store, func(c *assert.CollectT, s *appsv1.StatefulSet) { assert.NotNil(c, s.DeletionTimestamp) })
	o.Stop()
	assert.Equal(t, `{"Store `+o.ns+`/store":{"replicas":3}}`, meta.FindStatusCondition(get(t, app).Status.Conditions, flowName+".replacing").Message)
	awaitGone(t, patch(t, store, letGo))
	o.start(step)
	awaitReady(t, app)
	assert.EqualValues(t, 3, *get(t, store).Spec.Replicas)
	assert.Nil(t, meta.FindStatusCondition(get(t, app).Status.Conditions, flowName+".replacing"))

	t.Log("The field is still the autoscaler's.")
	awaitReady(t, patch(t, app, `{"spec":{"count":1}}`))
	assert.EqualValues(t, 3, *get(t, store).Spec.Replicas)
	o.sees(patch(t, store, `{"spec":{"replicas":2}}`))
	o.settle(app)
	assert.EqualValues(t, 2, *get(t, store).Spec.Replicas)
}

func TestPollDoesNotHoldAReplacementUntilItsTimeout(t *testing.T) {
	o := newOperator(t)
	web := webStepWith(func(app *App, web *appsv1.Deployment) {
		web.Spec.Selector, web.Spec.Template = selecting(app.Spec.Target), podsOf(app.Spec.Target)
	}).Replace().ReadyWhen(condition.Exists()).Mode(waitfor.Poll(50*time.Millisecond)).Timeout(time.Hour, waitfor.Fail())
	app := o.start(web).create(ownerv1.OwnerSpec{Target: "first"})
	awaitReady(t, app)
	first := patch(t, webAt(o.ns), `{"spec":{"replicas":3}}`)

	patch(t, app, `{"spec":{"target":"second"}}`)
	awaitReady(t, app)
	second := get(t, first)
	assert.NotEqual(t, first.UID, second.UID)
	assert.Equal(t, int32(3), *second.Spec.Replicas)
}
