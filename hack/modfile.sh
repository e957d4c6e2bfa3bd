#!/usr/bin/env bash
# Derives a go.mod that requires another controller-runtime, for go's -modfile flag.
#
# Usage: hack/modfile.sh VERSION FILE    (FILE ends in .mod; its .sum is written beside it)
#
#   hack/modfile.sh v0.25.3 /tmp/newest.mod
#   go test -modfile /tmp/newest.mod ./waitfor/...
set -euo pipefail
if [[ $# != 2 || $2 != *.mod ]]; then
	echo "Usage: hack/modfile.sh VERSION FILE.mod" >&2
	exit 2
fi
version=$1
modfile=$(cd "$(dirname "$2")" && pwd)/$(basename "$2")
cd "$(dirname "$0")/.."
runtime=sigs.k8s.io/controller-runtime

cp go.mod "$modfile"
cp go.sum "${modfile%.mod}.sum"
requirements=("-require=$runtime@$version")

# With exactly the versions of test/bench, both share one build of Kubernetes' packages.
if [[ $version == "$(go -C test/bench list -m -f '{{.Version}}' "$runtime")" ]]; then
	while read -r path required; do
		[[ $path == "$(go list -m)" ]] || requirements+=("-require=$path@$required")
	done < <(awk '/^\t[^ ]+ v[0-9]/ {print $1, $2}' test/bench/go.mod)
fi
go mod edit "${requirements[@]}" "$modfile"
go mod tidy -modfile "$modfile"

selected=$(go list -modfile "$modfile" -m -f '{{.Version}}' "$runtime")
if [[ $selected != "$version" ]]; then
	echo "Another requirement raises controller-runtime from $version to $selected." >&2
	exit 1
fi
