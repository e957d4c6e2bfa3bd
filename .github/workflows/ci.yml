name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        # Each entry is the arguments of one .ci/run; the empty one is a plain run.
        # A change gets the first list. The long stages run nightly, or on request.
        stages: >-
          ${{ fromJSON((github.event_name == 'push' || github.event_name == 'pull_request')
          && '["", "generated newcomer adopt"]'
          || '["old-examples old-kubernetes permissions middle", "storms", "histories", "sweeps", "race bench"]') }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # The upgrade test and hack/adopt.sh read this clone's history.
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          cache-dependency-path: "**/go.sum"
      - uses: actions/cache@v5
        with:
          path: ~/.cache/kubewait
          key: kubewait-${{ runner.os }}-${{ matrix.stages }}-${{ hashFiles('.ci/*', 'test/envtest/release.go') }}
      - run: .ci/run ${{ matrix.stages }}
