export CGO_ENABLED := 0

GOLANGCI_LINT_VERSION := v2.12.2
USER_CACHE := $(if $(filter Darwin,$(shell uname -s)),$(HOME)/Library/Caches,$(or $(XDG_CACHE_HOME),$(HOME)/.cache))
GOLANGCI_LINT := $(USER_CACHE)/skeg-dev/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint

.PHONY: build test test-unit cover test-race fuzz lint generate freeze bench sandbox demo tools bin/golangci-lint

build:
	go build -o bin/skeg ./cmd/skeg

# The tools are built first, so that their one-time build shows its progress and counts against no test's timeout.
# -count=1 because the test cache cannot see the skeg binary that test/e2e builds and runs.
test: tools
	go test -count=1 -timeout 60m ./...

# Needs no control plane, and the test cache answers for what has not changed.
test-unit:
	go test -short $$(go list ./... | grep -v /test/e2e)

# Counts what the unit tests and the binary under test/e2e reach. TESTS narrows that, as in TESTS="./test/e2e -run TestDrift".
TESTS ?= ./...
COVER := $(CURDIR)/bin/cover
cover: tools
	rm -rf "$(COVER)" && mkdir -p "$(COVER)/data"
	packages=$$(go list -deps ./cmd/skeg ./release | grep "^$$(go list -m)/" | paste -sd, -) && \
	go build -cover -covermode=atomic -coverpkg="$$packages" -o "$(COVER)/skeg" ./cmd/skeg && \
	SKEG_BIN="$(COVER)/skeg" SKEG_COVER_DIR="$(COVER)/data" \
		go test -count=1 -timeout 90m -covermode=atomic -coverpkg="$$packages" $(TESTS) -args -test.gocoverdir="$(COVER)/data"
	go tool covdata percent -i="$(COVER)/data"
	go tool covdata textfmt -i="$(COVER)/data" -o "$(COVER)/profile"
	@go tool cover -func="$(COVER)/profile" | tail -1

# The race detector needs cgo, and so a C compiler. test/e2e then builds skeg with it too, and a report from any process fails its test.
test-race: tools
	CGO_ENABLED=1 go test -race -count=1 -timeout 180m ./...

# Runs each fuzz target for FUZZTIME, and goes on after one that fails. go test keeps a failing input under testdata/fuzz.
# By default it spends up to a minute shrinking each new input, which leaves a target with large seeds no time to fuzz.
FUZZTIME ?= 1m
fuzz:
	@targets=$$(grep -rEo --include='*_test.go' '^func Fuzz[[:alnum:]_]*' . | sed 's/func //'); \
	test -n "$$targets" || { echo "There is no fuzz target." >&2; exit 1; }; \
	for target in $$targets; do \
		folder=$$(dirname "$$target"); name=$${target##*:}; echo "== $$name in $$folder"; \
		go -C "$$folder" test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 50x || failed="$$failed $$folder:$$name"; \
	done; \
	test -z "$$failed" || { echo "Failed:$$failed" >&2; exit 1; }

# Each checkout has its own lint cache. A shared one answers with another checkout's paths, and once that
# checkout is gone, with findings whose nolint comments can no longer be read.
lint: bin/golangci-lint
	GOLANGCI_LINT_CACHE="$(CURDIR)/bin/lint-cache" bin/golangci-lint run --allow-serial-runners ./...
	go -C internal/compat/tiller/tillertest/helm2 vet .

generate:
	"$$(go -C tools tool -n controller-gen)" object paths=./api/... crd output:crd:dir=internal/helmrelease/crd
	go run ./deploy/cmd/generate
	go run ./internal/dev/surface/cmd/reference

# Adds what is new in the public surface to test/surface/testdata. It never takes a line out.
freeze:
	go test -count=1 ./test/surface -run TestSurfaceIsFrozen -freeze

# BENCH takes flags, such as BENCH="-flux DIR -scenarios small".
bench: build
	go build -o bin/bench ./bench
	@exec bin/bench $(BENCH)

sandbox:
	go build -o bin/sandbox ./internal/dev/sandbox/cmd/sandbox
	@exec bin/sandbox

demo: build
	go build -o bin/demo ./internal/dev/sandbox/cmd/demo
	@exec bin/demo

tools:
	go run ./internal/dev/sandbox/cmd/tools
	go -C internal/compat/tiller/tillertest/helm2 tool -n helm2 >/dev/null

-include deploy/artefacts.mk

bin/golangci-lint: $(GOLANGCI_LINT)
	@mkdir -p bin
	@ln -sf $< $@

$(GOLANGCI_LINT):
	@echo "Building golangci-lint into $(@D). This happens once."
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
