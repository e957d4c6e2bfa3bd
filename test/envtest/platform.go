package envtest

import (
	"fmt"
	"runtime"
)

// platform decides where binaries can come from, and so what an error advises.
type platform struct{ os, arch string }

var thisPlatform = platform{os: runtime.GOOS, arch: runtime.GOARCH}

// hasCondaBuilds is false on ARM, for which conda-forge does not build the pinned etcd.
func (p platform) hasCondaBuilds() bool { return p.arch == "amd64" }

func (p platform) controllerManagerAdvice() string {
	useIt := "and set " + overrideVariable(controllerManager) + " to its path"
	switch {
	case p.hasCondaBuilds():
		return fmt.Sprintf("put micromamba on PATH and leave KUBEBUILDER_ASSETS unset, or get it elsewhere %s", useIt)
	case p.os == "linux":
		return fmt.Sprintf("download https://dl.k8s.io/release/v%s/bin/linux/%s/%s, make it executable, %s",
			downloadKubernetes, p.arch, controllerManager, useIt)
	default:
		return fmt.Sprintf("build it with `go build ./cmd/%s` in a checkout of Kubernetes v%s, %s",
			controllerManager, downloadKubernetes, useIt)
	}
}
