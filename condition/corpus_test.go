package condition_test

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
)

type labelled struct {
	ID     string         `json:"id"`
	Want   string         `json:"want"`
	Object map[string]any `json:"object"`
}

func (c labelled) object() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: c.Object}
}

func readCorpus(t testing.TB, file string) []labelled {
	t.Helper()
	data, err := os.ReadFile(file)
	require.NoError(t, err)
	var corpus []labelled
	for line := range bytes.Lines(data) {
		var c labelled
		require.NoError(t, json.Unmarshal(line, &c))
		corpus = append(corpus, c)
	}
	return corpus
}

// readOutsideCorpus reads a set that is not in this repository, or skips the test.
func readOutsideCorpus(t *testing.T, name, variable string) []labelled {
	t.Helper()
	file := cmp.Or(os.Getenv(variable), "../../shared/readiness/"+name)
	if _, err := os.Stat(file); errors.Is(err, fs.ErrNotExist) && os.Getenv(variable) == "" {
		t.Skipf("%s is absent, so its score is not checked: set %s to that file", file, variable)
	}
	return readCorpus(t, file)
}

func TestReadyScoresOnVendorObjects(t *testing.T) {
	right, falseReady := score(t, readOutsideCorpus(t, "vendors.jsonl", "KUBEWAIT_VENDORS"))
	assert.GreaterOrEqual(t, right, 0.94)
	assert.LessOrEqual(t, falseReady, 0.04)
}

func TestReadyScoresOnFieldObjects(t *testing.T) {
	right, falseReady := score(t, readOutsideCorpus(t, "field.jsonl", "KUBEWAIT_FIELD"))
	assert.GreaterOrEqual(t, right, 0.97)
	assert.LessOrEqual(t, falseReady, 0.02)
}

func readProjects(t *testing.T) []labelled {
	t.Helper()
	data, err := os.ReadFile("testdata/projects.txt")
	require.NoError(t, err)
	var corpus []labelled
	for line := range strings.Lines(string(data)) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		columns := strings.Split(line, "|")
		require.Len(t, columns, 4, line)
		u := withConditions(t, strings.TrimSpace(columns[1]), columns[2], columns[3])
		want := map[string]string{"yes ": "Ready", "no  ": "Pending"}[columns[0]]
		require.NotEmpty(t, want, line)
		corpus = append(corpus, labelled{strings.TrimSpace(line), want, u.Object})
	}
	return corpus
}

func TestReadyScoresOnOtherProjects(t *testing.T) {
	right, falseReady := score(t, readProjects(t))
	assert.GreaterOrEqual(t, right, 0.95)
	assert.LessOrEqual(t, falseReady, 0.016)
}

// score returns the share of objects judged right on ready or not, and the share
// of the not-ready that are called ready. It logs every miss.
func score(t *testing.T, corpus []labelled) (rightShare, falseReadyShare float64) {
	t.Helper()
	var right, notReady, falseReady int
	for _, c := range corpus {
		v := condition.Ready().Evaluate(c.object())
		got, want := v.State == condition.Met, c.Want == "Ready"
		if !want {
			notReady++
		}
		if got == want {
			right++
			continue
		}
		if got {
			falseReady++
		}
		t.Logf("%s: labelled %s, judged %v: %s", c.ID, c.Want, v.State, v.Message)
	}
	t.Logf("%d of %d right; %d of %d not-ready objects called ready", right, len(corpus), falseReady, notReady)
	return float64(right) / float64(len(corpus)), float64(falseReady) / float64(notReady)
}

func TestReadyGetsEveryCaseRightInEveryForm(t *testing.T) {
	states := map[string][]condition.State{"Ready": {met}, "Failed": {failed}, "Pending": {pending, unknown}}
	corpus := readCorpus(t, "testdata/cases.jsonl")
	require.NotEmpty(t, corpus)
	for _, c := range corpus {
		t.Run(c.ID, func(t *testing.T) {
			v := judge(t, condition.Ready(), c.object())
			assert.Contains(t, states[c.Want], v.State, v.Message)
			assert.NotEmpty(t, v.Reason)
			assert.NotEmpty(t, v.Message)
		})
	}
}

func TestReadyAllocatesNothingWhenMet(t *testing.T) {
	for _, c := range readCorpus(t, "testdata/cases.jsonl") {
		if c.Want != "Ready" {
			continue
		}
		for _, obj := range []client.Object{c.object(), typed(t, c.object())} {
			assert.Zero(t, testing.AllocsPerRun(10, func() { condition.Ready().Evaluate(obj) }), "%s as %T", c.ID, obj)
		}
	}
}

func BenchmarkReady(b *testing.B) {
	corpus := readCorpus(b, "testdata/cases.jsonl")
	forms := map[string][]client.Object{}
	for _, c := range corpus {
		forms["typed"] = append(forms["typed"], typed(b, c.object()))
		forms["unstructured"] = append(forms["unstructured"], c.object())
	}
	for name, objects := range forms {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				condition.Ready().Evaluate(objects[i%len(objects)])
			}
		})
	}
}
