version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - containedctx
    - depguard
    - errorlint
    - gocognit
    - gocritic
    - gosec
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - rowserrcheck
    - sqlclosecheck
    - unconvert
    - unparam
    - usetesting
  settings:
    gocognit:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true
    gosec:
      excludes:
        - G104 # errcheck reports unchecked errors
        - G115 # the conversions are of counts and times, far inside their types
        - G204 # the tests and the benchmark start programs by design
        - G702 # likewise
        - G304 # the files that are opened are the ones that the operator names
    # Imports point one way, toward internal/webhook.
    depguard:
      rules:
        standalone:
          files: ["**/receiver/*.go", "**/wire/*.go", "!$test"]
          allow: [$gostd]
        client:
          files: ["**/client/*.go"]
          allow: [$gostd, github.com/recapito-dev/recapito/wire]
        rules:
          list-mode: lax
          files: ["**/internal/webhook/**", "**/internal/protocol/*.go", "**/internal/admission/*.go", "**/internal/seal/*.go", "**/internal/egress/*.go"]
          allow: [github.com/recapito-dev/recapito/wire, github.com/recapito-dev/recapito/internal/webhook]
          deny: [{pkg: github.com/recapito-dev/recapito, desc: they may know only wire and internal/webhook}]
        store:
          list-mode: lax
          files: ["**/internal/store/**", "**/internal/schedule/*.go", "!$test"]
          allow:
            - github.com/recapito-dev/recapito/wire
            - github.com/recapito-dev/recapito/internal/webhook
            - github.com/recapito-dev/recapito/internal/protocol
            - github.com/recapito-dev/recapito/internal/seal
            - github.com/recapito-dev/recapito/internal/store/db
            - github.com/recapito-dev/recapito/internal/loop
          deny: [{pkg: github.com/recapito-dev/recapito, desc: they know only the nouns and the protocol's messages}]
        protocol:
          files: ["**/internal/coordinator/*.go", "**/queue/*.go", "!$test"]
          deny:
            - {pkg: github.com/recapito-dev/recapito/internal/store, desc: declare an interface for what is needed}
            - {pkg: github.com/recapito-dev/recapito/queue, desc: declare an interface for what is needed}
        logic:
          files: ["**/internal/service/*.go", "**/internal/maintenance/*.go", "**/internal/console/*.go"]
          deny:
            - {pkg: github.com/recapito-dev/recapito/queue, desc: notify through a function}
            - {pkg: github.com/recapito-dev/recapito/handlers, desc: attempts are made only from tasks}
        drivers:
          files: ["!**/queue/*.go", "!**/internal/store/db/*.go", "!**/internal/relay/*.go", "!**/internal/stack/*.go", "!**/bench/*.go", "!$test"]
          deny:
            - {pkg: github.com/hibiken/asynq$, desc: only queue knows asynq}
            - {pkg: github.com/redis, desc: only queue knows Redis}
            - {pkg: github.com/jackc, desc: only the store and the relay know SQL}
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: _test\.go
        linters: [gosec] # tests hold made-up keys and seeded random numbers

formatters:
  enable: [goimports]
  settings:
    goimports:
      local-prefixes: [github.com/recapito-dev/recapito]
