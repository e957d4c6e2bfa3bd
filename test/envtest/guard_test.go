//go:build unix

package envtest

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// endingVariable turns the test binary into a process that starts servers, prints
// their process IDs and ends without stopping them.
const endingVariable = "KUBEWAIT_TEST_ENDING"

// startServers starts a whole control plane for the hardest ending. The others make do with stand-ins, which start at once.
func startServers(ending string) (*guard, error) {
	if ending != "SIGKILL" {
		g, err := newGuard(os.TempDir())
		for err == nil && len(g.processes) < 2 {
			_, err = g.start("sleep", "3600")
		}
		return g, err
	}
	cp, err := Start(context.Background(), Options{ControllerManager: true})
	if errors.Is(err, ErrNoControllerManager) {
		cp, err = Start(context.Background(), Options{})
	}
	if err != nil {
		return nil, err
	}
	return cp.guard, nil
}

func startAndEnd(m *testing.M, ending string) {
	g, err := startServers(ending)
	if err != nil {
		log.Fatal(err)
	}
	pids := []int{g.group}
	for _, p := range g.processes {
		pids = append(pids, p.cmd.Process.Pid)
	}
	runtime.GC() // dropping the ControlPlane must not end it
	if err := json.NewEncoder(os.Stdout).Encode(pids); err != nil {
		log.Fatal(err)
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(m.Run())
}

func TestEnding(t *testing.T) {
	switch os.Getenv(endingVariable) {
	case "":
		t.Skip("runs only inside TestNothingOutlivesTheProcess")
	case "failure":
		t.Fatal("failing on purpose")
	case "panic":
		panic("panicking on purpose")
	default:
		time.Sleep(time.Hour)
	}
}

func running(pid int) bool {
	// In a container, nothing may be there to reap an orphan.
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ")
}

func entries(t require.TestingT, dir string) []os.DirEntry {
	found, err := os.ReadDir(dir)
	require.NoError(t, err)
	return found
}

func TestNothingOutlivesTheProcess(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	if signal.Ignored(os.Interrupt) {
		// A shell's background job ignores SIGINT, and so would its children unless it has a handler.
		signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	}
	for _, tt := range []struct {
		ending  string
		signal  syscall.Signal
		timeout string
		want    string
	}{
		{ending: "failure", timeout: "0", want: "failing on purpose"},
		{ending: "panic", timeout: "0", want: "panicking on purpose"},
		{ending: "timeout", timeout: "100ms", want: "test timed out"},
		{ending: "Ctrl-C", timeout: "0", signal: syscall.SIGINT, want: "signal: interrupt"},
		{ending: "SIGKILL", timeout: "0", signal: syscall.SIGKILL, want: "signal: killed"},
	} {
		t.Run(tt.ending, func(t *testing.T) {
			t.Parallel()
			tmp := filepath.Join(t.TempDir(), "a dir")
			require.NoError(t, os.Mkdir(tmp, 0o700))
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestEnding$", "-test.timeout="+tt.timeout)
			child.Env = append(os.Environ(), endingVariable+"="+tt.ending, "TMPDIR="+tmp)
			var stderr strings.Builder
			child.Stderr = &stderr
			stdin, err := child.StdinPipe()
			require.NoError(t, err)
			pipe, err := child.StdoutPipe()
			require.NoError(t, err)
			require.NoError(t, startInGroup(child, 0))

			stdout := bufio.NewReader(pipe)
			line, err := stdout.ReadBytes('\n')
			if err != nil {
				t.Fatal(child.Wait(), stderr.String())
			}
			var pids []int
			require.NoError(t, json.Unmarshal(line, &pids))
			require.GreaterOrEqual(t, len(pids), 3)
			for _, pid := range pids {
				require.True(t, running(pid))
			}
			require.NotEmpty(t, entries(t, tmp))

			if tt.signal != 0 {
				// A terminal, too, signals the whole group.
				require.NoError(t, syscall.Kill(-child.Process.Pid, tt.signal))
			} else {
				require.NoError(t, stdin.Close())
			}
			rest, err := io.ReadAll(stdout)
			require.NoError(t, err)
			err = child.Wait()
			assert.Contains(t, fmt.Sprint(err, string(rest), stderr.String()), tt.want)

			require.EventuallyWithT(t, func(c *assert.CollectT) {
				for _, pid := range pids {
					assert.False(c, running(pid), "process %d", pid)
				}
				assert.Empty(c, entries(c, tmp))
			}, patience, tick)
		})
	}
}

func TestAFailedStartSaysWhyAndLeavesNothing(t *testing.T) {
	for name, tt := range map[string]struct{ script, want string }{
		"etcd exits":          {"echo 'no space left' >&2; exit 3", "exit status 3); its output ends:\nno space left"},
		"the caller gives up": {"exec sleep 3600", "context canceled"},
	} {
		t.Run(name, func(t *testing.T) {
			bin, tmp := fakeBundle(t, essential...), t.TempDir()
			pidFile := filepath.Join(bin, "pid")
			writeScript(t, filepath.Join(bin, "etcd"), fmt.Sprintf("echo $$ >'%[1]s.new'; mv '%[1]s.new' '%[1]s'; %s", pidFile, tt.script))
			isolate(t, nil)
			t.Setenv("KUBEBUILDER_ASSETS", bin)
			t.Setenv("TMPDIR", tmp)
			ctx := t.Context()
			if tt.want == "context canceled" {
				ctx = untilExists(t, pidFile)
			}

			_, err := Start(ctx, Options{})

			require.ErrorContains(t, err, tt.want)
			text, err := os.ReadFile(pidFile)
			require.NoError(t, err)
			pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
			require.NoError(t, err)
			assert.False(t, running(pid))
			assert.Empty(t, entries(t, tmp))
		})
	}
}

func TestEverythingListensOnLoopback(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("reads the sockets from /proc")
	}
	cp, _ := start(t, Options{ControllerManager: true})

	sockets := map[string]bool{}
	for _, p := range cp.guard.processes {
		descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.cmd.Process.Pid))
		require.NoError(t, err)
		for _, fd := range descriptors {
			target, _ := os.Readlink(fd)
			sockets[target] = true
		}
	}
	var addresses []string
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		rows, _ := os.ReadFile(table)
		for row := range strings.Lines(string(rows)) {
			const local, state, inode, listening = 1, 3, 9, "0A"
			if f := strings.Fields(row); f[state] == listening && sockets["socket:["+f[inode]+"]"] {
				addresses = append(addresses, f[local])
			}
		}
	}
	// The table may repeat a row when other sockets come and go during the read.
	addresses = slices.Compact(slices.Sorted(slices.Values(addresses)))
	assert.Len(t, addresses, 3, "etcd's two ports and the API server's")
	for _, address := range addresses {
		assert.Regexp(t, "^(0100007F|7F000001):", address)
	}
}
