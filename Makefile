# RACE=1 adds the race detector, to the tests and to the binary that they start.
TEST = go test $(if $(RACE),-race) -count=1 -parallel 6 -timeout 20m
# The property tests draw the same cases on every run. Give another SEED to explore.
SEED ?= 1
export RAPID_SEED = $(SEED)
ROUNDS ?= 2
FUZZTIME ?= 30s
PLATFORMS ?= $(shell go env GOOS)/$(shell go env GOARCH)
VERSION ?= $(shell git describe --tags --always --dirty)
BUILD = CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.release=$(VERSION)'

.PHONY: help build run test test-real test-race chaos fuzz lint generate bench dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-10s %s\n", $$1, $$2 }' Makefile

build: ## Build bin/recapito
	$(BUILD) -o bin/recapito ./cmd/recapito

run: ## Run a server for development
	go run ./cmd/recapito serve --dev

test: ## Test on the embedded stores
	$(TEST) ./...

%/node_modules: %/package.json
	npm install --prefix $* --no-package-lock --ignore-scripts --no-audit --no-fund --silent
	touch $@

test-real: e2e/svix/node_modules sdk/typescript/node_modules ## Test on PostgreSQL and Redis, with several processes, a browser, the SDKs and a short round of chaos
	$(TEST) -tags real ./internal/store ./e2e

# The whole suite under the race detector takes a quarter of an hour on two slow cores, and SQLite's translated C times out.
RACY_TESTS = Chaos/(worker_killed|leader_frozen|rolling|Redis_flushed|random_bytes)|Poll|MayMix|Idempot|Throttl|Token|Concurrency|RelaysThat|Recall|Catalogue
test-race: ## Run the tests with the most concurrency under the race detector
	$(TEST) -race ./handlers ./queue ./receiver ./internal/admission ./internal/batch ./internal/egress
	$(TEST) -race -tags real ./e2e -run '$(RACY_TESTS)'

chaos: ## Try every fault under load, held to its time limits (ROUNDS, SEED)
	go test -tags real -count=1 -timeout 2h -v ./e2e -run TestChaos \
		-chaos.timed -chaos.outage 60s -chaos.rate 400 -chaos.rounds $(ROUNDS) -chaos.seed $(SEED)

fuzz: ## Fuzz each parser for FUZZTIME
	@set -e; for file in $$(grep -rl '^func Fuzz' --include '*_test.go' .); do \
		for target in $$(grep -o '^func Fuzz[A-Za-z]*' $$file | cut -c6-); do \
			go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) $$(dirname $$file); \
		done; \
	done

generate: ## Write the SDKs' types and methods from the OpenAPI file
	go run ./sdk/generate

lint: sdk/typescript/node_modules ## Lint and type-check every language, the OpenAPI file and the Helm chart
	golangci-lint run ./...
	golangci-lint run --build-tags real ./internal/store ./e2e
	shellcheck .ci/run deploy/*.sh
	go run ./sdk/generate -check
	go run ./sdk/generate -openapi > sdk/openapi.json
	cd sdk && REDOCLY_TELEMETRY=off REDOCLY_SUPPRESS_UPDATE_NOTICE=true typescript/node_modules/.bin/redocly lint openapi.json
	npm run --prefix sdk/typescript --silent lint
	cd sdk/python && ruff check && ruff format --check && mypy
	helm lint --strict --quiet --set image.repository=recapito deploy/helm

bench: ## Measure everything in docs/performance.md, or only the suites in BENCH
	go run ./bench $(BENCH)

dist: ## Make a release archive in dist/ for each of PLATFORMS, such as "linux/arm64 darwin/arm64"
	@set -e; for platform in $(PLATFORMS); do \
		name=recapito-$(VERSION)-$$(echo $$platform | tr / -); \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} $(BUILD) -o dist/$$name/recapito ./cmd/recapito; \
		cp -R README.md CHANGELOG.md docs dist/$$name; \
		tar -czf dist/$$name.tar.gz -C dist $$name; \
		rm -r dist/$$name; \
		echo dist/$$name.tar.gz; \
	done
