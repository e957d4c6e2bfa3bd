# shellcheck shell=bash
# Sourced by .ci/run. Sets golangci_lint, and sees to it that test/envtest can
# find a whole control plane, kube-controller-manager included.

lint_version=2.12.2
tools=${XDG_CACHE_HOME:-$HOME/.cache}/kubewait/ci
mkdir -p "$tools"

lint_prefix=$tools/golangci-lint-$lint_version
golangci_lint=$lint_prefix/bin/golangci-lint
if [[ ! -x $golangci_lint ]]; then
	rm -rf "$lint_prefix"
	if command -v micromamba >/dev/null; then
		micromamba create --quiet --yes --prefix "$lint_prefix" --override-channels --channel conda-forge \
			"golangci-lint=$lint_version"
	else
		GOBIN=$lint_prefix/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$lint_version"
	fi
fi
"$golangci_lint" version

# test/envtest installs the control plane by itself. Without micromamba it gets
# envtest's bundle, so add the one binary that lacks, from the same release.
if ! command -v micromamba >/dev/null &&
	[[ -z ${TEST_ASSET_KUBE_CONTROLLER_MANAGER:-} && ! -x ${KUBEBUILDER_ASSETS:-}/kube-controller-manager ]]; then
	if [[ $(go env GOOS) != linux ]]; then
		echo "Kubernetes releases kube-controller-manager for Linux only: install micromamba." >&2
		exit 1
	fi
	release=v$(sed -n 's/^const downloadKubernetes = "\(.*\)"$/\1/p' test/envtest/release.go)
	binary=$tools/kube-controller-manager-$release
	if [[ ! -x $binary ]]; then
		url=https://dl.k8s.io/release/$release/bin/linux/$(go env GOARCH)/kube-controller-manager
		sum=$(curl --fail --silent --show-error --location --retry 3 "$url.sha256")
		curl --fail --silent --show-error --location --retry 3 --output "$binary.part" "$url"
		echo "$sum  $binary.part" | sha256sum --check --quiet
		chmod +x "$binary.part"
		mv "$binary.part" "$binary"
	fi
	export TEST_ASSET_KUBE_CONTROLLER_MANAGER=$binary
fi
