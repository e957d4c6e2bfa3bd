package readiness

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
)

func TestParseAgreesWithKubectl(t *testing.T) {
	t.Parallel()
	kind := testbed.NewKind("Widget")
	testbed.InstallCRD(t, kind.CRD())
	obj := kind.Object(testbed.Namespace(t), "w")
	obj.Object["status"] = map[string]any{
		"phase": "Running", "podIP": " a ", "count": 3, "on": false, "empty": "", "none": map[string]any{},
		"conditions": []any{
			map[string]any{"type": "Ready", "status": "True"},
			map[string]any{"type": "Synced", "status": "False"},
			map[string]any{"type": "Old", "status": "True", "observedGeneration": 0},
			map[string]any{"type": "Health", "status": "Degraded"},
			map[string]any{"type": "Twice", "status": "True"},
			map[string]any{"type": "Twice", "status": "False"},
		},
	}
	require.NoError(t, testbed.Client().Create(t.Context(), obj))
	cache := t.TempDir()
	kubectlWait := func(text string) ([]byte, error) {
		// A timeout of zero checks once.
		return exec.CommandContext(t.Context(), testbed.Plane().Kubectl(), "--kubeconfig", testbed.Plane().Kubeconfig(),
			"--cache-dir", cache, "--namespace", obj.GetNamespace(),
			"wait", kind.Resource()+"."+kind.Group+"/w", "--timeout=0", "--for="+text).CombinedOutput()
	}

	for text, want := range map[string]bool{
		"delete":                                  false,
		"condition=ready":                         true,
		"condition=Synced":                        false,
		"condition=synced=false":                  true,
		"condition=Absent=false":                  false,
		"condition=Health=Degraded":               true,
		"condition=health=degraded":               true,
		"condition=Health=Healthy":                false,
		"condition=Health":                        false,
		"condition=Ready=Degraded":                false,
		"condition=Old":                           false,
		"jsonpath={.status.phase}=Running":        true,
		"jsonpath=status.phase='Running'":         true,
		"jsonpath={.status.phase}=running":        false,
		"jsonpath={.status.podIP}=a":              true,
		"jsonpath={.status.podip}":                false,
		"jsonpath={.status.count}=3":              true,
		"jsonpath={.status.on}":                   true,
		"jsonpath={.status.empty}":                true,
		"jsonpath={.status.none}":                 true,
		"jsonpath={.status.none}=map[]":           false,
		"jsonpath={..phase}=Running":              true,
		"jsonpath={.status.conditions[*].status}": false,
		`jsonpath={.status.conditions[?(@.type=="Ready")].status}=True`: true,
	} {
		c, err := condition.Parse(text)
		require.NoError(t, err)
		assert.Equal(t, want, c.Evaluate(obj).State == condition.Met, "Parse(%s)", text)

		out, err := kubectlWait(text)
		assert.Equal(t, want, err == nil, "kubectl wait --for=%s: %s", text, out)
	}

	// The differences that the manual lists.
	for text, kubectlSucceeds := range map[string]bool{
		"condition=Twice": true,
		`jsonpath={.status.conditions[?(@.type=="Old")].status}=True`: true,
		"condition='Ready'": false,
	} {
		c, err := condition.Parse(text)
		require.NoError(t, err)
		assert.Equal(t, !kubectlSucceeds, c.Evaluate(obj).State == condition.Met, "Parse(%s)", text)

		out, err := kubectlWait(text)
		assert.Equal(t, kubectlSucceeds, err == nil, "kubectl wait --for=%s: %s", text, out)
	}
}
