package workflows

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

// A scenario is described in dependent/testdata. Package dependent plays each with
// External steps; here every step is a ConfigMap, and its calls are API requests.
type scenario struct {
	ID           string
	OwnerDeleted bool
	Steps        []struct {
		Name, Cleanup, Fails         string
		After                        []string
		Include, Active, Ready, Gone *bool
	}
	Ensured, Deleted, Errored []string
	Before                    [][2]string
}

func TestScenariosWithRealObjects(t *testing.T) {
	t.Parallel()
	data, err := os.ReadFile("../../../dependent/testdata/scenarios.jsonl")
	require.NoError(t, err)
	require.NotEmpty(t, data)
	for line := range strings.Lines(string(data)) {
		var s scenario
		require.NoError(t, json.Unmarshal([]byte(line), &s))
		t.Run(s.ID, s.run)
	}
}

func (s scenario) run(t *testing.T) {
	t.Parallel()
	ns, requests := testbed.Namespace(t), &testbed.Recorder{}
	c, err := client.New(requests.Wrap(testbed.Config()), client.Options{Scheme: testbed.Scheme, Mapper: testbed.Client().RESTMapper()})
	require.NoError(t, err)
	app := testbed.CreateOwner(t, ns, "web", ownerv1.OwnerSpec{})
	pass := func(steps []node) dependent.Report {
		flow, err := dependent.NewWorkflow(waitfor.NewForClient(c, "scenario"), dependent.Config{Name: flowName}, steps...)
		require.NoError(t, err)
		return flow.Reconcile(t.Context(), get(t, app))
	}
	isFalse := func(b *bool) bool { return b != nil && !*b }

	var earlier, steps []node
	built := map[string]node{}
	for _, spec := range s.Steps {
		config := configMapAt(ns, strings.ToLower(spec.Name))
		earlier = append(earlier, configStep(spec.Name, config))
		step := configStep(spec.Name, config).Cleanup(map[string]dependent.CleanupPolicy{
			"InOrder": dependent.InOrder, "GarbageCollect": dependent.GarbageCollect, "Retain": dependent.Retain,
		}[spec.Cleanup])
		step.IncludeWhen(func(context.Context, *App) (bool, error) { return !isFalse(spec.Include), nil })
		step.ActiveWhen(func(context.Context, *App) (bool, error) { return !isFalse(spec.Active), nil })
		if isFalse(spec.Ready) {
			step.ReadyWhen(condition.Field(".data.never"))
		}
		for _, name := range spec.After {
			step.Requires(built[name])
		}
		built[spec.Name], steps = step, append(steps, step)
	}
	require.True(t, pass(earlier).Proceed(), "every object exists beforehand")
	for _, spec := range s.Steps {
		name := strings.ToLower(spec.Name)
		if isFalse(spec.Gone) {
			patch(t, configMapAt(ns, name), holdOn)
		}
		if spec.Fails != "" {
			requests.Intercept(testbed.Match{Verb: map[string]string{"ensure": "patch", "delete": "delete"}[spec.Fails], Name: name}, testbed.Fail(500))
		}
	}
	patch(t, app, `{"spec":{"value":"new"}}`)
	if s.OwnerDeleted {
		remove(t, app)
	}
	requests.Reset()

	report := pass(steps)

	var order, ensured, deleted, refused, errored []string
	for _, r := range requests.List(testbed.Match{Verb: testbed.Write, Resource: "configmaps"}) {
		name := strings.ToUpper(r.Name)
		switch {
		case r.Code == 500:
			refused = append(refused, name)
		case r.Apply:
			ensured = append(ensured, name)
		case r.Verb == "delete":
			deleted = append(deleted, name)
		default:
			continue // A step that is now retained gives up its owner reference.
		}
		order = append(order, name)
	}
	for _, step := range report.Steps() {
		if step.State == dependent.StepErrored {
			errored = append(errored, step.Name)
		}
	}
	assert.ElementsMatch(t, s.Ensured, ensured, "ensured\n%s", report)
	assert.ElementsMatch(t, s.Deleted, deleted, "deleted\n%s", report)
	assert.ElementsMatch(t, s.Errored, errored, "errored\n%s", report)
	assert.ElementsMatch(t, s.Errored, refused, "refused")
	for _, pair := range s.Before {
		assert.Less(t, slices.Index(order, pair[0]), slices.Index(order, pair[1]), "%s before %s", pair[0], pair[1])
	}
}
