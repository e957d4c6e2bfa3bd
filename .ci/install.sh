# shellcheck shell=bash
# Sourced by .ci/run. Installs what its stages need into the user's cache: from
# conda-forge where micromamba can, and otherwise from the programs' own releases.

lint_version=2.12.2
tools=${XDG_CACHE_HOME:-$HOME/.cache}/kubewait/ci
mkdir -p "$tools"

# conda-forge has no ARM build of the control plane.
has_conda() { command -v micromamba >/dev/null && [[ $(go env GOHOSTARCH) == amd64 ]]; }

# conda_install PREFIX PACKAGE...
conda_install() {
	[[ ! -e $1/installed ]] || return 0
	rm -rf "$1"
	micromamba create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}"
	touch "$1/installed"
}

# download_kubernetes VERSION BINARY    (into $tools/kubernetes-VERSION/bin)
download_kubernetes() {
	local binary=$tools/kubernetes-$1/bin/$2 url sum
	[[ ! -x $binary ]] || return 0
	if [[ $(go env GOHOSTOS) != linux ]]; then
		echo "This stage needs $2 $1, which Kubernetes releases for Linux only: run it there, or name other stages." >&2
		exit 1
	fi
	mkdir -p "$(dirname "$binary")"
	url=https://dl.k8s.io/release/v$1/bin/linux/$(go env GOHOSTARCH)/$2
	sum=$(curl --fail --silent --show-error --location --retry 3 "$url.sha256")
	curl --fail --silent --show-error --location --retry 3 --output "$binary.part" "$url"
	echo "$sum  $binary.part" | sha256sum --check --quiet
	chmod +x "$binary.part"
	mv "$binary.part" "$binary"
}

# use_linter sets golangci_lint to the path of that program.
use_linter() {
	local prefix=$tools/golangci-lint-$lint_version
	if [[ ! -x $prefix/bin/golangci-lint ]]; then
		if has_conda; then
			conda_install "$prefix" "golangci-lint=$lint_version"
		else
			GOBIN=$prefix/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$lint_version"
		fi
	fi
	golangci_lint=$prefix/bin/golangci-lint
	"$golangci_lint" version
}

# use_jq is for the test of the manual's rollback.
use_jq() {
	! command -v jq >/dev/null || return 0
	if has_conda; then
		conda_install "$tools/jq" jq
	else
		GOBIN=$tools/jq/bin go install github.com/itchyny/gojq/cmd/gojq@v0.12.17
		ln -sf gojq "$tools/jq/bin/jq"
	fi
	export PATH=$PATH:$tools/jq/bin
}

# use_controller_manager sees to it that test/envtest finds a whole control plane.
# Without conda-forge it gets envtest's bundle, so add the one binary that lacks.
use_controller_manager() {
	if has_conda || [[ -n ${TEST_ASSET_KUBE_CONTROLLER_MANAGER:-} || -x ${KUBEBUILDER_ASSETS:-}/kube-controller-manager ]]; then
		return 0
	fi
	local version
	version=$(sed -n 's/^const downloadKubernetes = "\(.*\)"$/\1/p' test/envtest/release.go)
	download_kubernetes "$version" kube-controller-manager
	export TEST_ASSET_KUBE_CONTROLLER_MANAGER=$tools/kubernetes-$version/bin/kube-controller-manager
}

# use_no_controller_manager DIR leaves test/envtest only the binaries of envtest's own bundle.
use_no_controller_manager() {
	local installed
	installed=$(go run ./hack/controlplane)
	mkdir -p "$1"
	ln -sf "$installed/etcd" "$installed/kube-apiserver" "$installed/kubectl" "$1"
	export KUBEBUILDER_ASSETS=$1
	unset TEST_ASSET_KUBE_CONTROLLER_MANAGER
}

# use_kubernetes VERSION replaces every binary of test/envtest but etcd.
use_kubernetes() {
	local prefix=$tools/kubernetes-$1 binary
	if has_conda; then
		conda_install "$prefix" "kubernetes-server=$1" "kubernetes-client=$1"
	else
		for binary in kube-apiserver kube-controller-manager kubectl; do download_kubernetes "$1" "$binary"; done
	fi
	export TEST_ASSET_KUBE_APISERVER=$prefix/bin/kube-apiserver
	export TEST_ASSET_KUBE_CONTROLLER_MANAGER=$prefix/bin/kube-controller-manager
	export TEST_ASSET_KUBECTL=$prefix/bin/kubectl
	"$TEST_ASSET_KUBE_APISERVER" --version
}

# use_admission_plugin NAME FILE has test/envtest start kube-apiserver through a script, FILE, that turns the plugin on.
use_admission_plugin() {
	local installed
	installed=$(go run ./hack/controlplane)
	printf '#!/usr/bin/env bash\nexec %q --enable-admission-plugins=%q "$@"\n' "$installed/kube-apiserver" "$1" >"$2"
	chmod +x "$2"
	export TEST_ASSET_KUBE_APISERVER=$2
}
