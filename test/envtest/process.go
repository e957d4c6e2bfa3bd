package envtest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// process is a child process with its output in a file.
type process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

func watchProcess(cmd *exec.Cmd, log string) *process {
	p := &process{cmd: cmd, log: log, exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // the outcome is in cmd.ProcessState
	}()
	return p
}

// await returns once ready succeeds, and fails as soon as the process exits.
func (p *process) await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	for {
		attempt, cancel := context.WithTimeout(ctx, 10*time.Second)
		err := ready(attempt)
		cancel()
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return p.explain(fmt.Errorf("ended before it was ready (%s)", p.cmd.ProcessState))
		case <-ctx.Done():
			return p.explain(fmt.Errorf("is not ready: %w (last check: %s)", context.Cause(ctx), err.Error()))
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// wait returns once the process has exited, with an error unless it succeeded.
func (p *process) wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return p.explain(fmt.Errorf("did not finish: %w", context.Cause(ctx)))
	case <-p.exited:
	}
	if !p.cmd.ProcessState.Success() {
		return p.explain(fmt.Errorf("failed (%s)", p.cmd.ProcessState))
	}
	return nil
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it is gone already
	<-p.exited
}

// explain adds the end of the output, since its file is about to be removed.
func (p *process) explain(err error) error {
	const tail = 2000
	name := filepath.Base(p.cmd.Path)
	output, _ := os.ReadFile(p.log)
	text := strings.TrimSpace(string(output[max(0, len(output)-tail):]))
	if text == "" {
		return fmt.Errorf("%s %w", name, err)
	}
	return fmt.Errorf("%s %w; its output ends:\n%s", name, err, text)
}
