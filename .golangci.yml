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
        # A package imports only from its own floor and from lower ones: see docs/architecture.md.
        floor-0:
          files: ["**/pkg/kube/**", "**/pkg/text/**"]
          deny:
            - {pkg: github.com/berth-k8s/berth/pkg/ruleset, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/engine, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/simulate, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/assess, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/manifest, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/cluster, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/webhook, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/balance, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/rebalance, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/cli, desc: it is on a higher floor}
        floor-1:
          files: ["**/pkg/ruleset/**"]
          deny:
            - {pkg: github.com/berth-k8s/berth/pkg/engine, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/simulate, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/assess, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/manifest, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/cluster, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/webhook, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/balance, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/rebalance, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/cli, desc: it is on a higher floor}
        floor-2:
          files: ["**/pkg/engine/**"]
          deny:
            - {pkg: github.com/berth-k8s/berth/pkg/simulate, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/assess, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/manifest, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/cluster, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/webhook, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/balance, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/rebalance, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/cli, desc: it is on a higher floor}
        floor-3:
          files: ["**/pkg/simulate/**"]
          deny:
            - {pkg: github.com/berth-k8s/berth/pkg/assess, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/manifest, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/cluster, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/webhook, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/balance, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/rebalance, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/cli, desc: it is on a higher floor}
        floor-4:
          files: ["**/pkg/assess/**", "**/pkg/manifest/**"]
          deny:
            - {pkg: github.com/berth-k8s/berth/pkg/cluster, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/webhook, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/balance, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/rebalance, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/cli, desc: it is on a higher floor}
        floor-5:
          files: ["**/pkg/cluster/**"]
          deny:
            - {pkg: github.com/berth-k8s/berth/pkg/webhook, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/balance, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/rebalance, desc: it is on a higher floor}
            - {pkg: github.com/berth-k8s/berth/pkg/cli, desc: it is on a higher floor}
        floor-6:
          files: ["**/pkg/webhook/**", "**/pkg/balance/**", "**/pkg/rebalance/**"]
          deny:
            - {pkg: github.com/berth-k8s/berth/pkg/cli, desc: it is on a higher floor}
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
