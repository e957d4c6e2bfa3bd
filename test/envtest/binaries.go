package envtest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// essential names the programs that every bundle must hold.
var essential = []string{"etcd", "kube-apiserver", "kubectl"}

// binaries holds absolute paths.
type binaries struct{ etcd, apiServer, kubectl, controllerManager string }

func findBinaries(ctx context.Context, withControllerManager bool) (binaries, error) {
	f := finder{
		dir:                    os.Getenv("KUBEBUILDER_ASSETS"),
		wantsControllerManager: withControllerManager && os.Getenv(overrideVariable(controllerManager)) == "",
	}
	var (
		b   binaries
		err error
	)
	if b.etcd, err = f.find(ctx, "etcd"); err != nil {
		return b, err
	}
	if b.apiServer, err = f.find(ctx, "kube-apiserver"); err != nil {
		return b, err
	}
	if b.kubectl, err = f.find(ctx, "kubectl"); err != nil {
		return b, err
	}
	if withControllerManager {
		b.controllerManager, err = f.find(ctx, controllerManager)
	}
	return b, err
}

const controllerManager = "kube-controller-manager"

// finder turns to the cache only for a binary that the environment does not name.
type finder struct {
	dir string
	// wantsControllerManager is set if dir should hold that binary too.
	wantsControllerManager bool
}

// overrideVariable names the environment variable that replaces one binary.
func overrideVariable(binary string) string {
	return "TEST_ASSET_" + strings.ToUpper(strings.ReplaceAll(binary, "-", "_"))
}

func (f *finder) find(ctx context.Context, name string) (string, error) {
	variable := overrideVariable(name)
	if override := os.Getenv(variable); override != "" {
		path, err := executable(override)
		if err != nil {
			return "", fmt.Errorf("%w: correct %s, or unset it", err, variable)
		}
		return path, nil
	}
	if f.dir == "" {
		var err error
		if f.dir, err = cachedBundle(ctx, f.wantsControllerManager); err != nil {
			return "", err
		}
	}
	path, err := executable(filepath.Join(f.dir, name))
	switch {
	case err == nil:
		return path, nil
	case name == controllerManager:
		return "", fmt.Errorf("%w in %s: %s", ErrNoControllerManager, f.dir, thisPlatform.controllerManagerAdvice())
	default:
		return "", fmt.Errorf("%w: point KUBEBUILDER_ASSETS at a directory with %s, or unset it to have them installed",
			err, strings.Join(essential, ", "))
	}
}

func executable(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return exec.LookPath(path)
}
