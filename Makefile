# Only lint and the benchmarks need more than Go and a C compiler. Their Python packages go in TOOLS.
CACHE ?= $(or $(COSMOS_CACHE_DIR),$(HOME)/.cache/cosmos)
TOOLS ?= $(CACHE)/tools
FULL_SIZE ?= $(CACHE)/full-size

VERSION := $(shell git describe --tags --always --dirty 2>/dev/null)
RELEASE := cosmos-$(or $(VERSION),devel)-$(shell go env GOOS)-$(shell go env GOARCH)
PROGRAM := bin/cosmos
GO_BUILD = -trimpath -ldflags '$(STRIP) -X cosmos/internal/cli.version=$(VERSION)'
PYTHON := $(TOOLS)/venv/bin/python
# With -trimpath, checkouts share what is cached, though it names the files of the first: the linter's findings, and the Go that
# cgo writes. The linter opens those files, so each checkout has its own findings, and a flag with no effect runs cgo again.
GOLANGCI_LINT := GOLANGCI_LINT_CACHE='$(TOOLS)/lint-cache$(CURDIR)' CGO_CPPFLAGS=-DCHECKOUT=$(firstword $(shell pwd -P | cksum)) \
	golangci-lint run --allow-parallel-runners

.PHONY: build test test-race test-hub test-cross lint python bench bench-batch bench-serve test-clients bench-costs bench-kernels bench-media bench-shortcuts bench-sparse test-smollm full-size test-full-size test-slurm dist clean

# On Linux, cosmos has the CUDA device.
ifneq ($(filter linux/amd64/1 linux/arm64/1,$(shell go env GOOS)/$(shell go env GOARCH)/$(shell go env CGO_ENABLED)),)
build: gpu
else
build:
	go build $(GO_BUILD) -o $(PROGRAM) ./cmd/cosmos
endif

# ALL=1 adds the slowest tests, as CI does.
test:
	go test $(if $(ALL),-timeout 30m,-short) ./...

# The tests in which goroutines meet. `go test -race ./...` takes several times as long.
test-race:
	go test -race -short $(addprefix ./internal/,batch sys/cache sys/lock sys/prefetch model/hub dataset/review server ml/backend/safety)
	go test -race -short -run 'Threads|IntoOneFolder|Merge|GuardPasses|FailedJob|Device|Panic|DrawnAhead|TestScripts/^(batch|gen_signal)$$' \
		$(addprefix ./internal/,ml/backend/cpu cli job pipeline video/output model/weights)

# The language model, the tokenizer and the chat template on the trained SmolLM2-135M-Instruct: a download of 270 MB.
test-smollm: python
	$(PYTHON) tools/smollm.py $(CACHE)/smollm
	COSMOS_SMOLLM=$(CACHE)/smollm go test -run SmolLM ./internal/model/llm ./internal/model/tokenizer

# cosmos serve with OpenAI's Python client. NVIDIA_README, the README.md of NVIDIA/cosmos, adds its curl examples.
test-clients: build python
	$(PYTHON) tools/check_clients.py bin/cosmos $(if $(NVIDIA_README),--readme $(NVIDIA_README))

# huggingface_hub and cosmos find each other's downloads.
test-hub: build python
	$(PYTHON) tools/check_hub.py $(PROGRAM)

test-cross:
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build -o /dev/null ./cmd/cosmos

# Needs root, and Debian's slurmctld, slurmd and iproute2.
test-slurm: build
	scripts/test_slurm.sh bin/cosmos --model demo --steps 200 --threads 1

# Needs golangci-lint 2 on the PATH.
lint: python
	$(GOLANGCI_LINT)
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy

# All the figures of docs/performance.md.
bench: build full-size
	$(PYTHON) tools/bench.py bin/cosmos $(FULL_SIZE)
	$(MAKE) bench-costs bench-media bench-batch bench-datasets bench-lerobot bench-review bench-serve bench-kernels bench-sparse bench-shortcuts \
		bench-anima bench-cosmos3 bench-int8 bench-int8-image bench-int8-anima bench-decoding bench-quantized bench-ggml bench-reasoner $(if $(RELEASED),bench-host)

# Cosmos3-Edge at its real shapes, with random weights: 8 GB more on the disk.
bench-cosmos3: build python
	$(PYTHON) tools/bench_cosmos3.py bin/cosmos $(FULL_SIZE)/cosmos3

# ANIMA is the picture's side and its steps.
bench-anima: build full-size sdcpp
	PYTHONPATH=$(TOOLS)/sdcpp-native $(PYTHON) tools/bench_anima.py bin/cosmos $(FULL_SIZE)/anima $(or $(ANIMA),512 4)

bench-costs: build full-size
	$(PYTHON) tools/bench_costs.py bin/cosmos $(FULL_SIZE)

bench-media: build python
	$(PYTHON) tools/bench_frames.py bin/cosmos
	go test ./internal/video -run '^$$' -bench Tail -benchtime 3x

# The share of 200 jobs' time that is outside the networks, the cost of checking 100,000, and a rerun of 10,000.
bench-batch:
	go test ./internal/cli -run '^$$' -bench '^BenchmarkBatch' -benchtime 1x -timeout 1h

# The share of 200 queued jobs' time that is outside the networks.
bench-serve:
	go test ./internal/cli -run '^$$' -bench '^BenchmarkServe' -benchtime 1x -timeout 1h

bench-kernels:
	go test ./internal/ml/backend/cpu -run '^$$' -bench .

# One 2B block of each kind, sparse against dense. The default clip takes about 6 GB; FRAMES counts its latent frames.
bench-sparse:
	go test ./internal/model/dit -run '^$$' -bench SparseBlocks -benchtime 1x -timeout 6h -frames $(or $(FRAMES),24)

bench-shortcuts:
	go test ./internal/demo -run '^$$' -bench . -benchtime 1x -images 48 -clips 8

# Checkpoints at their real shapes, with random weights: 18 GB.
full-size: python
	$(PYTHON) tools/fullsize.py $(FULL_SIZE)

test-full-size: python
	$(PYTHON) tools/fullsize.py $(FULL_SIZE) passes
	$(PYTHON) tools/fullsize_cosmos3.py $(FULL_SIZE)/cosmos3-short 2
	COSMOS_FULL_SIZE=$(FULL_SIZE) COSMOS_FULL_SIZE_COSMOS3=$(FULL_SIZE)/cosmos3-short go test -p 1 -timeout 1h -v -run Against ./internal/t5 ./internal/model/family/predict25 ./internal/model/family/anima ./internal/model/dit ./internal/model/family/cosmos3/mot ./internal/vae

include $(sort $(wildcard scripts/*.mk))

dist: build
	mkdir -p dist/$(RELEASE)/tools
	cp -R bin/cosmos README.md LICENSE configs docs examples dist/$(RELEASE)
	rm dist/$(RELEASE)/configs/*.go
	cp scripts/libraries.mk dist/$(RELEASE)/Makefile
	cp tools/nvidia_guardrail.py dist/$(RELEASE)/tools
	tar -C dist -czf dist/$(RELEASE).tar.gz $(RELEASE)
	rm -r dist/$(RELEASE)

clean:
	rm -rf bin dist

# The copy of the requirements says what is installed.
python:
	@cmp -s tools/requirements.txt $(TOOLS)/venv/requirements.txt || { \
		python3 -m venv $(TOOLS)/venv && $(PYTHON) -m pip install -q uv && \
		$(PYTHON) -m uv pip install -q -r tools/requirements.txt && cp tools/requirements.txt $(TOOLS)/venv; }
