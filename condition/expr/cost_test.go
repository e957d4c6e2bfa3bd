package expr_test

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/condition/expr"
)

func largeObject() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "example.com/v1", "kind": "Widget",
		"data": map[string]any{
			"a":       strings.Repeat("x", 100_000),
			"mib":     strings.Repeat("y", 1<<20),
			"pattern": strings.Repeat("x{1000}", 3000),
			"format":  strings.Repeat("%.999999f", 5000),
		},
		"numbers": slices.Repeat([]any{1.5}, 5000),
		"items":   slices.Repeat([]any{map[string]any{"name": "member-1", "ready": true}}, 5000),
	}}
}

func TestAnOperationThatWouldCostTooMuchIsNotRun(t *testing.T) {
	nested := "[['a']]" + strings.Repeat(".map(x, [x,x,x,x,x,x,x,x])", 14)
	obj := largeObject()
	for name, cel := range map[string]string{
		"replace":                "self.data.a.replace('x', self.data.a) == ''",
		"replace of nothing":     "self.data.a.replace('', self.data.a, -1) == ''",
		"join's separator":       "self.data.a.split('').join(self.data.a) == ''",
		"join's items":           "self.numbers.map(n, self.data.mib).join() == ''",
		"format's arguments":     "'%s'.format([" + nested + "]) == ''",
		"format's precision":     "self.data.format.format(self.numbers) == ''",
		"a doubling list":        "[[1]]" + strings.Repeat(".map(x, x+x+x+x+x+x+x+x)", 14) + ".all(l, 2 in l)",
		"doubling bytes":         "[bytes(self.data.a)]" + strings.Repeat(".map(x, x+x+x+x)", 12) + " == []",
		"comparing nested lists": nested + " == " + nested,
		"an error that prints":   "[?dyn(" + nested + ")] == []",
		"a conversion to proto":  "google.protobuf.ListValue{values: " + nested + "} == []",
		"a search":               "self.data.a.indexOf(self.data.a.substring(50000) + 'y') > 0",
		"a pattern that repeats": "''.matches(self.data.pattern)",
		"a long pattern":         "self.data.a.matches(self.data.a)",
		"slow parsing":           `self.numbers.all(n, !''.matches(r'(?i)[B-\x{1E942}]'))`,
		"a named time zone":      "self.numbers.all(n, timestamp(0).getHours('Europe/Berlin') >= 0)",
		"loops that do nothing":  "self.numbers.all(n, self.numbers.filter(m, false) == [])",
		"reading in a loop":      "self.numbers.all(n, size(self.data.mib) > 0)",
		"a long key in a loop":   "self.numbers.all(n, self.data[self.data.mib] == 1 || true)",
	} {
		t.Run(name, func(t *testing.T) {
			c, err := expr.Compile(cel)
			require.NoError(t, err)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			v := c.Evaluate(obj)
			runtime.ReadMemStats(&after)
			assert.Equal(t, condition.Failed, v.State, v.Message)
			assert.Contains(t, v.Message, "cost limit of 100000")
			assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(300<<20), "bytes allocated")
		})
	}
}

func TestOrdinaryWorkOnALargeObjectIsWithinTheLimit(t *testing.T) {
	obj := largeObject()
	for _, cel := range []string{
		"size(self.data.mib) > 0 && self.data.mib.contains('yy') && self.data.mib != ''",
		"self.numbers.all(n, timestamp(0).getHours('+01:00') == 1) && timestamp(0).getHours('UTC') == 0",
		"self.data.a.replace('x', 'yy').size() == 200000",
		"self.data.a.replace('x', self.data.a, 1).size() == 199999",
		"self.items.all(i, i.ready && i.name.startsWith('member'))",
		"self.items.all(i, i.name.matches('^[a-z]+-[0-9]$'))",
		"self.items.filter(i, i.ready).map(i, i.name).join(',').split(',').size() == 5000",
		"(self.numbers + [2.5] + self.numbers)[5000] == 2.5 && 1.5 in self.numbers",
		"{'k': [1, ?self.?absent]}['k' + ''] == [1] && self.data[?'b' + 'c'].orValue(1) == 1",
		"'%s is %.1f'.format(['n', self.numbers[0]]) == 'n is 1.5'",
		"self.?data.optMap(d, size(d)).value() == 4 && self.numbers.exists_one(n, false) == false",
	} {
		c, err := expr.Compile(cel)
		require.NoError(t, err)
		v := c.Evaluate(obj)
		assert.Equal(t, condition.Met, v.State, v.Message)
	}
}
