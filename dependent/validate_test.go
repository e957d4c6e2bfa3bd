package dependent_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

func returning[D any](value D) func(context.Context, *App) (D, error) {
	return func(context.Context, *App) (D, error) { return value, nil }
}

func gate(name string, v *condition.Verdict) *dependent.Step[*App, struct{}] {
	return dependent.Wait(name, func(context.Context, *App) (struct{}, waitfor.Subject, error) {
		return struct{}{}, waitfor.Probe("gate", func(context.Context) (condition.Verdict, error) { return *v, nil }), nil
	})
}

func TestNewWorkflowRefusesBadSteps(t *testing.T) {
	step := func(name string) *dependent.Step[*App, string] { return external(name, resource{}) }
	object := func() *dependent.Step[*App, *corev1.ConfigMap] { return configMap("A", "a") }
	members := func() *dependent.Step[*App, []*corev1.ConfigMap] {
		return dependent.Objects("A", &corev1.ConfigMap{}, returning([]*corev1.ConfigMap{}))
	}
	allow := func(context.Context, *App, client.ObjectKey) (condition.Verdict, error) {
		return condition.Verdict{State: condition.Met}, nil
	}
	x, a, b, c, loop := step("X"), step("A"), step("B"), step("C"), step("Loop")
	x.After(a.After(b.After(c.After(a))))
	optional, input, empty := step("Optional").IncludeWhen(always(true)), step("Input"), gate("Empty", &met)
	follower := step("Follower").Requires(optional)
	workload := func() *dependent.Step[*App, *appsv1.Deployment] {
		return dependent.Object("A", &appsv1.Deployment{}, desiredWeb)
	}
	var unset *dependent.Step[*App, string]
	for name, tt := range map[string]struct {
		steps []node
		want  string
	}{
		"a cycle":                     {[]node{x, a, b, c}, "next: A -> B -> C -> A"},
		"a step after itself":         {[]node{loop.After(loop)}, "Loop -> Loop"},
		"a repeated name":             {[]node{step("A"), step("A")}, `step "A" is repeated`},
		"an empty name":               {[]node{step("")}, "at most 63"},
		"a name with a space":         {[]node{step("my db")}, "at most 63"},
		"a name with a slash":         {[]node{step("a.com/B")}, "at most 63"},
		"a long name":                 {[]node{step(strings.Repeat("a", 64))}, "at most 63"},
		"the name Ready":              {[]node{step("Ready")}, "rename the step"},
		"the name Reconciling":        {[]node{step("Reconciling")}, "rename the step"},
		"the name Stalled":            {[]node{step("Stalled")}, "rename the step"},
		"a step from outside":         {[]node{step("A").After(step("B"))}, `After "B", which is outside the workflow`},
		"a nil step":                  {[]node{nil}, "step number 1 is nil"},
		"an empty step":               {[]node{&dependent.Step[*App, int]{}}, "step number 1 is nil or empty"},
		"after a nil step":            {[]node{step("A").After(unset)}, "After a nil step"},
		"another typed object":        {[]node{dependent.Object("A", &corev1.ConfigMap{}, returning(&corev1.Secret{}))}, "desired returns *v1.Secret: return *v1.ConfigMap"},
		"a struct for a pointer":      {[]node{dependent.Object("A", &corev1.ConfigMap{}, returning(corev1.ConfigMap{}))}, "return *v1.ConfigMap"},
		"another configuration":       {[]node{dependent.Object("A", &corev1.ConfigMap{}, returning(corev1ac.Secret("a", "b")))}, "an apply configuration for ConfigMap"},
		"a slice of strings":          {[]node{dependent.Objects("A", &corev1.ConfigMap{}, returning([]string{}))}, "desired returns string"},
		"a nil kind":                  {[]node{dependent.Object("A", (*corev1.Secret)(nil), returning(&corev1.Secret{}))}, "the kind is nil"},
		"unstructured with no kind":   {[]node{dependent.Object("A", &unstructured.Unstructured{}, returning(&unstructured.Unstructured{}))}, "set apiVersion and kind"},
		"metadata for a kind":         {[]node{dependent.Object("A", &metav1.PartialObjectMetadata{}, returning(&metav1.PartialObjectMetadata{}))}, "metadata alone"},
		"no desired":                  {[]node{dependent.Object[*App, *corev1.Secret, *corev1.Secret]("A", &corev1.Secret{}, nil)}, "needs a desired function"},
		"no resource":                 {[]node{dependent.External[*App, int]("A", nil, waitfor.Await())}, "needs a Resource"},
		"no wait function":            {[]node{dependent.Wait[*App, int]("A", nil)}, "needs a function"},
		"no precondition":             {[]node{step("A").IncludeWhen(nil)}, "IncludeWhen needs a function"},
		"no condition":                {[]node{object().ReadyWhen(nil)}, "ReadyWhen needs a condition"},
		"a broken condition":          {[]node{object().ReadyWhen(condition.Field("{.a["))}, `step "A"`},
		"an unknown cleanup":          {[]node{step("A").Cleanup(7)}, "Cleanup takes"},
		"ReadyWhen on External":       {[]node{step("A").ReadyWhen(condition.Exists())}, "ReadyWhen does not apply to an External step"},
		"DeletedWhen on External":     {[]node{step("A").DeletedWhen(condition.Exists())}, "DeletedWhen does not apply"},
		"Adopt on External":           {[]node{step("A").Adopt()}, "Adopt does not apply"},
		"Replace on Wait":             {[]node{gate("A", &met).Replace()}, "Replace does not apply to a Wait step"},
		"Cleanup on Wait":             {[]node{gate("A", &met).Cleanup(dependent.InOrder)}, "Cleanup does not apply"},
		"Remember on Object":          {[]node{object().Remember(time.Minute)}, "Remember does not apply"},
		"Key on Object":               {[]node{object().Key(func(*App) string { return "" })}, "Key does not apply to an Object step"},
		"no key function":             {[]node{step("A").Key(nil)}, "Key needs a function"},
		"BeforeEachChange alone":      {[]node{members().BeforeEachChange(allow, time.Second)}, "add OneAtATime"},
		"nil BeforeEachChange":        {[]node{members().OneAtATime().BeforeEachChange(nil, time.Second)}, "BeforeEachChange needs a function"},
		"no time to retry after":      {[]node{members().OneAtATime().BeforeEachChange(allow, 0)}, "needs a positive time"},
		"OneAtATime on Object":        {[]node{object().OneAtATime()}, "OneAtATime does not apply to an Object step"},
		"CreateOnly with Replace":     {[]node{object().CreateOnly().ReplaceOrphaning()}, "never replaced"},
		"IfInstalled on External":     {[]node{step("A").IfInstalled()}, "IfInstalled does not apply"},
		"Once with Remember":          {[]node{step("A").Once().Remember(time.Hour)}, "Remember"},
		"StableFor beyond Timeout":    {[]node{gate("A", &met).StableFor(time.Hour).Timeout(time.Minute, waitfor.Fail())}, "StableFor"},
		"Do with no function":         {[]node{dependent.Do[*App]("A", nil, waitfor.Await())}, "Do needs a function"},
		"OnDelete with no function":   {[]node{dependent.OnDelete[*App]("A", nil, waitfor.Await())}, "OnDelete needs a function"},
		"Cleanup on OnDelete":         {[]node{dependent.OnDelete("A", returning(met), waitfor.Await()).Cleanup(dependent.Retain)}, "does not apply to an OnDelete step"},
		"optionally after a stranger": {[]node{step("A").AfterIfIncluded(step("B"))}, "outside the workflow"},
		"After an optional step":      {[]node{optional, step("A").After(optional)}, "use Requires to delete it with that step, or AfterIfIncluded"},
		"After what requires one":     {[]node{optional, follower, step("A").After(follower)}, `After "Follower", which can be switched off`},
		"required and optional":       {[]node{optional, step("A").Requires(optional).AfterIfIncluded(optional)}, "keep one"},
		"Formerly a present name":     {[]node{step("A").Formerly("B"), step("B")}, `step "B" is repeated`},
		"Formerly a bad name":         {[]node{step("A").Formerly("my db")}, `no step can have been called "my db"`},
		"Replace of a list's item":    {[]node{object().Replace("spec.items[0]")}, "name a list as a whole"},
		"Replace of the status":       {[]node{object().Replace("status.phase")}, "not the path of an immutable field"},
		"RestartOn with no Pods":      {[]node{input, object().RestartOn(input)}, "a ConfigMap does not restart its Pods"},
		"RestartOn with no content":   {[]node{empty, workload().RestartOn(empty)}, "has nothing that RestartOn could follow"},
		"RestartOn with CreateOnly":   {[]node{input, workload().CreateOnly().RestartOn(input)}, "never changed"},
		"Poll with no timeout":        {[]node{step("A").Mode(waitfor.Poll(time.Second))}, "Timeout"},
		"endless Reschedule":          {[]node{step("A").Mode(waitfor.Reschedule(reschedule.Every(time.Second)))}, "Timeout"},
	} {
		t.Run(name, func(t *testing.T) {
			waiter := waitfor.NewForClient(fake.NewClientBuilder().WithScheme(scheme).Build(), "app")
			_, err := dependent.NewWorkflow(waiter, dependent.Config{Name: flowName}, tt.steps...)
			assert.ErrorContains(t, err, tt.want)
		})
	}
}

func TestNewWorkflowRefusesBadSettings(t *testing.T) {
	waiter := waitfor.NewForClient(fake.NewClientBuilder().WithScheme(scheme).Build(), "app")
	for want, configs := range map[string][]dependent.Config{
		"set Config.Name": {{}, {Name: "app"}, {Name: "a.com/"}, {Name: "A B/c"}, {Name: "a.com/" + strings.Repeat("x", 54)},
			{Name: strings.Repeat("abcdefghi.", 13) + "com/x"}},
		"set Config.Condition":   {{Name: flowName, Condition: "not valid"}, {Name: flowName, Condition: "Stalled"}},
		"set Config.Concurrency": {{Name: flowName, Concurrency: -1}},
		"set Config.Finalizer":   {{Name: flowName, Finalizer: "orphan"}, {Name: flowName, Finalizer: "not valid"}},
		"Config.ReadyWhen":       {{Name: flowName, ReadyWhen: condition.Field("{.a[")}},
		"Former.FieldManagers": {{Name: flowName, Former: &dependent.Former{FieldManagers: []string{"manager "}}},
			{Name: flowName, Former: &dependent.Former{FieldManagers: []string{flowName}}}},
		"Former.Finalizers": {{Name: flowName, Former: &dependent.Former{Finalizers: []string{""}}},
			{Name: flowName, Former: &dependent.Former{Finalizers: []string{"orphan"}}}},
		"rename the step": {{Name: flowName, Condition: "A"}},
	} {
		for _, config := range configs {
			_, err := dependent.NewWorkflow(waiter, config, external("A", resource{}))
			assert.ErrorContains(t, err, want, "%+v", config)
		}
	}
	_, err := dependent.NewWorkflow[*App](waiter, dependent.Config{Name: "a.com/" + strings.Repeat("x", 53)})
	require.NoError(t, err)
	_, err = dependent.NewWorkflow[*App](nil, dependent.Config{Name: flowName})
	assert.ErrorContains(t, err, "the waiter is nil")
}

func TestBuildersDoNotChangeABuiltWorkflow(t *testing.T) {
	step := configMap("Config", "config")
	f := newFixture(t, step)
	step.IncludeWhen(always(false))
	assert.Equal(t, dependent.StepReady, states(f.reconcile())["Config"])
}

func TestBadDesiredObjectIsTheStepsError(t *testing.T) {
	named := func(name string) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}
	}
	raw := func(kind string, metadata map[string]any) client.Object {
		return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": kind, "metadata": metadata}}
	}
	for want, objects := range map[string][]client.Object{
		"desired returned nil":        {(*corev1.ConfigMap)(nil)},
		"with no name":                {named("")},
		"ConfigMap shop/a twice":      {named("a"), named("a")},
		"desired returned *v1.Secret": {&corev1.Secret{}},
		"return a v1 ConfigMap":       {raw("Secret", map[string]any{"name": "a"})},
		"quote their values":          {raw("ConfigMap", map[string]any{"name": "a", "labels": map[string]any{"n": 1}})},
		"cannot be encoded":           {raw("ConfigMap", map[string]any{"name": func() {}})},
	} {
		t.Run(want, func(t *testing.T) {
			f := newFixture(t, dependent.Objects("Config", &corev1.ConfigMap{}, returning(objects)))
			_, err := f.reconcile().Result()
			assert.ErrorContains(t, err, want)
			assert.ErrorContains(t, err, "Config")
			assert.Equal(t, "False/Failed", f.says("Config"))
		})
	}
}

func TestConfigsCanBeCompared(t *testing.T) {
	field := condition.Field(".status.phase", "Running", "Done")
	for _, c := range []condition.Condition{
		nil, condition.Ready(), condition.Exists(), field, condition.Status("Ready", metav1.ConditionTrue), condition.Not(field),
		condition.All(field, field), condition.Any(field), condition.IgnoreGeneration(field),
		condition.Func("f", func(*corev1.Pod) condition.Verdict { return met }),
		condition.ReadyByKind(map[schema.GroupKind]condition.Condition{{Kind: "Pod"}: field}),
	} {
		config := dependent.Config{Name: flowName, ReadyWhen: c, Former: &dependent.Former{}}
		seen := map[dependent.Config]bool{config: true}
		assert.True(t, seen[config], "%v", c)
	}
}
