//go:build upgrade

package upgrade

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubewait/kubewait/internal/testbed"
)

const (
	firstRelease = "fa89d34"
	moduleRoot   = "../../.."
)

func runIn(t *testing.T, dir string, command ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s:\n%s", cmd, output)
}

// buildOnFirstRelease uses today's dependencies, which are compiled already.
func buildOnFirstRelease(t *testing.T) (binary string) {
	require.NoError(t, exec.CommandContext(t.Context(), "git", "cat-file", "-e", firstRelease).Run(),
		"commit %s is not in this checkout: run git fetch --unshallow", firstRelease)
	source, archive := t.TempDir(), filepath.Join(t.TempDir(), "release.tar")
	runIn(t, moduleRoot, "git", "archive", "--output", archive, firstRelease)
	runIn(t, source, "tar", "-xf", archive)
	runIn(t, moduleRoot, "cp", "go.mod", "go.sum", source)
	patch, err := filepath.Abs("testdata/older-dependencies.patch")
	require.NoError(t, err)
	runIn(t, source, "git", "init", "--quiet")
	runIn(t, source, "git", "apply", patch)
	require.NoError(t, os.CopyFS(filepath.Join(source, "operator"), os.DirFS("operator")))
	return build(t, source)
}

func build(t *testing.T, parent string) (binary string) {
	binary = filepath.Join(t.TempDir(), "operator")
	runIn(t, parent, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, "./operator")
	return binary
}

// process is a running operator.
type process struct {
	cmd            *exec.Cmd
	stdout, stderr lockedBuffer
}

func start(t *testing.T, binary string) *process {
	p := &process{cmd: exec.CommandContext(t.Context(), binary, testbed.Plane().Kubeconfig())}
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	require.NoError(t, p.cmd.Start())
	t.Cleanup(func() {
		p.kill()
		if t.Failed() {
			t.Logf("the log of an operator:\n%s", p.stderr.String())
		}
	})
	return p
}

// kill sends SIGKILL, and waits for the process to end.
func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}

// reconciled has an owner's name for each reconcile that has ended.
func (p *process) reconciled() []string { return strings.Fields(p.stdout.String()) }

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
