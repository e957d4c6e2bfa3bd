package expr_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/condition/expr"
	"github.com/kubewait/kubewait/internal/conditionkey"
)

func widget(t *testing.T, status string) client.Object {
	t.Helper()
	u := &unstructured.Unstructured{}
	text := "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, generation: 2}, spec: {size: 3}, status: " + status + "}"
	require.NoError(t, yaml.Unmarshal([]byte(text), &u.Object))
	return u
}

func TestVerdicts(t *testing.T) {
	const ready = `self.status.conditions.exists(c, c.type == "Ready" && c.status == "True")`
	const ten = "[0,1,2,3,4,5,6,7,8,9]"
	for _, tc := range []struct {
		name, cel, failure, status string
		want                       condition.State
		says                       string
	}{
		{"true", "self.status.n >= self.spec.size", "", "{'n': 3}", condition.Met, "is true"},
		{"false", "self.status.n >= 2.5", "", "{'n': 2}", condition.Pending, "self.status.n >= 2.5 is false"},
		{"absent field", "self.status.db.phase == 'Up'", "", "{}", condition.Unknown, "self.status.db.phase is not set"},
		{"absent key", "self.status['a-b'] == 1", "", "{}", condition.Unknown, "a-b is not set"},
		{"absent item", "self.status.l[1] == 1", "", "{l: [1]}", condition.Unknown, "list item"},
		{"null list", ready, "", "{conditions: null}", condition.Unknown, "self.status.conditions is not set"},
		{"optional", "self.status.?ok.orValue(false)", "", "{}", condition.Pending, ""},
		{"wrong type", "self.status.s > 1", "", "{s: a}", condition.Unknown, "no such overload"},
		{"not boolean", "self.status.s", "", "{s: a}", condition.Failed, "gives string"},
		{"stale status", "self['status'].ok", "", "{ok: true, observedGeneration: 1}", condition.Unknown, "generation 1"},
		{"spec beside a stale status", "self.spec.size == 3", "", "{observedGeneration: 1}", condition.Met, ""},
		{"stale condition", ready, "", "{conditions: [{type: Ready, status: 'True', observedGeneration: 1}]}", condition.Unknown, "generation 1"},
		{"another condition is stale", ready, "", "{conditions: [{type: Ready, status: 'True'}, {type: X, observedGeneration: 1}]}", condition.Met, ""},
		{"failure wins", "true", "self.status.bad", "{bad: true}", condition.Failed, "self.status.bad"},
		{"failure field absent", "true", "self.status.bad", "{}", condition.Met, ""},
		{"stale failure", "true", "self.status.bad", "{bad: true, observedGeneration: 1}", condition.Unknown, ""},
		{"nested loops", strings.Repeat(ten+".all(x, ", 9) + "true" + strings.Repeat(")", 9), "", "{}", condition.Failed, "cost limit"},
		{"growing string", "'aaaaaaaaaa'" + strings.Repeat(".replace('a', 'aaaaaaaaaa')", 12) + " == ''", "", "{}", condition.Failed, "cost limit"},
		{"growing join", "['aaaaaaaaaa']" + strings.Repeat(".map(x, [x,x,x,x].join())", 10) + " == []", "", "{}", condition.Failed, "cost limit"},
		{"growing format", "['aaaaaaaaaa']" + strings.Repeat(".map(x, '%s%s%s%s'.format([x,x,x,x]))", 10) + " == []", "", "{}", condition.Failed, "cost limit"},
		{"doubling field", "[self.status.s]" + strings.Repeat(".map(x, x+x+x+x)", 12) + " == []", "", "{s: a}", condition.Failed, "cost limit"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c, err := expr.Compile(tc.cel)
			if tc.failure != "" {
				c, err = expr.CompileWithFailure(tc.cel, tc.failure)
			}
			require.NoError(t, err)
			v := c.Evaluate(widget(t, tc.status))
			assert.Equal(t, tc.want, v.State, v.Message)
			assert.Contains(t, v.Message, tc.says)
			assert.Equal(t, condition.Unknown, c.Evaluate((*corev1.Pod)(nil)).State)
		})
	}
}

func TestCompileErrorsNameTheFault(t *testing.T) {
	for cel, says := range map[string]string{
		"":                        "empty",
		"self.a ==":               ":1:10",
		"true &&\n status.ok":     ":2:2",
		"1 + 1":                   "gives int",
		"self.a.matches('[')":     ":1:16",
		strings.Repeat("a", 5000): "shorten it to 4096",
		strings.Repeat("(", 99) + "true" + strings.Repeat(")", 99): "recursion",
	} {
		_, err := expr.Compile(cel)
		assert.ErrorContains(t, err, says)
		_, err = expr.CompileWithFailure("true", cel)
		assert.ErrorContains(t, err, "failure expression")
	}
}

func TestOnlyMetadataIsJudgedOnAMetadataOnlyObject(t *testing.T) {
	obj := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	for cel, want := range map[string]condition.State{
		"self.metadata.name == 'a'": condition.Met,
		"!has(self.status)":         condition.Unknown,
		"!('status' in self)":       condition.Unknown,
	} {
		c, err := expr.Compile(cel)
		require.NoError(t, err)
		assert.Equal(t, want, c.Evaluate(obj).State, cel)
	}
}

func TestMessagesHoldNoSecretData(t *testing.T) {
	encoded := base64.StdEncoding.EncodeToString([]byte("hunter2"))
	secret := &corev1.Secret{Data: map[string][]byte{"key": []byte("hunter2")}}
	for _, cel := range []string{
		"self.data.key == '" + encoded + "'",
		"self.data[self.data.key] == 'x'",
		"self.data[self.data.key].x == 'x'",
		"timestamp(self.data.key) > timestamp(0)",
		"'a'.matches(self.data.key + '(')",
		"self.data.key",
	} {
		c, err := expr.CompileWithFailure(cel, cel)
		require.NoError(t, err)
		v := c.Evaluate(secret)
		assert.NotEmpty(t, v.Message)
		assert.NotContains(t, v.Reason+v.Message, encoded, cel)
	}
}

func TestCompileNamesTypographicQuotes(t *testing.T) {
	_, err := expr.Compile("self.status.conditions.exists(c, c.type == ‘Ready’)")
	assert.ErrorContains(t, err, "typographic quotes")
}

func TestIgnoreGenerationReachesAnExpression(t *testing.T) {
	c, err := expr.Compile("self.status.ok && self.metadata.generation == 2")
	require.NoError(t, err)
	behind := &unstructured.Unstructured{Object: map[string]any{
		"metadata": map[string]any{"generation": int64(2)},
		"status":   map[string]any{"observedGeneration": int64(1), "ok": true},
	}}
	assert.Equal(t, condition.Unknown, c.Evaluate(behind).State)
	assert.Equal(t, condition.Met, condition.IgnoreGeneration(c).Evaluate(behind).State)
}

func TestExpressionsShareAKeyOnlyWithTheSameSources(t *testing.T) {
	key := func(c condition.Condition, err error) string {
		require.NoError(t, err)
		key, ok := conditionkey.Of(c)
		require.True(t, ok)
		return key
	}
	first := key(expr.Compile("self.a"))
	assert.Equal(t, first, key(expr.Compile("self.a")))
	assert.NotEqual(t, first, key(expr.Compile("self.b")))
	assert.NotEqual(t, first, key(expr.CompileWithFailure("self.a", "self.b")))
}
