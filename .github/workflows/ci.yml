name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 90 # a run with cold caches needs most of an hour on two cores
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # hack/adopt.sh fetches the module from this clone
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          cache-dependency-path: "**/go.sum"
      - uses: actions/cache@v5
        with:
          path: ~/.cache/kubewait
          key: kubewait-${{ runner.os }}-${{ hashFiles('.ci/*', 'test/envtest/release.go') }}
      - run: .ci/run
