//go:build unix

package envtest

import (
	"os/exec"
	"syscall"
)

// startInGroup starts cmd in the given process group, or in a new one for 0.
func startInGroup(cmd *exec.Cmd, group int) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: group}
	return cmd.Start()
}
