# Builds the release archives into dist/. It publishes nothing: see CONTRIBUTING.md.
version: 2
project_name: chatweir

builds:
  - main: ./cmd/chatweir
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/chatweir/chatweir/internal/version.release=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    wrap_in_directory: true
    files: [README.md, CONTRIBUTING.md, docs, deploy, "schemas/json/*.schema.json"]

checksum:
  name_template: checksums.txt

changelog:
  disable: true

release:
  disable: true
