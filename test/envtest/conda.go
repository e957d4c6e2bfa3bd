package envtest

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
)

const condaKubernetes, condaEtcd = "1.34.3", "3.4.16"

func condaArgs(prefix string) []string {
	return []string{
		"create", "--yes", "--prefix", prefix, "--override-channels", "--channel", "conda-forge",
		"kubernetes-server=" + condaKubernetes, "kubernetes-client=" + condaKubernetes, "etcd=" + condaEtcd,
	}
}

func condaUnavailable() error {
	if !thisPlatform.hasCondaBuilds() {
		return fmt.Errorf("there is no build of etcd %s for %s", condaEtcd, thisPlatform.arch)
	}
	if _, err := exec.LookPath("micromamba"); err != nil {
		return errors.New("micromamba is not on PATH")
	}
	return nil
}

func installFromConda(ctx context.Context, g *guard, prefix string) error {
	micromamba, err := exec.LookPath("micromamba")
	if err != nil {
		return err
	}
	p, err := g.start(micromamba, condaArgs(prefix)...)
	if err != nil {
		return err
	}
	return p.wait(ctx)
}

func condaAdvice() string {
	return fmt.Sprintf("run `micromamba %s` and set KUBEBUILDER_ASSETS=DIR/bin", strings.Join(condaArgs("DIR"), " "))
}
