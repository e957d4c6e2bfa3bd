package condition_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubewait/kubewait/condition"
)

const parsedPod = `metadata: {annotations: {empty: '', pair: a=b}}, spec: {containers: [{name: a}, {name: b}]},
  status: {phase: Running, podIP: 192.0.2.1, conditions: [{type: Ready, status: 'True'}, {type: Synced, status: 'False'}]}`

var parseCases = map[string]condition.State{
	"ready":                    met,
	"Create":                   met,
	"delete":                   pending,
	"condition=Ready":          met,
	"'condition=Ready'":        met,
	"condition=Ready=Degraded": pending,
	`jsonpath={.status.conditions[?(@.message=="can’t")]}`:            pending,
	"condition=ready=false":                                           pending,
	`condition="Synced"='False'`:                                      met,
	"jsonpath={.status.phase}=Running":                                met,
	"jsonpath='{.status.phase}'=Running":                              met,
	"jsonpath='{.status.phase}'='Running'":                            met,
	`jsonpath="{.status.phase}=Running"`:                              met,
	`'jsonpath={.status.phase}="Running"'`:                            met,
	"jsonpath=.status.phase=Running":                                  met,
	"jsonpath=status.phase=running":                                   pending,
	"jsonpath={.status.podIP}":                                        met,
	"jsonpath={.status.podip}":                                        pending,
	"jsonpath={..phase}=Running":                                      met,
	"jsonpath={.metadata.annotations.empty}":                          met,
	"jsonpath={.metadata.annotations.pair}=a=b":                       met,
	"jsonpath={.spec.containers[*].name}":                             unknown,
	`jsonpath={.status.conditions[?(@.type=="Ready")].status}=True`:   met,
	`jsonpath='{.status.conditions[?(@.type=='Ready')].status}'=True`: met,
	`jsonpath={.status.conditions[?(@.type!="Ready")].status}=True`:   pending,
	`jsonpath={.status.conditions[?(@.type=="]=")]}`:                  pending,
}

func TestParse(t *testing.T) {
	pod := object(t, "v1 Pod", parsedPod)
	for text, want := range parseCases {
		t.Run(text, func(t *testing.T) {
			c, err := condition.Parse(text)
			require.NoError(t, err)
			v := judge(t, c, pod)
			assert.Equal(t, want, v.State, v.Message)
		})
	}
}

func TestParseWaitsForAnyStatusText(t *testing.T) {
	c, err := condition.Parse("condition=Health=Degraded")
	require.NoError(t, err)
	for status, want := range map[string]condition.State{"Degraded": met, "degraded": met, "Healthy": pending, "Unknown": unknown} {
		assert.Equal(t, want, judge(t, c, withConditions(t, widget, "Health="+status, "")).State, status)
	}
}

func TestConstructorsRefuseTypographicQuotes(t *testing.T) {
	for _, c := range []condition.Condition{
		condition.Status("‘Ready’", "True"),
		condition.Status("Ready", "“True”"),
		condition.Field("{.status.conditions[?(@.type == ‘Ready’)].status}", "True"),
	} {
		assert.ErrorContains(t, condition.Validate(c), "typographic quotes")
	}
}

var parseErrors = map[string]string{
	"":                                   "write ready, create",
	"deleted":                            "write ready, create",
	"condition=":                         "type is empty",
	"condition=Ready=":                   "put a status",
	"condition=Ready==True":              "single =",
	"condition=‘Ready’":                  "typographic quotes",
	"condition=“Ready”=False":            "typographic quotes",
	"condition=Ready=„True“":             "typographic quotes",
	"‘condition=Ready’":                  "typographic quotes",
	"jsonpath=‘{.status.phase}’=Running": "typographic quotes",
	"jsonpath={.status.phase}=“Running”": "typographic quotes",
	"jsonpath={.status.conditions[?(@.type==“Ready”)].status}=True":   "typographic quotes",
	"jsonpath={.status.conditions[?(@.type=='‘Ready’')].status}=True": "typographic quotes",
	"condition=\xff":                         "UTF-8",
	"jsonpath=":                              "write one path",
	"jsonpath={.a":                           "write one path",
	"jsonpath='.a":                           "write one path",
	"jsonpath={.a}=":                         "put a value",
	"jsonpath={.a}==b":                       "single =",
	"jsonpath={.a[}":                         "bad JSONPath",
	"jsonpath={.a true}":                     "literal",
	"jsonpath={.a range}":                    "not part of a path",
	"jsonpath={range .a[*]}{.b}{end}":        "write one path",
	"jsonpath={.a[?(@.b=1)]}":                "filter operator",
	"jsonpath={.a[::0]}":                     "step above 0",
	"jsonpath={..a..b}":                      "at most once",
	"jsonpath={..a[?(@..b)]}":                "at most once",
	"jsonpath={..a[0,0]}":                    "not together with a union",
	"jsonpath={.a[0,0,0][0,0,0]}":            "8 combinations",
	"jsonpath={.a[[[[[0]]]]]}":               "4 deep",
	"jsonpath=" + strings.Repeat(".a", 33):   "32 steps",
	"condition=" + strings.Repeat("a", 1024): "shorten it to 1024",
}

func TestParseRefusesBadTextAndNamesTheFix(t *testing.T) {
	for text, says := range parseErrors {
		c, err := condition.Parse(text)
		assert.ErrorContains(t, err, says, text)
		assert.Nil(t, c)
	}
}

func FuzzParse(f *testing.F) {
	for text := range parseCases {
		f.Add(text)
	}
	for text := range parseErrors {
		f.Add(text)
	}
	pod := object(f, "v1 Pod", parsedPod)
	f.Fuzz(func(t *testing.T, text string) {
		c, err := condition.Parse(text)
		if err != nil {
			return
		}
		require.NoError(t, condition.Validate(c))
		v := c.Evaluate(pod)
		require.NotEmpty(t, v.Message)
		require.Equal(t, v.State, c.Evaluate(pod).State, "a condition keeps no state")
	})
}
