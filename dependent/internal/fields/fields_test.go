package fields

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

func object(t *testing.T, text string) (content map[string]any) {
	t.Helper()
	require.NoError(t, utiljson.Unmarshal([]byte(text), &content))
	return content
}

func set(t *testing.T, text string) (s Set) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &s))
	return s
}

const (
	ownsSize     = `{"f:size":{}}`
	ownsEnvA     = `{"f:env":{"k:{\"name\":\"A\"}":{".":{},"f:name":{},"f:value":{}}}}`
	ownsEnvB     = `{"f:env":{"k:{\"name\":\"B\"}":{".":{},"f:name":{},"f:value":{}}}}`
	ownsEnvAAndB = `{"f:env":{"k:{\"name\":\"A\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"B\"}":{".":{},"f:name":{},"f:value":{}}}}`
	ownsPort     = `{"f:ports":{"k:{\"port\":80,\"protocol\":\"TCP\"}":{".":{},"f:port":{}}}}`

	envA     = `{"env":[{"name":"A","value":"1"}]}`
	envB     = `{"env":[{"name":"B","value":"2"}]}`
	envAAndB = `{"env":[{"name":"A","value":"1"},{"name":"B","value":"2"}]}`
	envBAndA = `{"env":[{"name":"B","value":"2"},{"name":"A","value":"1"}]}`
)

func TestMismatches(t *testing.T) {
	for name, tt := range map[string]struct {
		Comparison
		owned, desired, stored string
		want                   []string
	}{
		"the same":                        {owned: ownsSize, desired: `{"size":1}`, stored: `{"size":1}`},
		"another's field":                 {owned: ownsSize, desired: `{"size":1}`, stored: `{"size":1,"class":"a"}`},
		"another value":                   {owned: ownsSize, desired: `{"size":1}`, stored: `{"size":2}`, want: []string{"size"}},
		"a zero that is left out":         {owned: ownsSize, desired: `{"size":0}`, stored: `{}`},
		"a field that is not ours yet":    {owned: ownsSize, desired: `{"size":1,"class":"a"}`, stored: `{"size":1,"class":"a"}`, want: []string{"class"}},
		"a field that is desired no more": {owned: ownsSize, desired: `{}`, stored: `{"size":1}`, want: []string{"size"}},
		"a quantity as text":              {owned: ownsSize, desired: `{"size":"2000m"}`, stored: `{"size":"2"}`, want: []string{"size"}},
		"a quantity":                      {Comparison: Comparison{Quantities: true}, owned: ownsSize, desired: `{"size":"2000m"}`, stored: `{"size":"2"}`},
		"a default within a whole":        {owned: ownsSize, desired: `{"size":{"a":1}}`, stored: `{"size":{"a":1,"b":2}}`},
		"the same, with no proof":         {Comparison: Comparison{Exact: true}, owned: ownsSize, desired: `{"size":{"a":1}}`, stored: `{"size":{"a":1,"b":2}}`, want: []string{"size"}},
		"a longer list with no keys":      {owned: ownsSize, desired: `{"size":[1]}`, stored: `{"size":[1,2]}`, want: []string{"size"}},
		"another's item":                  {owned: ownsEnvA, desired: envA, stored: envBAndA},
		"an item's value":                 {owned: ownsEnvA, desired: envA, stored: `{"env":[{"name":"A","value":"9"}]}`, want: []string{"env[name=A].value"}},
		"items out of order":              {owned: ownsEnvAAndB, desired: envAAndB, stored: envBAndA, want: []string{"env"}},
		"an item that is desired no more": {owned: ownsEnvAAndB, desired: envA, stored: envAAndB, want: []string{"env"}},
		"an item that is missing":         {owned: ownsEnvA, desired: envAAndB, stored: envA, want: []string{"env"}},
		"a key that a default completes":  {owned: ownsPort, desired: `{"ports":[{"port":80}]}`, stored: `{"ports":[{"port":80,"protocol":"TCP"}]}`},
	} {
		t.Run(name, func(t *testing.T) {
			var paths []string
			for _, m := range tt.Mismatches(set(t, tt.owned), object(t, tt.desired), object(t, tt.stored)) {
				paths = append(paths, m.Path.String())
			}
			assert.Equal(t, tt.want, paths)
		})
	}
}

func TestDiff(t *testing.T) {
	for name, tt := range map[string]struct {
		before, after string
		// want marks a removal with a minus sign.
		want []string
	}{
		"nothing":           {envAAndB, envAAndB, nil},
		"fields":            {`{"a":1,"b":{"c":1},"d":1}`, `{"a":2,"b":{"c":2}}`, []string{"a", "b.c", "-d"}},
		"a new struct":      {`{}`, `{"probe":{"port":1,"path":"/"}}`, []string{"probe"}},
		"first labels":      {`{"metadata":{}}`, `{"metadata":{"labels":{"a":"1","b":"2"}}}`, []string{"metadata.labels.a", "metadata.labels.b"}},
		"all data":          {`{"data":{"password":"x"}}`, `{}`, []string{"-data.password"}},
		"a list as a whole": {`{"args":["a","b"]}`, `{"args":["a"]}`, []string{"args"}},
		"items by key":      {envA, envB, []string{"-env[name=A]", "env[name=B]"}},
		"an item's field":   {envAAndB, `{"env":[{"name":"A","value":"1"},{"name":"B"}]}`, []string{"-env[name=B].value"}},
		"the order":         {envAAndB, envBAndA, []string{"env"}},
	} {
		t.Run(name, func(t *testing.T) {
			var paths []string
			for _, d := range Diff(set(t, ownsEnvAAndB), object(t, tt.before), object(t, tt.after)) {
				path := d.Path.String()
				if d.Removed {
					path = "-" + path
				}
				paths = append(paths, path)
			}
			assert.Equal(t, tt.want, paths)
		})
	}
}

func TestMerge(t *testing.T) {
	for name, tt := range map[string]struct{ stored, desired, own, others, want string }{
		"our field goes":        {`{"size":1,"class":"a"}`, `{}`, ownsSize, `null`, `{"class":"a"}`},
		"a shared field stays":  {`{"size":1}`, `{}`, ownsSize, ownsSize, `{"size":1}`},
		"a whole is replaced":   {`{"size":{"a":1}}`, `{"size":{"b":2}}`, `null`, ownsSize, `{"size":{"b":2}}`},
		"another's item stays":  {envAAndB, `{}`, ownsEnvA, ownsEnvB, envB},
		"our item goes":         {envAAndB, envB, ownsEnvAAndB, `null`, envB},
		"a new item comes last": {envB, envA, `null`, ownsEnvB, envBAndA},
		"our order holds":       {envBAndA, envAAndB, ownsEnvAAndB, `null`, envAAndB},
	} {
		t.Run(name, func(t *testing.T) {
			stored := object(t, tt.stored)
			assert.Equal(t, object(t, tt.want), Merge(stored, object(t, tt.desired), set(t, tt.own), set(t, tt.others)))
			assert.Equal(t, object(t, tt.stored), stored, "it must not change its input")
		})
	}
}

func TestSetsCombineWithoutChanging(t *testing.T) {
	a, b := set(t, ownsEnvA), set(t, ownsEnvB)
	both, itemB := a.Union(b), Path{"f:env", `k:{"name":"B"}`}
	assert.Equal(t, set(t, ownsEnvAAndB), both)
	assert.Equal(t, a, both.Without(itemB))
	assert.Nil(t, b.Without(itemB))
	assert.True(t, both.Has(itemB))
	assert.False(t, a.Has(itemB))
}
