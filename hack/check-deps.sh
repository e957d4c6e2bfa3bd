#!/usr/bin/env bash
# Fails if go.mod requires a module at a newer version than controller-runtime
# itself does, since adopting kubewait would then upgrade it in the user's project.
set -euo pipefail
cd "$(dirname "$0")/.."
runtime=sigs.k8s.io/controller-runtime
version=$(go list -m -f '{{.Version}}' "$runtime")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# A tidy project lists the Kubernetes modules too, which brings in their requirements.
(
	cd "$work"
	go mod init example.com/operator 2>/dev/null
	echo "package main; import (_ \"$runtime\"; _ \"$runtime/pkg/envtest\"); func main() {}" >main.go
	go mod edit -require "$runtime@$version"
	go mod tidy
	go mod graph | awk '{print $2}' | sort -u >theirs
)

raised=0
while read -r requirement; do
	path=${requirement%@*}
	[[ $path != go && $path != toolchain ]] || continue
	theirs=$(awk -F@ -v path="$path" '$1 == path {print $2}' "$work/theirs")
	if [[ -n $theirs ]] && ! grep -qxF "${requirement#*@}" <<<"$theirs"; then
		echo "go.mod requires $requirement, but controller-runtime $version needs only $(sort -V <<<"$theirs" | tail -1)." >&2
		raised=1
	fi
done < <(go mod graph | awk -v module="$(go list -m)" '$1 == module {print $2}')
exit "$raised"
