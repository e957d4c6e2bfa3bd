//go:build !unix

package envtest

import (
	"errors"
	"os/exec"
)

func startInGroup(*exec.Cmd, int) error {
	return errors.New("the control plane needs Linux or macOS: on Windows, use WSL")
}
