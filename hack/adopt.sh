#!/usr/bin/env bash
# Adopts the module at HEAD as a new project would. In empty directories outside
# the checkout, it builds the operator under hack/adopt against a module zip, a
# local git URL and a replaced directory, and runs its wait on a real API server.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD
module=$(go list -m)
commit=$(git rev-parse HEAD)
modcache=$(go env GOMODCACHE)
work=$(mktemp -d)

# The shared module cache saves compiling Kubernetes again. Nothing of this
# module may stay in it, or that could stand in for a later fetch.
forget_module() {
	local path
	for path in "$modcache/$module"@* "$modcache/cache/download/$module"; do
		[[ ! -e $path ]] || { chmod -R u+w "$path" && rm -rf "$path"; }
	done
	for path in "$modcache"/cache/vcs/*.info; do
		if grep -qsE "https://$module\$" "$path"; then rm -rf "${path%.info}" "${path%.info}.lock" "$path"; fi
	done
}
trap 'forget_module; rm -rf "$work"' EXIT

# adopt NAME COMMAND...    (the command adds the module to a new project)
adopt() {
	forget_module
	mkdir "$work/$1"
	cd "$work/$1"
	cp -R "$root/hack/adopt/." .
	go mod init example.com/operator
	"${@:2}"
	go mod tidy
	go list -m "$module"
	go run .
}
export GOWORK=off GIT_ALLOW_PROTOCOL=file

echo "--- from a module zip"
version=v0.0.0-zip.g$commit
versions=$work/proxy/$module/@v
mkdir -p "$versions"
nested=()
while IFS= read -r file; do
	nested+=(":!${file%go.mod}")
done < <(git ls-tree -r --name-only HEAD | grep '/go\.mod$')
git archive --format=zip --prefix="$module@$version/" --output="$versions/$version.zip" HEAD -- . "${nested[@]}"
git show HEAD:go.mod >"$versions/$version.mod"
echo "{\"Version\": \"$version\"}" >"$versions/$version.info"
echo "$version" >"$versions/list"
(
	GOPROXY=file://$work/proxy,$(go env GOPROXY)
	export GOPROXY GONOPROXY=none GONOSUMDB=$module
	adopt zip go get "$module@$version"
)

echo "--- from a local git URL"
(
	export GOPRIVATE=$module
	export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=url.file://$root.insteadOf GIT_CONFIG_VALUE_0=https://$module
	adopt git go get "$module@HEAD"
)

echo "--- from a directory"
mkdir "$work/kubewait"
git archive HEAD | tar -x -C "$work/kubewait"
# Without -require, tidy would pick the newest Kubernetes modules instead of ours.
(adopt directory go mod edit -require "$module@v0.0.0" -replace "$module=../kubewait")
