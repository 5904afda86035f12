GOLANGCI_LINT = go tool -modfile=hack/tools/go.mod golangci-lint
# RUN narrows the tests or benchmarks, as in: make test RUN=TestPlacement
RUN ?= .
# SKIP leaves tests out of make e2e.
SKIP ?=

.PHONY: build image dist test e2e cluster lint generate verify bench

build: ## Build bin/berth
	go build -o bin/berth ./cmd/berth

image: ## Build bin/berth-image.tar, or with PUSH=REGISTRY/berth:TAG push it; ARCH=arm64 for other nodes
	go run ./hack/image -push '$(PUSH)' $(if $(ARCH),-arch $(ARCH))

dist: ## Build a release in dist; takes VERSION=v1.2.3, PLATFORMS=linux/amd64,darwin/arm64 and REPOSITORY=REGISTRY/berth
	go run ./hack/dist -version '$(VERSION)' -platforms '$(PLATFORMS)' -repository '$(REPOSITORY)'

test: ## Unit, property and integration tests; needs only Go
	go test -p 1 -shuffle=on -timeout 25m -run '$(value RUN)' ./...

e2e: ## Tests that use outside programs, which it installs; needs root, Debian and micromamba
	hack/e2e '$(value RUN)' -test.skip '$(value SKIP)'

cluster: ## A shell on the test cluster, with berth installed; needs the same
	hack/cluster/run bash --rcfile hack/cluster/shell.sh

lint: ## golangci-lint and go vet, on tests too
	go vet -tags e2e ./...
	$(GOLANGCI_LINT) run

generate: ## Rewrite deep copies, CRDs, roles and docs/api from the types
	go tool controller-gen object paths=./api/...
	go run ./hack/apigen
	for markers in internal/*/rbac.go; do \
		area=$$(basename $$(dirname $$markers)); \
		go tool controller-gen rbac:roleName=$$area,fileName=$$area.yaml paths=./internal/$$area output:dir=deploy/chart/rbac || exit; \
	done

verify: ## Fail if make generate or go mod tidy would change a file
	hack/verify

bench: ## The figures in docs/benchmarks.md; run it on an idle machine
	go test -p 1 -timeout 60m -run '^$$' -bench '$(value RUN)' -benchtime 1x ./test/bench $(BENCHFLAGS)
	@# These need pods.
	if go test -tags e2e -list '$(value RUN)' ./test/e2e | grep -q ^Benchmark; then hack/e2e '^$$' -test.bench '$(value RUN)' -test.benchtime 1x; fi
