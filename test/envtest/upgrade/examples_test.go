//go:build upgrade

package upgrade

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Each example plays its story under its own RBAC role, and fails on a forbidden request.
// So this also finds what only NewWorkflow or the API server would refuse.
func TestOldExamplesNeedOnlyTheStepsOfTheChangelog(t *testing.T) {
	source := t.TempDir()
	for _, dir := range []string{"condition", "dependent", "internal", "reschedule", "test/envtest", "waitfor", "waittest"} {
		require.NoError(t, os.CopyFS(filepath.Join(source, dir), os.DirFS(filepath.Join(moduleRoot, dir))))
	}
	runIn(t, moduleRoot, "cp", "go.mod", "go.sum", source)

	for _, r := range releases {
		t.Run(r.name, func(t *testing.T) {
			require.NoError(t, os.RemoveAll(filepath.Join(source, "examples")))
			r.extract(t, source, "examples")
			applyPatch(t, source, r.name+"-examples.patch")
			programs := t.TempDir()
			runIn(t, source, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", programs, "./examples/...")
			if r != first {
				runIn(t, source, "go", "test", "-vet=off", "-count=1", "./examples/tutorial") // It has no program.
			}

			built, err := os.ReadDir(programs)
			require.NoError(t, err)
			require.NotEmpty(t, built)
			for _, program := range built {
				t.Run(program.Name(), func(t *testing.T) {
					t.Parallel()
					runIn(t, programs, filepath.Join(programs, program.Name()))
				})
			}
		})
	}
}
