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

    # Data flows one way. Each layer-* rule lists a layer's packages and allows only the layers below it.
    # A new package goes into one layer's files and into the allow list of every layer above.
    # Tests may import from any layer.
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
        layer-basics:
          list-mode: lax
          files:
            - "${base-path}/internal/redact/**"
            - "${base-path}/internal/yamltext/**"
            - "${base-path}/internal/crd/**"
            - "${base-path}/internal/chartschema/**"
            - "${base-path}/internal/finding/**"
            - "!$test"
          deny: &upward [{pkg: github.com/skeg-dev/skeg/, desc: a package may import only the layers below its own}]
          allow:
            - github.com/skeg-dev/skeg/api/v1
            - github.com/skeg-dev/skeg/plan
        layer-generated:
          list-mode: lax
          files: ["${base-path}/internal/generated/**", "!$test"]
          deny: *upward
          allow:
            - github.com/skeg-dev/skeg/api/v1
            - github.com/skeg-dev/skeg/plan
            - github.com/skeg-dev/skeg/internal/redact
            - github.com/skeg-dev/skeg/internal/yamltext
            - github.com/skeg-dev/skeg/internal/crd
            - github.com/skeg-dev/skeg/internal/chartschema
            - github.com/skeg-dev/skeg/internal/finding
        layer-charts:
          list-mode: lax
          files:
            - "${base-path}/internal/source/**"
            - "${base-path}/internal/values/**"
            - "${base-path}/internal/input/**"
            - "${base-path}/internal/render/**"
            - "${base-path}/internal/patch/**"
            - "${base-path}/internal/manifest/**"
            - "!$test"
            - "!**/*test/*.go"
          deny: *upward
          allow:
            - github.com/skeg-dev/skeg/api/v1
            - github.com/skeg-dev/skeg/plan
            - github.com/skeg-dev/skeg/internal/redact
            - github.com/skeg-dev/skeg/internal/yamltext
            - github.com/skeg-dev/skeg/internal/crd
            - github.com/skeg-dev/skeg/internal/chartschema
            - github.com/skeg-dev/skeg/internal/finding
            - github.com/skeg-dev/skeg/internal/generated
            - github.com/skeg-dev/skeg/internal/source/ # its own parts
        layer-cluster:
          list-mode: lax
          files: ["${base-path}/internal/cluster/**", "!$test"]
          deny: *upward
          allow:
            - github.com/skeg-dev/skeg/api/v1
            - github.com/skeg-dev/skeg/plan
            - github.com/skeg-dev/skeg/internal/redact
            - github.com/skeg-dev/skeg/internal/yamltext
            - github.com/skeg-dev/skeg/internal/crd
            - github.com/skeg-dev/skeg/internal/chartschema
            - github.com/skeg-dev/skeg/internal/finding
            - github.com/skeg-dev/skeg/internal/generated
            - github.com/skeg-dev/skeg/internal/source
            - github.com/skeg-dev/skeg/internal/values
            - github.com/skeg-dev/skeg/internal/input
            - github.com/skeg-dev/skeg/internal/render
            - github.com/skeg-dev/skeg/internal/patch
            - github.com/skeg-dev/skeg/internal/manifest
        layer-diff:
          list-mode: lax
          files: ["${base-path}/internal/diff/**", "!$test"]
          deny: *upward
          allow:
            - github.com/skeg-dev/skeg/api/v1
            - github.com/skeg-dev/skeg/plan
            - github.com/skeg-dev/skeg/internal/redact
            - github.com/skeg-dev/skeg/internal/yamltext
            - github.com/skeg-dev/skeg/internal/crd
            - github.com/skeg-dev/skeg/internal/chartschema
            - github.com/skeg-dev/skeg/internal/finding
            - github.com/skeg-dev/skeg/internal/generated
            - github.com/skeg-dev/skeg/internal/source
            - github.com/skeg-dev/skeg/internal/values
            - github.com/skeg-dev/skeg/internal/input
            - github.com/skeg-dev/skeg/internal/render
            - github.com/skeg-dev/skeg/internal/patch
            - github.com/skeg-dev/skeg/internal/manifest
            - github.com/skeg-dev/skeg/internal/cluster
        layer-state:
          list-mode: lax
          files:
            - "${base-path}/internal/health/**"
            - "${base-path}/internal/history/**"
            - "${base-path}/internal/backup/**"
            - "!$test"
          deny: *upward
          allow:
            - github.com/skeg-dev/skeg/api/v1
            - github.com/skeg-dev/skeg/plan
            - github.com/skeg-dev/skeg/internal/redact
            - github.com/skeg-dev/skeg/internal/yamltext
            - github.com/skeg-dev/skeg/internal/crd
            - github.com/skeg-dev/skeg/internal/chartschema
            - github.com/skeg-dev/skeg/internal/finding
            - github.com/skeg-dev/skeg/internal/generated
            - github.com/skeg-dev/skeg/internal/source
            - github.com/skeg-dev/skeg/internal/values
            - github.com/skeg-dev/skeg/internal/input
            - github.com/skeg-dev/skeg/internal/render
            - github.com/skeg-dev/skeg/internal/patch
            - github.com/skeg-dev/skeg/internal/manifest
            - github.com/skeg-dev/skeg/internal/cluster
            - github.com/skeg-dev/skeg/internal/diff
        layer-preflight:
          list-mode: lax
          files: ["${base-path}/internal/preflight/**", "!$test"]
          deny: *upward
          allow:
            - github.com/skeg-dev/skeg/api/v1
            - github.com/skeg-dev/skeg/plan
            - github.com/skeg-dev/skeg/internal/redact
            - github.com/skeg-dev/skeg/internal/yamltext
            - github.com/skeg-dev/skeg/internal/crd
            - github.com/skeg-dev/skeg/internal/chartschema
            - github.com/skeg-dev/skeg/internal/finding
            - github.com/skeg-dev/skeg/internal/generated
            - github.com/skeg-dev/skeg/internal/source
            - github.com/skeg-dev/skeg/internal/values
            - github.com/skeg-dev/skeg/internal/input
            - github.com/skeg-dev/skeg/internal/render
            - github.com/skeg-dev/skeg/internal/patch
            - github.com/skeg-dev/skeg/internal/manifest
            - github.com/skeg-dev/skeg/internal/cluster
            - github.com/skeg-dev/skeg/internal/diff
            - github.com/skeg-dev/skeg/internal/health
            - github.com/skeg-dev/skeg/internal/history
            - github.com/skeg-dev/skeg/internal/backup
        layer-execute:
          list-mode: lax
          files: ["${base-path}/internal/execute/**", "!$test"]
          deny: *upward
          allow:
            - github.com/skeg-dev/skeg/api/v1
            - github.com/skeg-dev/skeg/plan
            - github.com/skeg-dev/skeg/internal/redact
            - github.com/skeg-dev/skeg/internal/yamltext
            - github.com/skeg-dev/skeg/internal/crd
            - github.com/skeg-dev/skeg/internal/chartschema
            - github.com/skeg-dev/skeg/internal/finding
            - github.com/skeg-dev/skeg/internal/generated
            - github.com/skeg-dev/skeg/internal/source
            - github.com/skeg-dev/skeg/internal/values
            - github.com/skeg-dev/skeg/internal/input
            - github.com/skeg-dev/skeg/internal/render
            - github.com/skeg-dev/skeg/internal/patch
            - github.com/skeg-dev/skeg/internal/manifest
            - github.com/skeg-dev/skeg/internal/cluster
            - github.com/skeg-dev/skeg/internal/diff
            - github.com/skeg-dev/skeg/internal/health
            - github.com/skeg-dev/skeg/internal/history
            - github.com/skeg-dev/skeg/internal/backup
            - github.com/skeg-dev/skeg/internal/preflight
        layer-engine:
          list-mode: lax
          files: ["${base-path}/internal/engine/**", "!$test"]
          deny: *upward
          allow:
            - github.com/skeg-dev/skeg/api/v1
            - github.com/skeg-dev/skeg/plan
            - github.com/skeg-dev/skeg/internal/redact
            - github.com/skeg-dev/skeg/internal/yamltext
            - github.com/skeg-dev/skeg/internal/crd
            - github.com/skeg-dev/skeg/internal/chartschema
            - github.com/skeg-dev/skeg/internal/finding
            - github.com/skeg-dev/skeg/internal/generated
            - github.com/skeg-dev/skeg/internal/source
            - github.com/skeg-dev/skeg/internal/values
            - github.com/skeg-dev/skeg/internal/input
            - github.com/skeg-dev/skeg/internal/render
            - github.com/skeg-dev/skeg/internal/patch
            - github.com/skeg-dev/skeg/internal/manifest
            - github.com/skeg-dev/skeg/internal/cluster
            - github.com/skeg-dev/skeg/internal/diff
            - github.com/skeg-dev/skeg/internal/health
            - github.com/skeg-dev/skeg/internal/history
            - github.com/skeg-dev/skeg/internal/backup
            - github.com/skeg-dev/skeg/internal/preflight
            - github.com/skeg-dev/skeg/internal/execute
        layer-clients:
          list-mode: lax
          files:
            - "${base-path}/release/**"
            - "${base-path}/internal/operator/**"
            - "${base-path}/internal/report/**"
            - "!$test"
          deny: *upward
          allow:
            - github.com/skeg-dev/skeg/api/v1
            - github.com/skeg-dev/skeg/plan
            - github.com/skeg-dev/skeg/internal/redact
            - github.com/skeg-dev/skeg/internal/yamltext
            - github.com/skeg-dev/skeg/internal/crd
            - github.com/skeg-dev/skeg/internal/chartschema
            - github.com/skeg-dev/skeg/internal/finding
            - github.com/skeg-dev/skeg/internal/generated
            - github.com/skeg-dev/skeg/internal/source
            - github.com/skeg-dev/skeg/internal/values
            - github.com/skeg-dev/skeg/internal/input
            - github.com/skeg-dev/skeg/internal/render
            - github.com/skeg-dev/skeg/internal/patch
            - github.com/skeg-dev/skeg/internal/manifest
            - github.com/skeg-dev/skeg/internal/cluster
            - github.com/skeg-dev/skeg/internal/diff
            - github.com/skeg-dev/skeg/internal/health
            - github.com/skeg-dev/skeg/internal/history
            - github.com/skeg-dev/skeg/internal/backup
            - github.com/skeg-dev/skeg/internal/preflight
            - github.com/skeg-dev/skeg/internal/execute
            - github.com/skeg-dev/skeg/internal/engine
        layer-cli:
          list-mode: lax
          files: ["${base-path}/internal/cli/**", "!$test"]
          deny: *upward
          allow:
            - github.com/skeg-dev/skeg/api/v1
            - github.com/skeg-dev/skeg/plan
            - github.com/skeg-dev/skeg/internal/redact
            - github.com/skeg-dev/skeg/internal/yamltext
            - github.com/skeg-dev/skeg/internal/crd
            - github.com/skeg-dev/skeg/internal/chartschema
            - github.com/skeg-dev/skeg/internal/finding
            - github.com/skeg-dev/skeg/internal/generated
            - github.com/skeg-dev/skeg/internal/source
            - github.com/skeg-dev/skeg/internal/values
            - github.com/skeg-dev/skeg/internal/input
            - github.com/skeg-dev/skeg/internal/render
            - github.com/skeg-dev/skeg/internal/patch
            - github.com/skeg-dev/skeg/internal/manifest
            - github.com/skeg-dev/skeg/internal/cluster
            - github.com/skeg-dev/skeg/internal/diff
            - github.com/skeg-dev/skeg/internal/health
            - github.com/skeg-dev/skeg/internal/history
            - github.com/skeg-dev/skeg/internal/backup
            - github.com/skeg-dev/skeg/internal/preflight
            - github.com/skeg-dev/skeg/internal/execute
            - github.com/skeg-dev/skeg/internal/engine
            - github.com/skeg-dev/skeg/release
            - github.com/skeg-dev/skeg/internal/operator
            - github.com/skeg-dev/skeg/internal/report
        layer-main:
          list-mode: lax
          files: ["${base-path}/cmd/skeg/**", "!$test"]
          deny: *upward
          allow:
            - github.com/skeg-dev/skeg/api/v1
            - github.com/skeg-dev/skeg/plan
            - github.com/skeg-dev/skeg/internal/redact
            - github.com/skeg-dev/skeg/internal/yamltext
            - github.com/skeg-dev/skeg/internal/crd
            - github.com/skeg-dev/skeg/internal/chartschema
            - github.com/skeg-dev/skeg/internal/finding
            - github.com/skeg-dev/skeg/internal/generated
            - github.com/skeg-dev/skeg/internal/source
            - github.com/skeg-dev/skeg/internal/values
            - github.com/skeg-dev/skeg/internal/input
            - github.com/skeg-dev/skeg/internal/render
            - github.com/skeg-dev/skeg/internal/patch
            - github.com/skeg-dev/skeg/internal/manifest
            - github.com/skeg-dev/skeg/internal/cluster
            - github.com/skeg-dev/skeg/internal/diff
            - github.com/skeg-dev/skeg/internal/health
            - github.com/skeg-dev/skeg/internal/history
            - github.com/skeg-dev/skeg/internal/backup
            - github.com/skeg-dev/skeg/internal/preflight
            - github.com/skeg-dev/skeg/internal/execute
            - github.com/skeg-dev/skeg/internal/engine
            - github.com/skeg-dev/skeg/release
            - github.com/skeg-dev/skeg/internal/operator
            - github.com/skeg-dev/skeg/internal/report
            - github.com/skeg-dev/skeg/internal/cli
        product:
          list-mode: lax
          files: ["$all", "!$test", "!**/*test/*.go", "!${base-path}/internal/sandbox/**", "!${base-path}/internal/testenv/**"]
          deny:
            - {pkg: github.com/skeg-dev/skeg/internal/sandbox, desc: only tests and the demo use the sandbox}
            - {pkg: github.com/skeg-dev/skeg/internal/testenv, desc: only tests use testenv}
            - {pkg: helm.sh/helm/v4/pkg/action, desc: skeg has its own executor}
        controller-runtime:
          list-mode: lax
          files: ["$all", "!${base-path}/internal/operator/**"]
          deny:
            - {pkg: sigs.k8s.io/controller-runtime, desc: only internal/operator is a controller}
