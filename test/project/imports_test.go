package project

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func list(t *testing.T, field, pkg string) []string {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{join .`+field+` " "}}`, module+"/"+pkg).Output()
	require.NoError(t, err)
	require.NotEmpty(t, strings.TrimSpace(string(out)))
	return strings.Fields(string(out))
}

func TestUsersLinkNeitherCELNorTestLibraries(t *testing.T) {
	for _, pkg := range []string{"condition", "reschedule", "waitfor", "waitfor/rollout", "dependent"} {
		for _, dep := range list(t, "Deps", pkg) {
			assert.NotRegexp(t, `cel-go|envtest|testify|testbed|^k8s.io/kubernetes`, dep, pkg)
		}
	}
	assert.Contains(t, list(t, "Deps", "condition/expr"), "github.com/google/cel-go/cel")
}

func TestImportsRunDownwards(t *testing.T) {
	for pkg, allowed := range map[string]string{
		"condition":       `condition/internal/.*|internal/conditionkey`,
		"condition/expr":  `condition(/internal/.*)?|internal/conditionkey`,
		"reschedule":      `internal/(suffix|text)`,
		"waitfor":         `condition|reschedule|internal/.*`,
		"waitfor/rollout": `condition|reschedule|waitfor|internal/.*`,
		"dependent":       `condition|reschedule|waitfor|internal/.*|dependent/internal/.*`,
	} {
		for _, imported := range list(t, "Imports", pkg) {
			if ours, ok := strings.CutPrefix(imported, module+"/"); ok {
				assert.Regexp(t, "^("+allowed+")$", ours, pkg)
			}
		}
	}
}
