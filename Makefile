TOOLS := $(CURDIR)/.tools
MODULES := $(patsubst %/go.mod,%,$(wildcard ./go.mod */go.mod */*/go.mod))

GOLANGCI_VERSION := v2.15.0
GOLANGCI := $(TOOLS)/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint

# The tests mostly wait, so more of them run at once than there are cores. Go's test cache cannot
# see the server that they ran on.
GOTEST := go test -race -parallel 16 -count 1
WITH_SERVER := $(CURDIR)/scripts/with-server

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST ?= dist

.PHONY: help test test-servers test-on-kvrocks neighbours chaos soak bench lint dist install-check recipes model

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-14s %s\n", $$1, $$2 }' Makefile

# These packages start many servers at once and run on real timers, so each gets the cores to itself.
HEAVY := . ./cmd/holdfast ./test/...
test: ## Test the library, the command and the examples
	$(WITH_SERVER) $(GOTEST) $$(go list ./... | grep -vxF "$$(go list $(HEAVY))")
	$(WITH_SERVER) $(GOTEST) -p 1 $(HEAVY)
	cd examples/integrations && $(GOTEST) ./...

test-servers: test-on-redis-6.2 test-on-redis-8 test-on-valkey-9 test-on-kvrocks ## Run the single-server tests on other servers (needs micromamba)

# test-on-NAME-VERSION tests on conda-forge's NAME-server.
test-on-%: export HOLDFAST_TEST_SERVER = $(TOOLS)/$*/bin/$(word 1,$(subst -, ,$*))-server
test-on-%:
	test -x "$$HOLDFAST_TEST_SERVER" || micromamba create -q -y -p "$(TOOLS)/$*" -c conda-forge $(subst -,-server=,$*)
	$(WITH_SERVER) $(GOTEST) . ./internal/...
	$(GOTEST) ./test/kinds -run 'TestBehaviour/^server'

test-on-kvrocks: export HOLDFAST_TEST_KVROCKS = $(TOOLS)/kvrocks/bin/kvrocks
test-on-kvrocks:
	test -x "$$HOLDFAST_TEST_KVROCKS" || micromamba create -q -y -p "$(TOOLS)/kvrocks" -c conda-forge kvrocks
	$(GOTEST) ./test/kinds -run 'TestBehaviour/^kvrocks'
	$(GOTEST) ./test/managed -run Kvrocks

neighbours: test/neighbours/node_modules ## Race redis-py, node-redlock and redsync (needs python3-redis and npm)
	cd test/neighbours && $(WITH_SERVER) $(GOTEST) ./...

test/neighbours/node_modules: test/neighbours/package.json
	cd test/neighbours && npm install --no-package-lock --ignore-scripts --no-audit --no-fund
	touch $@

MODEL ?= -model.schedules 1000000
model: ## Run the model of the safety rule through a million schedules; MODEL holds its flags
	go test ./internal/safety/model -v -count 1 -run TestRandomSchedules -timeout 0 $(MODEL)

CHAOS ?= -chaos.faults 2000 -chaos.think 40ms -chaos.seed $(shell date +%s)
chaos: ## Run the fault harness for long; CHAOS holds its flags
	$(WITH_SERVER) go test ./test/chaos -v -count 1 -run TestChaos -timeout 0 $(CHAOS)

soak: ## Check for ten minutes that memory, goroutines, connections and keys stay flat
	$(WITH_SERVER) go test ./test/soak -v -count 1 -timeout 0 -soak.duration 10m

bench: ## Measure holdfast beside its peers, and redraw the charts
	cd bench && $(WITH_SERVER) go run . -out ../docs/img

# Checking needs only types, and go-redis is slow to compile. So lint reuses what the tests compiled
# with -race, and compiles for other systems without optimising.
lint: export GOFLAGS := $(shell go env GOFLAGS) -race
lint: CROSS_VET := go vet -race=false -gcflags='all=-N -l -dwarf=false'
lint: $(GOLANGCI) ## Lint every module, and vet for macOS and Windows too
	@status=0; for module in $(MODULES); do \
		echo "linting $$module"; \
		(cd $$module && go vet ./... && $(GOLANGCI) run ./...) || status=1; \
	done; exit $$status
	GOOS=darwin $(CROSS_VET) ./...
	GOOS=windows $(CROSS_VET) ./...

# These are the settings of dist, so the two share a compiled standard library.
$(GOLANGCI):
	GOBIN=$(@D) CGO_ENABLED=0 go install -race=false -trimpath github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

dist: ## Build static archives of the command, with checksums
	scripts/dist "$(DIST)" "$(VERSION)" $(PLATFORMS)

recipes: export PATH := $(PATH):$(TOOLS)/actionlint/bin
recipes: ## Check the recipes with the tools that read them (needs systemd, prometheus and micromamba)
	test -x "$(TOOLS)/actionlint/bin/actionlint" || micromamba create -q -y -p "$(TOOLS)/actionlint" -c conda-forge actionlint shellcheck
	examples/recipes/check

install-check: ## Install the last commit in each of the ways that a user would
	$(WITH_SERVER) test/install/check
