package envtest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Both scripts block on a pipe that only this process can write to, so the
// kernel wakes them when it ends, however it ends. The first leads the process
// group of the servers and kills it. The second stays outside, to survive that
// and remove the directory.
const (
	killScript  = `trap '' HUP INT TERM; read -r _; kill -s KILL 0`
	sweepScript = `trap '' HUP INT TERM; read -r _; n=0
while [ $n -lt 20 ] && kill -s 0 -- "-$1"; do sleep 0.1; n=$((n + 1)); done
rm -rf -- "$2"`
)

// rareCollections trades the servers' memory for processor time. A GOGC in the environment wins.
const rareCollections = "GOGC=300"

// guard owns a temporary directory and child processes, and sees to it that
// none outlives this process. controller-runtime's envtest cannot: its servers
// are detached, and stop only when asked.
type guard struct {
	dir       string
	lifeline  *os.File
	group     int
	scripts   sync.WaitGroup
	processes []*process
}

func newGuard(parent string) (*guard, error) {
	parent, err := filepath.Abs(parent)
	if err != nil {
		return nil, err
	}
	watched, lifeline, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer watched.Close()
	g := &guard{lifeline: lifeline}
	if g.group, err = g.startScript(watched, killScript); err != nil {
		return nil, errors.Join(err, g.close())
	}
	if g.dir, err = os.MkdirTemp(parent, "kubewait-envtest-"); err != nil {
		return nil, errors.Join(err, g.close())
	}
	if _, err := g.startScript(watched, sweepScript, strconv.Itoa(g.group), g.dir); err != nil {
		return nil, errors.Join(err, g.close())
	}
	return g, nil
}

// startScript runs a script as the leader of a new process group, out of reach
// of the terminal's Ctrl-C.
func (g *guard) startScript(stdin *os.File, script string, args ...string) (pid int, err error) {
	cmd := exec.Command("/bin/sh", append([]string{"-c", script, "envtest-guard"}, args...)...)
	cmd.Stdin = stdin
	cmd.Env = append(os.Environ(), "PATH="+os.Getenv("PATH")+":/usr/bin:/bin")
	if err := startInGroup(cmd, 0); err != nil {
		return 0, fmt.Errorf("starting the clean-up script: %w", err)
	}
	g.scripts.Go(func() {
		_ = cmd.Wait()
		// This use also keeps the garbage collector from closing the pipe under
		// a caller who holds on to nothing but a client configuration.
		_ = g.lifeline.Close()
	})
	return cmd.Process.Pid, nil
}

func (g *guard) path(name string) string { return filepath.Join(g.dir, name) }

// start runs a program, with its output in a file of the guard's directory.
func (g *guard) start(program string, args ...string) (*process, error) {
	log, err := os.CreateTemp(g.dir, filepath.Base(program)+"-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = log, log
	// etcd reads its flags from the environment too, and those are meant for another etcd.
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "ETCD_") })
	cmd.Env = append([]string{rareCollections}, inherited...)
	if err := startInGroup(cmd, g.group); err != nil {
		return nil, fmt.Errorf("starting %s: %w", filepath.Base(program), err)
	}
	p := watchProcess(cmd, log.Name())
	g.processes = append(g.processes, p)
	return p, nil
}

// close kills outright: the data is thrown away, and a graceful API server
// would wait for its watchers.
func (g *guard) close() error {
	for _, p := range slices.Backward(g.processes) {
		p.kill()
	}
	_ = g.lifeline.Close()
	g.scripts.Wait()
	return os.RemoveAll(g.dir)
}
