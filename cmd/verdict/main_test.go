package main

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const (
	sample = "testdata/objects.yaml"
	table  = `KIND        NAME         VERDICT  REASON            MESSAGE
Deployment  shop/web     Pending  ReplicasNotReady  1 of 3 replicas ready
Database    shop/orders  Met      Ready             is ready
`
	web = `{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web", "namespace": "shop"},
	"spec": {"replicas": 3}, "status": {"replicas": 3, "updatedReplicas": 3, "readyReplicas": 1}}`
	orders = `{"apiVersion": "example.com/v1", "kind": "Database", "metadata": {"name": "orders", "namespace": "shop"},
	"status": {"phase": "Ready", "size": 12345678}}`
)

func verdict(input string, args ...string) (exitStatus int, stdout, stderr string) {
	var out, errs bytes.Buffer
	exitStatus = run(args, strings.NewReader(input), &out, &errs)
	return exitStatus, out.String(), errs.String()
}

func TestEveryFormOfTheSameObjectsGivesTheSameTable(t *testing.T) {
	data, err := os.ReadFile(sample)
	require.NoError(t, err)
	documents := string(data)
	list := `{"apiVersion": "v1", "kind": "List", "items": [` + web + "," + orders + "]}"
	asPowerShellSaves := func(text string) string {
		encoded, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
		require.NoError(t, err)
		return encoded
	}
	for name, input := range map[string]string{
		"documents":       documents,
		"empty documents": "---\n# nothing\n---\n" + documents + "---\n\n---\n",
		"BOM":             "\ufeff" + documents,
		"CRLF":            strings.ReplaceAll(documents, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(documents, "\n", "\r"),
		"UTF-16":          asPowerShellSaves(documents),
		"YAML List":       "apiVersion: v1\nkind: List\nitems:\n- " + strings.ReplaceAll(web+"\n- "+orders, "\t", "    "),
		"JSON List":       list,
		"JSON in UTF-16":  asPowerShellSaves(list),
		"LIST":            strings.Replace(list, "List", "LIST", 1),
		"JSON stream":     web + "\n" + orders,
		"JSON array":      "[" + web + "," + orders + "]",
		"the API server's list": `{"apiVersion": "apps/v1", "kind": "DeploymentList", "items": [` +
			strings.Replace(web, `"apiVersion": "apps/v1", "kind": "Deployment", `, "", 1) + "]}" + orders,
	} {
		status, stdout, stderr := verdict(input)
		assert.Equal(t, exitNotMet, status, "%s: %s", name, stderr)
		assert.Equal(t, table, stdout, name)
	}
	_, stdout, _ := verdict("", sample)
	assert.Equal(t, table, stdout)
}

func TestExitStatusTellsWhetherAllAreMet(t *testing.T) {
	const behind = "{apiVersion: a.io/v1, kind: AllowList, metadata: {generation: 2}, status: {observedGeneration: 1, phase: Ready}}"
	for _, c := range []struct {
		input string
		args  []string
		want  int
	}{
		{orders, nil, exitAllMet},
		{orders, []string{"-", sample}, exitNotMet},
		{orders, []string{"--for=jsonpath={.status.size}=12345678"}, exitAllMet},
		{orders, []string{"-for", "condition=Available"}, exitNotMet},
		{"{apiVersion: a.io/v1, kind: Db, a: &a {ready: no}, status: {<<: *a, ready: yes, 1: 2026-01-01}}", nil, exitAllMet},
		{"{apiVersion: a.io/v1, kind: Db, status: {1: 2026-01-01, size: 12345678}}", []string{"-for=jsonpath={.status.1}=2026-01-01"}, exitAllMet},
		{"{apiVersion: a.io/v1, kind: Db, status: {size: 12345678}}", []string{"-for=jsonpath={.status.size}=12345678"}, exitAllMet},
		{behind, nil, exitNotMet},
		{behind, []string{"-ignore-generation"}, exitAllMet},
	} {
		status, stdout, stderr := verdict(c.input, c.args...)
		assert.Equal(t, c.want, status, "%v: %s%s", c.args, stdout, stderr)
	}
}

func TestBadInputNamesTheCauseAndPrintsNoVerdict(t *testing.T) {
	for _, c := range []struct {
		input string
		args  []string
		says  string
	}{
		{"", nil, "standard input: there is no object"},
		{"{apiVersion: v1, kind: List, items: []}", nil, "there is no object"},
		{"NAME READY\nweb 1/3", nil, "document 1: it is not an object"},
		{"{apiVersion: v1, kind: List, items: [{}]}", nil, "item 1: it is not an object"},
		{"{apiVersion: v1, kind: List, items: 3}", nil, "not a list"},
		{"apiVersion: v1\nkind: Pod\napiVersion: v1\nkind: Secret", nil, "put --- between objects"},
		{"{apiVersion: v1, kind: 'Pod '}", nil, `"Pod " is not a kind`},
		{"{apiVersion: apps/v1, kind: DEPLOYMENT}", nil, `write "Deployment"`},
		{"{apiVersion: v1, kind: configmap}", nil, `write "ConfigMap"`},
		{"{apiVersion: helm.toolkit.fluxcd.io/v2, kind: Helmrelease}", nil, `write "HelmRelease"`},
		{"{apiVersion: APPS/V1, kind: Deployment}", nil, "apiVersion in lower case"},
		{strings.Repeat("[", maxMarks+1), nil, "limit of about 1500000 values"},
		{"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 100) + "]", nil, "limit of 64 MiB"},
		{"a: &a [*a]", nil, "limit of"},
		{"metadata:\n\tname: a", nil, "look for tabs"},
		{"a: b\n---\na: [", nil, "document 2: yaml: line 3"},
		{orders + "\n{]", nil, "document 2: json: line 3"},
		{orders + web[:20], nil, "unexpected EOF"},
		{"", []string{"absent.yaml"}, "absent.yaml"},
		{"", []string{sample, "-for=create"}, "put flags before"},
		{orders, []string{"-for=condition=‘Ready’"}, "typographic quotes"},
		{orders, []string{"-unknown"}, "Usage"},
	} {
		status, stdout, stderr := verdict(c.input, c.args...)
		assert.Equal(t, exitBadInput, status, c.says)
		assert.Empty(t, stdout, c.says)
		assert.Contains(t, stderr, c.says)
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestEndlessInputIsRefused(t *testing.T) {
	var stdout, stderr bytes.Buffer
	assert.Equal(t, exitBadInput, run(nil, endless{}, &stdout, &stderr))
	assert.Contains(t, stderr.String(), "standard input: the input is over the limit of 64 MiB")
}

func TestObjectTextCannotSteerTheTerminal(t *testing.T) {
	const text = `"\u001b[2J\r\n\t\u009b\u202eé"`
	_, stdout, _ := verdict(`{"apiVersion": "a.io/v1", "kind": "Db", "metadata": {"name": ` + text + `},
		"status": {"conditions": [{"type": "Ready", "status": "False", "reason": ` + text + `}]}}`)
	assert.Equal(t, 3, strings.Count(stdout, `\x1b[2J\r\n\t\u009b\u202eé`), stdout)
	assert.Equal(t, 2, strings.Count(stdout, "\n"))

	_, _, stderr := verdict("", "\x1b[2J.yaml")
	assert.Contains(t, stderr, `\x1b[2J.yaml`)
}
