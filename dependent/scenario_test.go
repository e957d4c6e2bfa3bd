package dependent_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
)

type scenario struct {
	ID           string
	OwnerDeleted bool
	Steps        []scenarioStep

	Ensured, Deleted, Errored []string
	Before                    [][2]string
}

type scenarioStep struct {
	Name, Cleanup, Fails         string
	After                        []string
	Include, Active, Ready, Gone *bool
}

func TestScenarios(t *testing.T) {
	data, err := os.ReadFile("testdata/scenarios.jsonl")
	require.NoError(t, err)
	lines := strings.Split(strings.TrimSpace(string(data)), "\n")
	require.Len(t, lines, 30)
	for _, line := range lines {
		var s scenario
		decoder := json.NewDecoder(strings.NewReader(line))
		decoder.DisallowUnknownFields()
		require.NoError(t, decoder.Decode(&s))
		t.Run(s.ID, s.run)
	}
}

func (s scenario) run(t *testing.T) {
	var calls, ensured, deleted journal
	built := map[string]node{}
	var steps []node
	for _, spec := range s.Steps {
		call := func(verb string, done *journal, finished *bool) (condition.Verdict, error) {
			calls.add(spec.Name)
			if spec.Fails == verb {
				return condition.Verdict{}, errors.New("broken")
			}
			done.add(spec.Name)
			if finished != nil && !*finished {
				return pending, nil
			}
			return met, nil
		}
		step := external(spec.Name, resource{
			ensure: func(context.Context) (string, condition.Verdict, error) {
				verdict, err := call("ensure", &ensured, spec.Ready)
				return "", verdict, err
			},
			delete: func(context.Context) (condition.Verdict, error) { return call("delete", &deleted, spec.Gone) },
		})
		policy, known := map[string]dependent.CleanupPolicy{
			"InOrder": dependent.InOrder, "GarbageCollect": dependent.GarbageCollect, "Retain": dependent.Retain,
		}[spec.Cleanup]
		require.True(t, known)
		step.Cleanup(policy)
		if spec.Include != nil {
			step.IncludeWhen(always(*spec.Include))
		}
		if spec.Active != nil {
			step.ActiveWhen(always(*spec.Active))
		}
		for _, name := range spec.After {
			step.Requires(built[name])
		}
		built[spec.Name] = step
		steps = append(steps, step)
	}
	f := newFixture(t, steps...)
	if s.OwnerDeleted {
		f.edit(func(app *App) { app.Finalizers = []string{flowName} })
		f.deleteOwner()
	}

	report := f.reconcile()

	assert.ElementsMatch(t, s.Ensured, ensured.entries, "ensured")
	assert.ElementsMatch(t, s.Deleted, deleted.entries, "deleted")
	assert.ElementsMatch(t, slices.Concat(s.Ensured, s.Deleted, s.Errored), calls.entries, "called")
	var errored []string
	for _, step := range report.Steps() {
		if step.State == dependent.StepErrored {
			errored = append(errored, step.Name)
		}
	}
	assert.ElementsMatch(t, s.Errored, errored, "errored")
	_, err := report.Result()
	assert.Equal(t, len(s.Errored) > 0, err != nil, "error: %v", err)
	for _, name := range s.Errored {
		assert.ErrorContains(t, err, name)
	}
	for _, pair := range s.Before {
		assert.Less(t, slices.Index(calls.entries, pair[0]), slices.Index(calls.entries, pair[1]), "%s before %s", pair[0], pair[1])
	}
}
