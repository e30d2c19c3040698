GO ?= go
# Prints a tool's path, after installing it if need be.
TOOL = $(GO) run ./e2e/internal/cmd/tool
TEST_TOOLS = kube-apiserver kube-scheduler kube-controller-manager etcd kubectl helm helm3 kustomize promtool

.DEFAULT_GOAL := help

.PHONY: help
help: ## List the targets.
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-10s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

.PHONY: demo
demo: ## Watch the real scheduler follow Berth's rules in a local cluster. KEEP=1 leaves it running.
	@echo "Compiling the demo. The first time takes a few minutes."
	@$(GO) run ./e2e/demo $(if $(KEEP),--keep)

.PHONY: build
build: ## Build bin/berth.
	$(GO) build -o bin/berth ./cmd/berth

.PHONY: test
test: ## Run the unit, property and end-to-end tests with the race detector.
	@$(TOOL) $(TEST_TOOLS) >/dev/null
	$(GO) test -race -timeout 20m ./...

.PHONY: lint
lint: ## Run golangci-lint on all code, tests included.
	linter=$$($(TOOL) golangci-lint) && "$$linter" run ./...
