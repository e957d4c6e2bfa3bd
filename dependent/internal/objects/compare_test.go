package objects

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

func TestComparisonOfOwnedFields(t *testing.T) {
	const ports = `{"k:{\"port\":80,\"protocol\":\"TCP\"}":{".":{},"f:port":{}},"k:{\"port\":81,\"protocol\":\"TCP\"}":{".":{},"f:port":{}}}`
	const livePorts = `[{"port":80,"protocol":"TCP"},{"port":99,"protocol":"TCP"},{"port":81,"protocol":"TCP"}]`
	for name, tt := range map[string]struct {
		owned, desired, live string
		byHash, byValue      bool
	}{
		"the same, beside others' fields": {`{"f:a":{}}`, `{"a":1}`, `{"a":1,"b":2}`, true, true},
		"spelled otherwise by the server": {`{"f:a":{}}`, `{"a":"1000m"}`, `{"a":"1"}`, true, false},
		"a field taken by another":        {`{"f:a":{}}`, `{"a":1,"b":2}`, `{"a":1,"b":3}`, false, false},
		"a field that is wanted no more":  {`{"f:a":{},"f:b":{}}`, `{"a":1}`, `{"a":1,"b":2}`, false, false},
		"a map with every key taken":      {`{"f:m":{}}`, `{"m":{"a":1}}`, `{"m":{"a":2}}`, false, false},
		"items with a defaulted key":      {ports, `[{"port":80},{"port":81}]`, livePorts, true, true},
		"items in another order":          {ports, `[{"port":81},{"port":80}]`, livePorts, false, false},
		"an item that was removed":        {ports, `[{"port":80},{"port":81},{"port":82}]`, livePorts, false, false},
		"a set":                           {`{"v:\"a\"":{}}`, `["a"]`, `["b","a"]`, true, true},
	} {
		t.Run(name, func(t *testing.T) {
			parse := func(text string) (value any) {
				require.NoError(t, utiljson.Unmarshal([]byte(text), &value))
				return value
			}
			owned := parse(tt.owned).(map[string]any)
			assert.Equal(t, tt.byHash, comparison{}.matches(owned, parse(tt.desired), parse(tt.live)), "with the hash")
			assert.Equal(t, tt.byValue, comparison{compareValues: true}.matches(owned, parse(tt.desired), parse(tt.live)), "by value")
		})
	}
}
