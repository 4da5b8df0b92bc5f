# `make archives` builds these without publishing. The version comes from the git tag, through the Go toolchain.
version: 2
project_name: skeg
dist: bin/dist

builds:
  - main: ./cmd/skeg
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath, -buildvcs=true]
    ldflags: [-s -w]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    files:
      - LICENSE
      - README.md
      - src: deploy/helmrelease.schema.json
        strip_parent: true

checksum:
  name_template: checksums.txt

release:
  # Named here, so that the configuration also checks in a clone without a remote.
  github: {owner: skeg-dev, name: skeg}
  draft: true
