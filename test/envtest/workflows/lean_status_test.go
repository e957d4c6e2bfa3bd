package workflows

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

// statusSettings are the ways in which a workflow can keep its steps' state.
var statusSettings = map[string]func(*operator){
	"a condition for each step": func(*operator) {},
	"OnlyHoldingSteps":          func(o *operator) { o.settings.OnlyHoldingSteps = true },
	"StoreAnnotation":           func(o *operator) { o.options = append(o.options, waitfor.WithStore(waitfor.StoreAnnotation)) },
}

// useTypes gives the operator a scheme of the built-in kinds and this one.
func (o *operator) useTypes(kind testbed.Kind, obj, list runtime.Object, more ...func(*runtime.Scheme) error) {
	scheme, builder := runtime.NewScheme(), runtime.NewSchemeBuilder(append(more, clientgoscheme.AddToScheme)...)
	require.NoError(o.t, builder.AddToScheme(scheme))
	scheme.AddKnownTypeWithName(kind.GroupVersionKind, obj)
	scheme.AddKnownTypeWithName(kind.GroupVersion().WithKind(kind.Kind+"List"), list)
	metav1.AddToGroupVersion(scheme, kind.GroupVersion())
	o.adjust = append(o.adjust, func(options *manager.Options) { options.Scheme = scheme })
}

// createStrictOwner makes an App of a kind whose schema restricts its conditions, and has the operator serve that kind.
func (o *operator) createStrictOwner(restrict func(conditions *apiextensionsv1.JSONSchemaProps)) *unstructured.Unstructured {
	kind := testbed.NewKind("Shop")
	kind.Status = true
	crd := kind.CRD()
	crd.Spec.Versions[0].Schema = testbed.OwnerCRD().Spec.Versions[0].Schema
	status := crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["status"]
	conditions := status.Properties["conditions"]
	restrict(&conditions)
	status.Properties["conditions"] = conditions
	testbed.InstallCRD(o.t, crd)
	o.useTypes(kind, &App{}, &ownerv1.OwnerList{})
	return create(o.t, kind.Object(o.ns, "web"))
}

func atMostEight(conditions *apiextensionsv1.JSONSchemaProps) { conditions.MaxItems = new(int64(8)) }

// awaitSummaryOf returns the types of an owner's conditions, once Ready has the reason for the current spec.
func awaitSummaryOf(t *testing.T, owner *unstructured.Unstructured, reason string) []string {
	t.Helper()
	var app App
	await(t, owner, func(c *assert.CollectT, owner *unstructured.Unstructured) {
		app = App{}
		require.NoError(c, runtime.DefaultUnstructuredConverter.FromUnstructured(owner.Object, &app))
		ready := meta.FindStatusCondition(app.Status.Conditions, "Ready")
		require.NotNil(c, ready)
		assert.Equal(c, reason, ready.Reason, "%+v", app.Status.Conditions)
		assert.Equal(c, app.Generation, ready.ObservedGeneration)
	})
	return typesOf(app.Status.Conditions)
}

// warnings returns the reason and note of each Warning Event in the namespace.
func (o *operator) warnings(t assert.TestingT) (notes []string) {
	var events eventsv1.EventList
	assert.NoError(t, testbed.Client().List(o.t.Context(), &events, client.InNamespace(o.ns)))
	for _, event := range events.Items {
		if event.Type == corev1.EventTypeWarning {
			notes = append(notes, event.Reason+": "+event.Note)
		}
	}
	return notes
}

// behind returns first, and that many plain steps after it.
func behind(first node, count int) []node {
	steps := []node{first}
	for i := range count {
		steps = append(steps, configStep(fmt.Sprint("Config", i), configMapAt("", fmt.Sprint("config-", i))).After(first))
	}
	return steps
}

func TestOnlyHoldingStepsShowsTheStepToLookAt(t *testing.T) {
	o := newOperator(t)
	o.settings.OnlyHoldingSteps = true
	app := o.start(behind(secretStep(), 12)...).create(ownerv1.OwnerSpec{})
	awaitReason(t, app, "Login", "Waiting")
	assert.ElementsMatch(t, []string{"Ready", "Reconciling", "Login"}, typesOf(get(t, app).Status.Conditions))

	create(t, &corev1.Secret{ObjectMeta: named(o.ns, "login")})
	awaitReady(t, app)
	o.settle(app)
	assert.Equal(t, []string{"Ready"}, typesOf(get(t, app).Status.Conditions))
}

func TestFinishedWorkOutlastsARestartWhereverItIsKept(t *testing.T) {
	t.Parallel()
	for name, choose := range statusSettings {
		t.Run(name, func(t *testing.T) {
			o, seed, db := newOperator(t), &action{}, &database{}
			choose(o)
			seed.done.Store(true)
			steps := []node{dependent.Do("Seed", seed.run, waitfor.Await()), db.step().IncludeWhen(isOn)}
			app := o.start(steps...).create(ownerv1.OwnerSpec{})
			awaitReady(t, app)
			o.Stop()
			before := get(t, app)
			o.start(steps...).poke(app)
			assert.EqualValues(t, 1, seed.calls.Load())
			unchanged(t, before)

			o.Stop()
			patch(t, app, turnOff)
			o.start(steps...)
			awaitReady(t, app)
			assert.False(t, db.exists.Load())
		})
	}
}

func TestWorkflowFitsAnOwnerWithStrictConditions(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		setting  string
		restrict func(*apiextensionsv1.JSONSchemaProps)
	}{
		"at most eight": {"OnlyHoldingSteps", atMostEight},
		"an enum of Ready and Deleted": {"StoreAnnotation", func(conditions *apiextensionsv1.JSONSchemaProps) {
			conditions.Items.Schema.Properties["type"] = apiextensionsv1.JSONSchemaProps{
				Type: "string", Enum: []apiextensionsv1.JSON{{Raw: []byte(`"Ready"`)}, {Raw: []byte(`"Deleted"`)}},
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			statusSettings[tt.setting](o)
			clock, owner := o.useFakeClock(), o.createStrictOwner(tt.restrict)
			steps := behind(secretStep().Timeout(time.Hour, waitfor.Fail()), 19)
			o.start(steps...)
			awaitSummaryOf(t, owner, "Waiting")

			o.Stop()
			clock.Step(2 * time.Hour)
			o.start(steps...)
			awaitSummaryOf(t, owner, "TimedOut")

			create(t, &corev1.Secret{ObjectMeta: named(o.ns, "login")})
			patch(t, owner, `{"spec":{"value":"again"}}`)
			assert.Equal(t, []string{"Ready"}, awaitSummaryOf(t, owner, "Met"))

			remove(t, owner)
			awaitGone(t, owner, configMapAt(o.ns, "config-18"))
			for _, warning := range o.warnings(t) {
				assert.Regexp(t, "^TimedOut", warning)
			}
		})
	}
}

func TestOnlyHoldingStepsFitsEightConditionsThoughTwentyStepsWait(t *testing.T) {
	o := newOperator(t)
	o.settings.OnlyHoldingSteps = true
	owner := o.createStrictOwner(atMostEight)
	var steps []node
	for i := range 20 {
		steps = append(steps, configStep(fmt.Sprint("Config", i), configMapAt("", fmt.Sprint("config-", i))).ReadyWhen(condition.Field(".data.signed")))
	}
	o.start(steps...)
	awaitSummaryOf(t, owner, "Waiting")
	for i := range 20 {
		patch(t, configMapAt(o.ns, fmt.Sprint("config-", i)), `{"data":{"signed":"yes"}}`)
	}
	assert.Equal(t, []string{"Ready"}, awaitSummaryOf(t, owner, "Met"))
}

func TestSummaryGetsOutWhenTheStatusWriteIsRefused(t *testing.T) {
	o := newOperator(t)
	owner, login := o.createStrictOwner(atMostEight), create(t, &corev1.Secret{ObjectMeta: named(o.ns, "login")})
	o.start(behind(secretStep(), 6)...)
	require.Len(t, awaitSummaryOf(t, owner, "Met"), 8)

	remove(t, login)
	awaitSummaryOf(t, owner, "Waiting")
	testbed.Eventually(t, func(c *assert.CollectT) {
		assert.Regexp(c, "at most 8", strings.Join(o.warnings(c), "\n"))
	})
	create(t, &corev1.Secret{ObjectMeta: named(o.ns, "login")})
	awaitSummaryOf(t, owner, "Met")
}
