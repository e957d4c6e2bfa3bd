version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - lll
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  exclusions:
    generated: strict
    presets:
      - std-error-handling
    rules:
      # The limit of 120 characters is for the library, which its readers go through line by line.
      - linters: [lll]
        path: _test\.go$|^internal/testbed/
      - linters: [lll]
        path-except: ^(condition|dependent|internal|reschedule|waitfor)/
formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/kubewait/kubewait
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
