package project

import (
	"context"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// listing has a line for each package and field: "PATH FIELD PACKAGE...".
var listing = sync.OnceValues(func() ([]byte, error) {
	const format = `{{.ImportPath}} Imports {{join .Imports " "}}{{"\n"}}{{.ImportPath}} Deps {{join .Deps " "}}`
	return exec.CommandContext(context.Background(), "go", "list", "-f", format, root+"/...").Output()
})

func list(t *testing.T, field, pkg string) []string {
	out, err := listing()
	require.NoError(t, err)
	for line := range strings.Lines(string(out)) {
		if packages, ok := strings.CutPrefix(line, module+"/"+pkg+" "+field+" "); ok {
			return strings.Fields(packages)
		}
	}
	require.FailNow(t, "there is no package "+pkg)
	return nil
}

func TestUsersLinkNeitherCELNorTestLibraries(t *testing.T) {
	for _, pkg := range []string{"condition", "reschedule", "waitfor", "waitfor/rollout", "dependent"} {
		for _, dep := range list(t, "Deps", pkg) {
			assert.NotRegexp(t, `cel-go|envtest|testify|testbed|^k8s.io/kubernetes`, dep, pkg)
		}
	}
	assert.Contains(t, list(t, "Deps", "condition/expr"), "github.com/google/cel-go/cel")
}

// layers has the packages of docs/internals.md. Each may import only those of later layers.
var layers = [][]string{
	{"dependent", "waitfor/rollout"},
	{"dependent/internal/pass"},
	{"dependent/internal/removal", "dependent/internal/events", "dependent/internal/installed"},
	{"dependent/internal/policy"},
	{"dependent/internal/apply"},
	{"dependent/internal/write"},
	{"dependent/internal/record", "dependent/internal/inventory"},
	{"dependent/internal/marks"},
	{"dependent/internal/kinds"},
	{"dependent/internal/fields", "dependent/internal/graph", "dependent/internal/mistake", "dependent/internal/panics"},
	{"waitfor"},
	{"internal/engine"},
	{"internal/status"},
	{"internal/owner", "internal/decide", "internal/telemetry"},
	{"internal/watch"},
	{"internal/feed"},
	{"internal/kube", "condition/expr", "reschedule"},
	{"condition", "internal/suffix"},
	{"internal/conditionkey", "internal/text"},
}

func layerOf(pkg string) int {
	return slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, pkg) })
}

func TestImportsRunDownwards(t *testing.T) {
	for _, pkg := range slices.Concat(layers...) {
		for _, imported := range list(t, "Imports", pkg) {
			if ours, ok := strings.CutPrefix(imported, module+"/"); ok && !strings.HasPrefix(ours, "condition/internal/") {
				assert.Greater(t, layerOf(ours), layerOf(pkg), "%s imports %s", pkg, ours)
			}
		}
	}
}

func TestLowerPackagesDoNotKnowOfWaits(t *testing.T) {
	for _, pkg := range []string{"dependent/internal/removal", "internal/status", "internal/owner", "internal/kube"} {
		assert.NotContains(t, list(t, "Deps", pkg), module+"/waitfor", pkg)
		assert.NotContains(t, list(t, "Deps", pkg), module+"/internal/engine", pkg)
	}
}
