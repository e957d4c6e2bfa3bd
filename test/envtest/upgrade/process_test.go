//go:build upgrade

package upgrade

import (
	"bytes"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubewait/kubewait/internal/testbed"
)

// process is a running operator.
type process struct {
	cmd            *exec.Cmd
	stdout, stderr lockedBuffer
}

func start(t *testing.T, binary, lease string) *process {
	p := &process{cmd: exec.CommandContext(t.Context(), binary, testbed.Plane().Kubeconfig(), lease)}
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

// printed returns the owner's name from each line of output that begins with the word.
func (p *process) printed(word string) (owners []string) {
	for line := range strings.Lines(p.stdout.String()) {
		if owner, ok := strings.CutPrefix(strings.TrimSpace(line), word+" "); ok {
			owners = append(owners, owner)
		}
	}
	return owners
}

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
