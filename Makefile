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
	@$(GO) build -o bin/demo ./e2e/demo
	@bin/demo $(if $(KEEP),--keep)

.PHONY: build
build: ## Build bin/berth.
	$(GO) build -o bin/berth ./cmd/berth

.PHONY: test
test: ## Run the unit, property and end-to-end tests with the race detector.
	@$(TOOL) $(TEST_TOOLS) >/dev/null
	@# The longest packages go first, so that the others run beside them. They wait a lot, so three fit on two cores.
	$(GO) test -race -p 3 -timeout 20m ./e2e/install ./e2e/serve ./...

.PHONY: oracle
oracle: ## Check plan and the engine against the real scheduler on 3,000 generated cases. ARGS='-first=N -cases=1' runs one.
	$(GO) test ./e2e/oracle -count=1 -v -timeout 0 -for=0 -cases=3000 $(ARGS)

.PHONY: lint
lint: ## Run golangci-lint on all code, tests included.
	linter=$$($(TOOL) golangci-lint) && "$$linter" run ./...

# The latest tag, else the commit as a SemVer pre-release.
VERSION ?= $(shell git describe --tags --match 'v*' --dirty 2>/dev/null || echo v0.0.0-g$$(git describe --always --dirty))

.PHONY: image
image: PLATFORMS ?= linux/amd64 linux/arm64
image: DESTINATION ?= oci-archive:bin/berth-image.tar
image: ## Build and run the image with buildah. DESTINATION=docker://NAME:TAG pushes it.
	@mkdir -p bin
	VERSION='$(VERSION)' PLATFORMS='$(PLATFORMS)' DESTINATION='$(DESTINATION)' deploy/image.sh

.PHONY: dist
dist: PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
dist: ## Write archives, the chart package and their checksums to dist/.
	HELM=$$($(TOOL) helm) VERSION='$(VERSION)' PLATFORMS='$(PLATFORMS)' deploy/dist.sh

.PHONY: kustomize
kustomize: ## Regenerate the kustomize base from the chart.
	helm=$$($(TOOL) helm) && manifests=$$("$$helm" template berth deploy/helm/berth --namespace berth-system) && \
	printf '%s\n' '# Generated from the Helm chart by `make kustomize`. DO NOT EDIT.' "$$manifests" >deploy/kustomize/berth.yaml

.PHONY: bench
bench: ## Measure CPU, latency and memory against two baselines (Linux). ARGS=-h lists options.
	@$(GO) run ./e2e/bench $(ARGS)
