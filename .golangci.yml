version: "2"
run:
  build-tags: [e2e]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocognit
    - gocritic
    - intrange
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    gocognit:
      min-complexity: 30
    errcheck:
      # A failed write to the terminal has nowhere to be reported.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    depguard:
      rules:
        only-the-command-links-the-control-plane:
          files: ["!**/cmd/berth/*", "!**/internal/controlplane/*"]
          deny:
            - pkg: berth.dev/berth/internal/controlplane
              desc: every binary that imports it takes many seconds to link; start the built berth instead
            - pkg: k8s.io/kubernetes/
              desc: it belongs in internal/controlplane
        shared-code-imports-no-area:
          files:
            - "**/internal/**"
            - "!**/internal/areas/**"
            - "!**/internal/cli/**"
            - "!**/internal/metal/**"
            - "!**/internal/placement/**"
            - "!**/internal/fleet/**"
            - "!**/internal/gslb/**"
            - "!**/internal/mysql/**"
            - "!**/internal/rabbitmq/**"
            - "!**/internal/binding/**"
          deny:
            - {pkg: berth.dev/berth/internal/metal, desc: go through internal/areas}
            - {pkg: berth.dev/berth/internal/placement, desc: go through internal/areas}
            - {pkg: berth.dev/berth/internal/fleet, desc: go through internal/areas}
            - {pkg: berth.dev/berth/internal/gslb, desc: go through internal/areas}
            - {pkg: berth.dev/berth/internal/mysql, desc: go through internal/areas}
            - {pkg: berth.dev/berth/internal/rabbitmq, desc: go through internal/areas}
            - {pkg: berth.dev/berth/internal/binding, desc: go through internal/areas}
        metal-stands-alone:
          files: ["**/internal/metal/**"]
          deny:
            - {pkg: berth.dev/berth/internal/placement, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/fleet, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/gslb, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/mysql, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/rabbitmq, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/binding, desc: areas meet through API objects}
        placement-stands-alone:
          files: ["**/internal/placement/**"]
          deny:
            - {pkg: berth.dev/berth/internal/metal, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/fleet, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/gslb, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/mysql, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/rabbitmq, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/binding, desc: areas meet through API objects}
        fleet-stands-alone:
          files: ["**/internal/fleet/**"]
          deny:
            - {pkg: berth.dev/berth/internal/metal, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/placement, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/gslb, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/mysql, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/rabbitmq, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/binding, desc: areas meet through API objects}
        gslb-stands-alone:
          files: ["**/internal/gslb/**"]
          deny:
            - {pkg: berth.dev/berth/internal/metal, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/placement, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/fleet, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/mysql, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/rabbitmq, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/binding, desc: areas meet through API objects}
        mysql-stands-alone:
          files: ["**/internal/mysql/**"]
          deny:
            - {pkg: berth.dev/berth/internal/metal, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/placement, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/fleet, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/gslb, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/rabbitmq, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/binding, desc: areas meet through API objects}
        rabbitmq-stands-alone:
          files: ["**/internal/rabbitmq/**"]
          deny:
            - {pkg: berth.dev/berth/internal/metal, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/placement, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/fleet, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/gslb, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/mysql, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/binding, desc: areas meet through API objects}
        binding-stands-alone:
          files: ["**/internal/binding/**"]
          deny:
            - {pkg: berth.dev/berth/internal/metal, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/placement, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/fleet, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/gslb, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/mysql, desc: areas meet through API objects}
            - {pkg: berth.dev/berth/internal/rabbitmq, desc: areas meet through API objects}
  exclusions:
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt, gci]
  settings:
    gci:
      sections: [standard, default, localmodule]
