//go:build upgrade

package upgrade

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

const moduleRoot = "../../.."

type release struct {
	name, commit string
	// hasDo is set if it has Do and OnDelete.
	hasDo bool
}

var (
	first    = release{name: "first", commit: "fa89d34"}
	second   = release{name: "second", commit: "728a123", hasDo: true}
	third    = release{name: "third", commit: "d974437", hasDo: true}
	releases = []release{first, second, third}
)

func runIn(t *testing.T, dir string, command ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s:\n%s", cmd, output)
}

// extract puts the release's paths, or all its files, into dir.
func (r release) extract(t *testing.T, dir string, paths ...string) {
	require.NoError(t, exec.CommandContext(t.Context(), "git", "cat-file", "-e", r.commit).Run(),
		"commit %s is not in this checkout: run git fetch --unshallow", r.commit)
	archive := filepath.Join(t.TempDir(), "release.tar")
	runIn(t, moduleRoot, append([]string{"git", "archive", "--output", archive, r.commit}, paths...)...)
	runIn(t, dir, "tar", "-xf", archive)
}

func applyPatch(t *testing.T, dir, name string) {
	patch, err := filepath.Abs(filepath.Join("testdata", name))
	require.NoError(t, err)
	runIn(t, dir, "git", "init", "--quiet")
	runIn(t, dir, "git", "apply", "--allow-empty", patch)
}

// buildOperator builds today's operator on the release. The first release gets the second's
// dependencies, so that Kubernetes' packages are compiled only once.
func (r release) buildOperator(t *testing.T) (binary string) {
	source := t.TempDir()
	r.extract(t, source)
	if r == first {
		second.extract(t, source, "go.mod", "go.sum")
		applyPatch(t, source, "older-dependencies.patch")
	}
	require.NoError(t, os.CopyFS(filepath.Join(source, "operator"), os.DirFS("operator")))
	return r.build(t, source)
}

// build compiles parent/operator, with only those steps that the release has.
func (r release) build(t *testing.T, parent string) (binary string) {
	tags := "-tags=nodo"
	if r.hasDo {
		tags = "-tags="
	}
	binary = filepath.Join(t.TempDir(), "operator")
	runIn(t, parent, "go", "build", "-buildvcs=false", "-ldflags=-s -w", tags, "-o", binary, "./operator")
	return binary
}
