#!/usr/bin/env bash
# Compares the public packages with the baseline under api/, and fails on an
# incompatible change.
#
# Usage: hack/check-api.sh [--update]    (--update rewrites the baseline)
set -euo pipefail
cd "$(dirname "$0")/.."

module=$(go list -m)
packages=$(go list -f '{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}' ./... |
	grep -Ev "/internal(/|$)|^$module/(examples|hack|test/envtest)/|^$module$")

apicheck=$(go -C hack/tools tool -n apicheck)
# shellcheck disable=SC2086 # one argument for each package
exec "$apicheck" -baseline api "$@" $packages
