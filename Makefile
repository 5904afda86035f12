GOLANGCI_LINT = go tool -modfile=hack/tools/go.mod golangci-lint
# RUN narrows the tests or benchmarks, as in: make test RUN=TestPlacement
RUN ?= .

.PHONY: build test e2e lint generate verify bench

build: ## Build bin/berth
	go build -o bin/berth ./cmd/berth

test: ## Unit, property and integration tests; needs only Go
	go test -p 1 -shuffle=on -timeout 25m -run '$(value RUN)' ./...

e2e: ## Tests that use outside programs, which it installs; needs root and Debian
	hack/e2e-packages
	go test -tags e2e -count=1 -v -timeout 20m -run '$(value RUN)' ./test/e2e

lint: ## golangci-lint and go vet, on tests too
	go vet -tags e2e ./...
	$(GOLANGCI_LINT) run

generate: ## Rewrite deep copies, CRDs and docs/api from the types
	go tool controller-gen object paths=./api/...
	go run ./hack/apigen

verify: ## Fail if make generate or go mod tidy would change a file
	hack/verify

bench: ## The figures in docs/benchmarks.md; run it on an idle machine
	go test -p 1 -timeout 60m -run '^$$' -bench '$(value RUN)' -benchtime 1x ./test/bench $(BENCHFLAGS)
