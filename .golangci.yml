version: "2"

run:
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gochecknoinits
    - gocritic
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    depguard:
      rules:
        shipped:
          files: ["!$test", "!**/e2e/internal/**", "!**/e2e/bench/**", "!**/e2e/demo/**"]
          deny:
            - pkg: github.com/cert-manager/cert-manager
              desc: cert-manager is for tests, and stays out of the binary
            - pkg: github.com/berth-k8s/berth/e2e
              desc: test code stays out of the binary
    nolintlint:
      require-explanation: true
      require-specific: true
    testifylint:
      # A test may go on after a failed check, to report all that is wrong.
      disable: [require-error, float-compare]
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/berth-k8s/berth]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
