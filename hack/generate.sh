#!/usr/bin/env bash
# Regenerates deep copies, CRDs and RBAC roles from their markers.
#
# Each of internal/testbed, hack/adopt and examples/NAME is a unit: the markers of
# its packages give NAME/config/GROUP_PLURAL.yaml, NAME/config/role.yaml
# (a ClusterRole called NAME), and zz_generated.deepcopy.go beside the types.
#
# Usage: hack/generate.sh [DIR...]    (relative to the repository; default: all)
set -euo pipefail
cd "$(dirname "$0")/.."

controller_gen=$(go -C hack/tools tool -n controller-gen)

(($#)) || set -- internal/testbed hack/adopt examples/*/
for dir in "$@"; do
	dir=${dir%/}
	[[ $dir != examples/internal ]] || continue
	# Generating elsewhere first drops the files of removed kinds, yet leaves the
	# embedded ones in place if a marker is wrong.
	out=$(mktemp -d)
	trap 'rm -rf "$out"' EXIT
	"$controller_gen" object crd "rbac:roleName=$(basename "$dir")" "paths=./$dir/..." \
		"output:crd:dir=$out" "output:rbac:dir=$out"
	for file in "$dir"/config/*.yaml; do
		[[ -e $out/$(basename "$file") ]] || rm -f "$file"
	done
	mkdir -p "$dir/config"
	cp -R "$out/." "$dir/config"
	rm -rf "$out"
done
