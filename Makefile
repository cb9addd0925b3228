# Everyday tasks. `make help` lists them.

CARGO ?= cargo
# make has a value of its own for this.
LINT =
# With the benchmarks in the build, prost would lose the recursion limit that it has in a release.
PRODUCT = --workspace --exclude pulumi-stress-benches
# Many tests wait for a time limit to pass, and leave their core idle meanwhile.
TEST_THREADS ?= $(shell echo $$((4 * $$(getconf _NPROCESSORS_ONLN))))
TOOLS_BIN = $(shell tools/build.sh --folder)
WITH_TOOLS = PATH="$(TOOLS_BIN):$$PATH"

# A folder of manifests that serves the scenarios' URLs, by SHA-256, without a network.
PULUMI_STRESS_MIRROR ?= $(wildcard ../shared/corpus/manifests)
ifneq ($(PULUMI_STRESS_MIRROR),)
override PULUMI_STRESS_MIRROR := $(if $(filter /%,$(PULUMI_STRESS_MIRROR)),,$(CURDIR)/)$(PULUMI_STRESS_MIRROR)
export PULUMI_STRESS_MIRROR
endif

.PHONY: help demo test test-aarch64 test-emulated check-macos test-real test-install fidelity fuzz reproduce
.PHONY: nightly nightly-report dist baselines sensitivity soak tools lint bench bench-scale bench-peers
.PHONY: test-aws test-go-versions bench-goroutines

help: ## List these tasks
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: ## Pass a CRD set, then catch a spin and a keep-alive (needs only Rust)
	$(CARGO) run --locked --quiet --bin pulumi-stress -- demo

test: ## Run the tests that need only Rust; TEST=TEXT picks some by name
	RUST_TEST_THREADS=$(TEST_THREADS) $(CARGO) test --locked $(PRODUCT) --no-fail-fast -- $(TEST)

test-aarch64: ## Run those tests for aarch64 Linux: natively on Arm, and elsewhere under qemu-user
	tools/cross.sh test -- $(TEST)

test-emulated: ## Take the real Kubernetes provider's arm64 build through cert-manager (needs Go and qemu-user)
	GOARCH=arm64 tools/build.sh pulumi-resource-kubernetes
	$(CARGO) test --locked $(PRODUCT) --test real -- --ignored arm64_build

test-aws: ## Test five types and the known faults of the bridged AWS provider, against moto (needs Go, Python and micromamba)
	tools/build.sh pulumi-resource-terraform-provider terraform-provider-aws moto_server
	tools/moto.sh $(CARGO) test --locked $(PRODUCT) --test real -- --ignored on_moto

test-go-versions: ## Compare the goroutines that we read with Go's own dump, for each version (needs Go and qemu-user)
	tools/go-versions.sh

check-macos: ## Check that everything compiles for Apple silicon
	tools/cross.sh check-macos

test-real: tools ## Run the tests against real providers, SDKs and the Pulumi CLI; TEST=TEXT picks some
	$(WITH_TOOLS) $(CARGO) test --locked $(PRODUCT) --test real -- $(TEST)

test-install: ## Install the wheel, the npm package, the plugin, the archive and the crates, and try each; WAYS=NAMES
	tools/test-install.sh $(WAYS)

fidelity: ## Compare the engine with the Pulumi CLI on generated programs; TIME=SECONDS, SEEDS=FIRST..LAST
	tools/build.sh pulumi fidelity-python
	tools/fidelity.sh $(or $(SEEDS),1..) --seconds $(or $(TIME),600) --shrink target/fidelity

fuzz: ## Fuzz each hand-written parser (needs cargo-fuzz); TIME=SECONDS, TARGETS=NAMES
	tools/fuzz.sh $(or $(TIME),60) $(TARGETS)

reproduce: ## Reproduce each public report, and pass its fixed twin (needs Go, Node, Python 3.9 to 3.11, micromamba)
	tools/build.sh node20.17 node20.20
	$(WITH_TOOLS) $(CARGO) run --locked --quiet --bin pulumi-stress -- run scenarios/reported

nightly: ## Run the nightly matrix against the baselines, and write its reports (needs Go and qemu-user)
	tools/nightly.sh run $(if $(SHARD),--shard $(SHARD))

nightly-report: ## Merge the nights in the folder FROM into one set of reports
	tools/nightly.sh merge

dist: ## Pack a release build into target/dist: a wheel, an npm package, a Pulumi plugin and an archive
	tools/dist.sh

baselines: ## Measure the baselines in results/ anew (needs the same)
	tools/nightly.sh renew

sensitivity: tools ## Count the false alarms and the catches of `compare` on this machine
	tools/sensitivity.sh

soak: tools ## Make 1,000 healthy runs beside a compiler, and fail on any finding; RUNS=N
	tools/soak.sh $(RUNS)

tools: ## Build the real components into the cache (needs Go, Node and micromamba); TOOLS=NAMES picks some
	tools/build.sh $(TOOLS)

lint: ## Check the format of every source file, and lint it; LINT=rust picks a language
	tools/lint.sh $(LINT)

bench: ## Measure property bags, manifests, the engine and a round trip; BENCH=TEXT picks some by name
	$(CARGO) bench --locked -- $(BENCH)

bench-scale: ## Measure how our cost grows with the work; BEFORE=OLDER_BINARY, ROUNDS=N, PARTS=NAMES
	$(CARGO) build --locked --release --workspace --bins
	PULUMI_STRESS_BEFORE="$(BEFORE)" $(CARGO) run --locked --quiet --release --package pulumi-stress-benches --bin scale -- $(or $(ROUNDS),3) $(PARTS)

bench-goroutines: ## Measure reading 10,000 goroutines from a process's memory (needs Go)
	$(CARGO) run --locked --quiet --release --package pulumi-stress-benches --bin goroutines

bench-peers: tools ## Compare our cost with ghz, bare tonic and the Pulumi CLI; ROUNDS=N, PARTS=NAMES
	$(CARGO) build --locked --release --workspace --bins
	$(WITH_TOOLS) $(CARGO) run --locked --quiet --release --package pulumi-stress-benches --bin peers -- $(or $(ROUNDS),3) $(PARTS)
