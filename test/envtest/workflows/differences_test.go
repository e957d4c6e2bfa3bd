package workflows

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
)

func TestCustomKindIsReplacedForADeclaredOrProvenImmutableFieldOnly(t *testing.T) {
	t.Parallel()
	unchanged := apiextensionsv1.ValidationRule{Rule: "self == oldSelf"}
	worded := func(message string) apiextensionsv1.ValidationRule {
		return apiextensionsv1.ValidationRule{Rule: "self == oldSelf", Message: message}
	}
	for name, tt := range map[string]struct {
		rule       apiextensionsv1.ValidationRule
		fields     []string
		isReplaced bool
	}{
		"English that sounds final":         {worded("size is immutable when a snapshot is in progress"), nil, false},
		"another field is declared":         {worded("size is immutable"), []string{"spec.zone"}, false},
		"the field is declared":             {worded("ask the storage team"), []string{"spec.size"}, true},
		"the server's own text of the rule": {unchanged, nil, true},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			kind := testbed.NewKind("Disk")
			crd := kind.CRD()
			crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties = map[string]apiextensionsv1.JSONSchemaProps{"spec": {Type: "object", Properties: map[string]apiextensionsv1.JSONSchemaProps{
				"size": {Type: "integer", XValidations: apiextensionsv1.ValidationRules{tt.rule}}, "zone": {Type: "string"},
			}}}
			testbed.InstallCRD(t, crd)
			app := o.start(dependent.Object("Disk", kind.Object("", ""), from(func(app *App) *unstructured.Unstructured {
				disk := kind.Object("", "disk")
				disk.Object["spec"] = map[string]any{"size": app.Spec.Count, "zone": "a"}
				return disk
			})).Replace(tt.fields...)).create(ownerv1.OwnerSpec{Count: 1})
			awaitReady(t, app)
			disk := get(t, kind.Object(o.ns, "disk"))

			patch(t, app, `{"spec":{"count":2}}`)
			if tt.isReplaced {
				awaitReady(t, app)
				assert.NotEqual(t, disk.GetUID(), get(t, disk).GetUID())
			} else {
				awaitReason(t, app, "Disk", "Failed")
				unreplaced(t, disk)
			}
		})
	}
}

func TestPodThatGainsAContainerIsReplaced(t *testing.T) {
	testbed.RequireWorkloads(t)
	o := newOperator(t)
	containers := []corev1.Container{{Name: "main", Image: "main"}, {Name: "sidecar", Image: "sidecar"}}
	app := o.start(dependent.Object("Pod", &corev1.Pod{}, from(func(app *App) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: named("", "pod"), Spec: corev1.PodSpec{Containers: containers[:app.Spec.Count]}}
	})).Replace()).create(ownerv1.OwnerSpec{Count: 1})
	awaitReady(t, app)
	awaitReady(t, patch(t, app, `{"spec":{"count":2}}`))
	assert.Len(t, get(t, &corev1.Pod{ObjectMeta: named(o.ns, "pod")}).Spec.Containers, 2)
	o.announces("Replaced", "Pod.*pod")
}

func TestStringDataThatAnotherManagerAppliedIsPutBack(t *testing.T) {
	o := newOperator(t)
	app := o.start(dependent.Object("Login", &corev1.Secret{}, from(func(*App) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: named("", "login"), StringData: map[string]string{"password": "ours"}}
	}))).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	theirs := corev1ac.Secret("login", o.ns).WithStringData(map[string]string{"password": "theirs"})
	require.NoError(t, testbed.Client().Apply(t.Context(), theirs, client.FieldOwner("other"), client.ForceOwnership))
	await(t, &corev1.Secret{ObjectMeta: named(o.ns, "login")}, func(c *assert.CollectT, login *corev1.Secret) { assert.Equal(c, "ours", passwordIn(login)) })
}

func TestAnotherWritersConflictingFieldIsRemovedInPlace(t *testing.T) {
	t.Parallel()
	literal := corev1.EnvVar{Name: "NODE", Value: "literal"}
	referring := corev1.EnvVar{Name: "NODE", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "spec.nodeName"}}}
	theirs := corev1.EnvVar{Name: "DEBUG", Value: "1"}
	step := webStepWith(func(_ *App, web *appsv1.Deployment) {
		web.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{referring}
	}).ReadyWhen(condition.Exists())
	isMended := func(t *testing.T, web *appsv1.Deployment, app *App) {
		await(t, web, func(c *assert.CollectT, web *appsv1.Deployment) {
			assert.ElementsMatch(c, []corev1.EnvVar{referring, theirs}, web.Spec.Template.Spec.Containers[0].Env)
		})
		awaitReady(t, app)
		unreplaced(t, web)
	}
	t.Run("at a takeover", func(t *testing.T) {
		o := newOperator(t)
		app, web := o.create(ownerv1.OwnerSpec{}), webAt(o.ns)
		web.Spec = appsv1.DeploymentSpec{Selector: selecting("web"), Template: podsOf("web")}
		web.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{literal, theirs}
		createAs(t, oldManager, app, web)
		o.start(step)
		isMended(t, web, app)
	})
	t.Run("after a hand edit", func(t *testing.T) {
		o := newOperator(t)
		app := o.start(step).create(ownerv1.OwnerSpec{})
		awaitReady(t, app)
		before := get(t, webAt(o.ns))
		web := before.DeepCopy()
		web.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{literal, theirs}
		require.NoError(t, testbed.Client().Patch(t.Context(), web, client.MergeFrom(before), client.FieldOwner("kubectl-edit")))
		isMended(t, web, app)
	})
}

func TestExistenceNeverOverrulesAStatusThatIsNoSubresource(t *testing.T) {
	o := newOperator(t)
	kind := testbed.Kind{GroupVersionKind: schema.GroupVersionKind{Group: "argoproj.io", Version: "v1alpha1", Kind: "Workflow"}}
	testbed.InstallCRD(t, kind.CRD())
	app := o.start(customStep("Run", kind)).create(ownerv1.OwnerSpec{})
	run := await(t, kind.Object(o.ns, "custom"), func(*assert.CollectT, *unstructured.Unstructured) {})
	for _, tt := range []struct{ phase, reason string }{{"Running", "Waiting"}, {"Failed", "Failed"}, {"Succeeded", "Met"}} {
		patch(t, run, `{"status":{"phase":"`+tt.phase+`"}}`)
		awaitReason(t, app, "Run", tt.reason)
	}
}

// A virtualService is typed, so a cache drops its kind.
type virtualService struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              struct {
		Host string `json:"host,omitempty"`
	} `json:"spec"`
	Status struct{} `json:"status"`
}

func (v *virtualService) DeepCopyObject() runtime.Object {
	copied := *v
	v.DeepCopyInto(&copied.ObjectMeta)
	return &copied
}

type virtualServiceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []virtualService `json:"items"`
}

func (l *virtualServiceList) DeepCopyObject() runtime.Object {
	copied := &virtualServiceList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		copied.Items = append(copied.Items, *l.Items[i].DeepCopyObject().(*virtualService))
	}
	return copied
}

func TestTypedObjectKeepsTheReadinessRuleOfItsKind(t *testing.T) {
	o := newOperator(t)
	kind := testbed.Kind{GroupVersionKind: schema.GroupVersionKind{Group: "networking.istio.io", Version: "v1", Kind: "VirtualService"}, Status: true}
	testbed.InstallCRD(t, kind.CRD())
	o.useTypes(kind, &virtualService{}, &virtualServiceList{}, ownerv1.AddToScheme)
	step := dependent.Object("Route", &virtualService{}, from(func(*App) *virtualService {
		route := &virtualService{ObjectMeta: named("", "route")}
		route.Spec.Host = "shop.example.com"
		return route
	}))
	app := o.start(step).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.settle(app)
	assert.True(t, o.report.Load().Met(), "%s", o.report.Load())
}

func TestOneAtATimeWaitsForAControllerThatHasNoObservedGeneration(t *testing.T) {
	o := newOperator(t)
	kind := testbed.NewKind("Member")
	kind.Status = true
	testbed.InstallCRD(t, kind.CRD())
	names := []string{"a", "b", "c"}
	step := dependent.Objects("Members", kind.Object("", ""), from(func(app *App) (members []*unstructured.Unstructured) {
		for _, name := range names {
			member := kind.Object("", name)
			member.Object["spec"] = map[string]any{"version": app.Spec.Value}
			members = append(members, member)
		}
		return members
	})).OneAtATime()
	app := o.start(step).create(ownerv1.OwnerSpec{Value: "1"})
	report := func(name, status string) {
		body := client.RawPatch(types.MergePatchType, []byte(`{"status":{"conditions":[{"type":"Ready","status":"`+status+`"}]}}`))
		require.NoError(t, testbed.Client().Status().Patch(t.Context(), kind.Object(o.ns, name), body))
	}
	expect := func(want string) {
		t.Helper()
		versions := func(c require.TestingT) (all string) {
			for _, name := range names {
				member, _ := fetchFor(t.Context(), c, kind.Object(o.ns, name))
				version, _, _ := unstructured.NestedString(member.Object, "spec", "version")
				all += version
			}
			return all
		}
		testbed.Eventually(t, func(c *assert.CollectT) {
			assert.GreaterOrEqual(c, versions(c), want)
			assert.Len(c, versions(c), len(want))
		})
		o.settle(app)
		require.Equal(t, want, versions(t))
	}
	expect("111")
	for _, name := range names {
		report(name, "True")
	}
	awaitReady(t, app)

	patch(t, app, `{"spec":{"value":"2"}}`)
	expect("211")
	o.start(step)
	expect("211")
	report("a", "False")
	expect("211")
	report("a", "True")
	expect("221")
}
