package waittest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// stateOfRun reads objects that are separated by |. Each $ stands for a text that only this run has.
func stateOfRun(t *testing.T, run, objects string) endState {
	var parsed []unstructured.Unstructured
	for text := range strings.SplitSeq(strings.ReplaceAll(objects, "$", run), "|") {
		obj := unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal([]byte("# YAML\n{apiVersion: v1, "+text+"}"), &obj.Object))
		parsed = append(parsed, obj)
	}
	return stateOf(newNormalForm([]string{"ns-" + run}, parsed, []string{fieldPath("spec.ports"), fieldPath("{.spec.pods[*].env}")}), false, parsed)
}

func TestWhatCountsAsAnotherEndState(t *testing.T) {
	const (
		app     = "kind: App, metadata: {name: shop, uid: u-$}"
		child   = "kind: Pod, metadata: {name: web-$, generateName: web-}"
		another = "kind: Pod, metadata: {name: web-x$, generateName: web-}"
	)
	for name, c := range map[string]struct{ undisturbed, disturbed, want string }{
		"a random value":  {app + ", spec: {key: k$}", app + ", spec: {key: k$}", ""},
		"a random key":    {app + ", spec: {k$: a}", app + ", spec: {k$: a}", ""},
		"a random name":   {"kind: Pod, metadata: {name: p$}", "kind: Pod, metadata: {name: p$}", ""},
		"generated names": {child + "|" + another, another + "|" + child, ""},
		"times and attempts": {
			app + ", status: {m: '[since=2026-01-01T00:00:00Z attempt=2]'}",
			app + ", status: {m: '[since=2026-01-01T00:00:07Z attempt=3]'}", ""},
		"the order of conditions": {
			app + ", status: {conditions: [{type: A, status: x}, {type: B, status: z}]}",
			app + ", status: {conditions: [{type: B, status: z}, {type: A, status: x}]}", ""},
		"an ignored list":               {app + ", spec: {ports: [a, b]}", app + ", spec: {ports: [b, a]}", ""},
		"an ignored field of each item": {app + ", spec: {pods: [{env: a}]}", app + ", spec: {pods: [{env: b}]}", ""},
		"more writes": {
			"kind: App, metadata: {name: a, generation: 1}, status: {observedGeneration: 1}",
			"kind: App, metadata: {name: a, generation: 3}, status: {observedGeneration: 3}", ""},
		"alike objects in another order": {
			child + ", spec: {a: $, role: x}|" + another + ", spec: {a: z$, role: z}",
			child + ", spec: {a: $, role: z}|" + another + ", spec: {a: z$, role: x}", ""},

		"a value": {app + ", spec: {size: 1}", app + ", spec: {size: 2}", "App shop: .spec.size is 2, and 1 when undisturbed"},
		"a field whose name starts as an ignored one": {
			app + ", spec: {portsOpen: 1}", app + ", spec: {portsOpen: 2}", "App shop: .spec.portsOpen is 2, and 1 when undisturbed"},
		"a second random key": {
			app + ", spec: {k$: a}", app + ", spec: {k$: a, l$: a}",
			`App shop: .spec is {kthree: "a", lthree: "a"}, and {kone: "a"} when undisturbed`},
		"a lost field":     {app + ", spec: {size: 1}", app, "App shop: .spec.size is unset, and 1 when undisturbed"},
		"a new field":      {app, app + ", spec: {l: [a]}", `App shop: .spec.l[0] is "a", and unset when undisturbed`},
		"a lost random ID": {app + ", status: {id: i$}", app, `App shop: .status.id is unset, and "ione" when undisturbed`},
		"a lost object":    {app + "|" + child, app, "Pod web-*: it is missing"},
		"a new object":     {app, app + "|kind: Pod, metadata: {name: p}", "Pod p: the number of objects is 1, and 0 when undisturbed"},
		"a duplicate":      {child, child + "|" + another, "Pod web-*: the number of objects is 2, and 1 when undisturbed"},
		"a duplicate with a random name": {
			"kind: Pod, metadata: {name: p$}", "kind: Pod, metadata: {name: p$}|kind: Pod, metadata: {name: q$}",
			"Pod (its name varies): the number of objects is 2, and 1 when undisturbed"},
		"a reference that leads nowhere": {
			app + ", status: {pod: web-$}|" + child, app + ", status: {pod: web-gone}|" + child,
			`App shop: .status.pod is "web-gone", and "web-*" when undisturbed`},
		"a status that is behind": {
			"kind: App, metadata: {name: a, generation: 2}, status: {observedGeneration: 2}",
			"kind: App, metadata: {name: a, generation: 2}, status: {observedGeneration: 1}",
			"App a: .status.observedGeneration is 1, and <current> when undisturbed"},
		"a Secret, whose values stay hidden": {
			"kind: Secret, metadata: {name: s}, data: {k: a}", "kind: Secret, metadata: {name: s}, data: {k: b}", "Secret s: .data.k differs"},
	} {
		t.Run(name, func(t *testing.T) {
			expected := baseline{stateOfRun(t, "one", c.undisturbed), stateOfRun(t, "two", c.undisturbed)}
			assert.Equal(t, c.want, strings.Join(expected.differences(stateOfRun(t, "three", c.disturbed)), "\n"))
		})
	}
}

func TestASetOfAlsoIsComparedByItsMembers(t *testing.T) {
	stateOf := func(content string) endState {
		var value any
		require.NoError(t, yaml.Unmarshal([]byte("# YAML\n"+strings.ReplaceAll(content, "$", ": {}")), &value))
		return endState{objectKey{name: "the cloud"}: {newNormalForm(nil, nil, nil).outsideField(value)}}
	}
	for name, c := range map[string]struct {
		first, second, disturbed string
		isSame                   bool
	}{
		"other random IDs":         {"{a$}", "{b$}", "{c$}", true},
		"nil for an empty set":     {"{ids: {}}", "{ids: {}}", "{ids: null}", true},
		"a leak":                   {"{}", "{}", "{a$}", false},
		"a leak in a field":        {"{ids: {}}", "{ids: null}", "{ids: {a$}}", false},
		"a duplicate":              {"{a$}", "{a$}", "{a$, b$}", false},
		"a duplicate of random ID": {"{a$}", "{b$}", "{c$, d$}", false},
		"a loss":                   {"{a$}", "{a$}", "{}", false},
	} {
		differences := baseline{stateOf(c.first), stateOf(c.second)}.differences(stateOf(c.disturbed))
		assert.Equal(t, c.isSame, len(differences) == 0, "%s: %v", name, differences)
	}
}
