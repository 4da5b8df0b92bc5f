version: "2"

run:
  timeout: 30m

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/skeg-dev/skeg]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - funlen
    - gocognit
    - intrange
    - misspell
    - nilerr
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting

  exclusions:
    presets: [std-error-handling]
    rules:
      # Tables make tests long.
      - path: _test\.go
        linters: [funlen, gocognit, unparam]

  settings:
    funlen: {lines: 70, statements: 50}
    gocognit: {min-complexity: 30}
    nolintlint: {require-explanation: true, require-specific: true}

    # test/layers checks the imports among skeg's own packages.
    depguard:
      rules:
        api:
          list-mode: strict
          files: ["${base-path}/api/**", "!$test"]
          allow: [$gostd, k8s.io/apimachinery]
        plan:
          list-mode: strict
          files: ["${base-path}/plan/**", "!$test"]
          allow: [$gostd]
        product:
          list-mode: lax
          files: ["$all", "!$test"]
          deny:
            - {pkg: helm.sh/helm/v4/pkg/action, desc: skeg has its own executor}
        controller-runtime:
          list-mode: lax
          files: ["$all", "!${base-path}/internal/operator/**", "!${base-path}/internal/compat/helmoperator/**"]
          deny:
            - {pkg: sigs.k8s.io/controller-runtime, desc: only the controllers use it}
