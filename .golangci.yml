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
    - lll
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
    lll:
      line-length: 140
      tab-width: 1
    # One rule for each border in docs/architecture.md. Each names what a folder may import of internal.
    depguard:
      rules:
        runtime:
          list-mode: lax
          files: ["**/internal/runtime/**"]
          allow:
            - berth.dev/berth/internal/runtime/
            - berth.dev/berth/internal/version
          deny:
            - {pkg: berth.dev/berth/internal/, desc: "the runtime is below all else"}
        instance:
          list-mode: lax
          files: ["**/internal/instance/**", "**/cmd/berth-instance/*"]
          allow:
            - berth.dev/berth/internal/instance/
            - berth.dev/berth/internal/runtime/fsutil
          deny:
            - {pkg: berth.dev/berth/internal/, desc: "what runs in pods stands alone"}
            - {pkg: k8s.io/, desc: what runs in pods links no Kubernetes}
            - {pkg: sigs.k8s.io/, desc: what runs in pods links no Kubernetes}
        controlplane:
          list-mode: lax
          files: ["**/internal/controlplane/**"]
          allow:
            - berth.dev/berth/internal/controlplane/
            - berth.dev/berth/internal/runtime/
            - berth.dev/berth/internal/version
          deny:
            - {pkg: berth.dev/berth/internal/, desc: "the control plane knows no controller"}
        manifest:
          list-mode: lax
          files: ["**/internal/manifest/**"]
          allow:
            - berth.dev/berth/internal/manifest
            - berth.dev/berth/internal/runtime/
            - berth.dev/berth/internal/version
          deny:
            - {pkg: berth.dev/berth/internal/, desc: "manifests are read and applied for any kind"}
        install:
          list-mode: lax
          files: ["**/internal/install/**"]
          allow:
            - berth.dev/berth/internal/install
            - berth.dev/berth/internal/manifest
            - berth.dev/berth/internal/runtime/
            - berth.dev/berth/internal/version
          deny:
            - {pkg: berth.dev/berth/internal/, desc: "installing knows no controller"}
        metal:
          list-mode: lax
          files: ["**/internal/controller/metal/**"]
          allow:
            - berth.dev/berth/internal/controller/metal
            - berth.dev/berth/internal/runtime/
            - berth.dev/berth/internal/version
          deny:
            - {pkg: berth.dev/berth/internal/, desc: "areas meet only through API objects"}
        placement:
          list-mode: lax
          files: ["**/internal/controller/placement/**"]
          allow:
            - berth.dev/berth/internal/controller/placement
            - berth.dev/berth/internal/runtime/
            - berth.dev/berth/internal/version
          deny:
            - {pkg: berth.dev/berth/internal/, desc: "areas meet only through API objects"}
        fleet:
          list-mode: lax
          files: ["**/internal/controller/fleet/**"]
          allow:
            - berth.dev/berth/internal/controller/fleet
            - berth.dev/berth/internal/runtime/
            - berth.dev/berth/internal/version
            - berth.dev/berth/internal/manifest
          deny:
            - {pkg: berth.dev/berth/internal/, desc: "areas meet only through API objects"}
        gslb:
          list-mode: lax
          files: ["**/internal/controller/gslb/**"]
          allow:
            - berth.dev/berth/internal/controller/gslb
            - berth.dev/berth/internal/runtime/
            - berth.dev/berth/internal/version
          deny:
            - {pkg: berth.dev/berth/internal/, desc: "areas meet only through API objects"}
        mysql:
          list-mode: lax
          files: ["**/internal/controller/mysql/**"]
          allow:
            - berth.dev/berth/internal/controller/mysql
            - berth.dev/berth/internal/runtime/
            - berth.dev/berth/internal/version
            - berth.dev/berth/internal/instance/mysql/
          deny:
            - {pkg: berth.dev/berth/internal/, desc: "areas meet only through API objects"}
        rabbitmq:
          list-mode: lax
          files: ["**/internal/controller/rabbitmq/**"]
          allow:
            - berth.dev/berth/internal/controller/rabbitmq
            - berth.dev/berth/internal/runtime/
            - berth.dev/berth/internal/version
          deny:
            - {pkg: berth.dev/berth/internal/, desc: "areas meet only through API objects"}
        binding:
          list-mode: lax
          files: ["**/internal/controller/binding/**"]
          allow:
            - berth.dev/berth/internal/controller/binding
            - berth.dev/berth/internal/runtime/
            - berth.dev/berth/internal/version
          deny:
            - {pkg: berth.dev/berth/internal/, desc: "areas meet only through API objects"}
        view:
          list-mode: lax
          files: ["**/internal/view/**"]
          allow:
            - berth.dev/berth/internal/view/
            - berth.dev/berth/internal/controller
            - berth.dev/berth/internal/runtime/
            - berth.dev/berth/internal/version
          deny:
            - {pkg: berth.dev/berth/internal/, desc: "the read side knows only the areas"}
        cli:
          files: ["**/internal/**", "!**/internal/cli/**"]
          deny:
            - {pkg: berth.dev/berth/internal/cli, desc: the commands are above all else}
        api-server:
          files: ["!**/cmd/berth/*", "!**/internal/controlplane/*"]
          deny:
            - {pkg: berth.dev/berth/internal/controlplane$, desc: "it takes many seconds to link, so start the built berth instead"}
            - {pkg: k8s.io/kubernetes/, desc: it belongs in internal/controlplane}
  exclusions:
    presets: [std-error-handling]
    rules:
      # The strings that a test joins are too short for it to matter how.
      - {linters: [modernize], path: _test\.go, text: stringsbuilder}
      # A marker for controller-gen cannot be wrapped.
      - {linters: [lll], source: '^\s*// \+'}
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt, gci]
  settings:
    gci:
      sections: [standard, default, localmodule]
