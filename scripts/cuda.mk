# The CUDA device. Building it takes nothing of NVIDIA's: the declarations that it needs are in nvidia/include.
CUDA := internal/ml/backend/cuda
DECLARATIONS := $(CURDIR)/$(CUDA)/nvidia/include
# A dependency does not see our #cgo lines, so gorgonia.org/cu finds our files through the compiler's search paths.
# Its own lines name the folders of NVIDIA's toolkit and driver, and it does not compile with CUDA 13's headers. Only cgo's flags
# come before those folders. They are set only where they are needed, since a build with other flags shares no compiled package.
INSTALLED_CUDA := $(wildcard /usr/local/cuda* /opt/cuda /usr/lib/x86_64-linux-gnu/libcuda.so)
EMPTY_DRIVER := $(CURDIR)/$(CUDA)/nvidia/lib
WITH_CUDA = CPATH='$(DECLARATIONS)' LIBRARY_PATH='$(EMPTY_DRIVER)' $(WITH_TENSORRT) $(if $(INSTALLED_CUDA),$(OURS_FIRST))
OURS_FIRST = CGO_CFLAGS='-O2 "-I$(DECLARATIONS)"' CGO_LDFLAGS='"-L$(EMPTY_DRIVER)"'
GO_CUDA = -tags cuda$(TENSORRT_TAG) $(GO_BUILD) $(call keyed,gorgonia.org/cu,$(DECLARATIONS)) $(call keyed,./$(CUDA)/nvidia,$(DECLARATIONS)) $(TENSORRT_KEY)
# $(call keyed,PACKAGE,FOLDER): Go's cache does not look into included folders, so a flag with no effect carries their checksum.
keyed = -gcflags=$(1)=-D=$(call checksum,$(2))
checksum = $(firstword $(shell cat $(1)/*.h | cksum))

# The stand-in is compiled against NVIDIA's own headers, from the wheels that PyTorch brings.
# Of those, only Triton's has the folder crt, which the other headers include.
SITE = $(TOOLS)/venv/lib/python3*/site-packages
CUDA_INCLUDE ?= $(shell ls -df $(SITE)/nvidia/cu*/include $(SITE)/triton/backends/nvidia/include)
INCLUDES = $(addprefix -isystem ,$(CUDA_INCLUDE))
STANDIN ?= $(CURDIR)/bin/standin
CUDA_LIBS ?= $(wildcard $(SITE)/nvidia)
ON_STANDIN = COSMOS_CUDA_LIBS=$(STANDIN):$(STANDIN)/cudnn:$(CUDA_LIBS) COSMOS_CACHE_DIR=$(STANDIN)/cache
CUDA_PRECISIONS ?= fp32 bf16
KIT := dist/gpu-kit

.PHONY: gpu cuda-declarations standin test-cuda test-cuda-headers test-cuda-device test-cuda-commands test-cuda-12 test-arm64 lint-cuda gpu-kit

# This is what `make` builds on Linux.
gpu:
	$(WITH_CUDA) go build $(GO_CUDA) -o $(PROGRAM) ./cmd/cosmos

# $(call unpack,NAME,VERSION,SHA256) fetches a crate with cargo, and unpacks it as the target.
define unpack
	cargo info -q --registry crates-io $(1)@$(2) >/dev/null
	crate=$$(ls $(or $(CARGO_HOME),$(HOME)/.cargo)/registry/cache/*/$(1)-$(2)*.crate | head -n 1) && \
		echo "$(3)  $$crate" | sha256sum --check --quiet && mkdir -p $@.part && tar -xzf $$crate -C $@.part --strip-components 1
	mv $@.part $@
endef

# Run this after using a new name of NVIDIA's in Go or in bind.c.
cuda-declarations: $(TOOLS)/cudarc-0.19.10
	go mod download gorgonia.org/cu
	python3 tools/cuda_headers.py $< "$$(go list -m -f '{{.Dir}}' gorgonia.org/cu)" $(CUDA)/nvidia

$(TOOLS)/cudarc-0.19.10:
	$(call unpack,cudarc,0.19.10,7359bf1de037ddada72729c3acec9b040f3468400c6e9e740b01ba0cd2e89562)

# One library under the names of the three that it stands in for.
standin: $(STANDIN)/libcuda.so.1
$(STANDIN)/libcuda.so.1: $(wildcard $(CUDA)/standin/* $(CUDA)/*.cu) | python
	mkdir -p $(STANDIN)/cudnn
	$(CXX) -std=c++17 -O2 -ftree-vectorize -ffp-contract=off -fno-strict-aliasing -fsanitize=alignment -fsanitize-undefined-trap-on-error \
		-Wall -Werror -Wno-psabi -shared -fPIC -Wl,-Bsymbolic,-soname,libcuda.so.1 $(INCLUDES) $(CUDA)/standin/*.cpp -o $@
	for major in 12 13; do ln -sf libcuda.so.1 $(STANDIN)/libcublasLt.so.$$major; done
	ln -sf ../libcuda.so.1 $(STANDIN)/cudnn/libcudnn.so.9

# All that can be checked with no GPU. NVRTC is the real one. So is cuDNN in the device's last run.
# If CONFORMANCE names a folder of cases with their check.py, those run too.
test-cuda:
	$(MAKE) -j2 -O test-cuda-device test-cuda-commands

test-cuda-device: gpu standin
	$(WITH_CUDA) go test $(GO_CUDA) -vet=off ./$(CUDA)/nvidia
	$(WITH_CUDA) go test $(GO_CUDA) -vet=off -c -o $(STANDIN)/cuda.test ./$(CUDA)
	cd $(CUDA) && $(ON_STANDIN) $(STANDIN)/cuda.test -test.skip RealCuDNN $(TESTFLAGS)
	cd $(CUDA) && $(ON_STANDIN) COSMOS_CUDA_LIBS=$(STANDIN):$(CUDA_LIBS) $(STANDIN)/cuda.test -test.v -test.run RealCuDNN

test-cuda-commands: gpu standin
	$(WITH_CUDA) $(ON_STANDIN) go test $(GO_CUDA) -vet=off -count=1 -run CUDA ./internal/cli ./internal/machine
ifdef CONFORMANCE
	for precision in $(CUDA_PRECISIONS); do $(ON_STANDIN) COSMOS_CUDA_DEBUG=unchecked \
		$(PYTHON) $(CONFORMANCE)/check.py $(CONFORMANCE) $(PROGRAM) --device cuda --precision $$precision || exit; done
endif

# CUDA 12 and the oldest cuDNN that will do, from their wheels: a download of 1.1 GB.
CUDA_12 := $(TOOLS)/cuda-12/nvidia
$(CUDA_12): | python
	$(PYTHON) -m uv pip install -q --no-deps --target $(@D) 'nvidia-cudnn-cu12==9.15.*' \
		$(foreach part,cuda-runtime cuda-cccl cuda-nvcc cuda-nvrtc cublas nvtx,'nvidia-$(part)-cu12==12.6.*')

# Our declarations beside NVIDIA's headers for CUDA 13 and for CUDA 12.
test-cuda-headers: python $(CUDA_12)
	for folders in "$(CUDA_INCLUDE)" "$$(echo $(CUDA_12)/*/include)"; do \
		COSMOS_CUDA_INCLUDE=$$folders go test -count=1 -v ./$(CUDA)/nvidia/include || exit; done

test-cuda-12: $(CUDA_12)
	$(MAKE) test-cuda CUDA_INCLUDE="$$(echo $(CUDA_12)/*/include)" CUDA_LIBS=$(CUDA_12) STANDIN=$(STANDIN)-12/standin

# The arm64 build has the CUDA device, starts with no driver, and draws a picture, and NEON passes the operator suite.
# Unless Debian's packages are there, this needs root.
ARM64 := bin/arm64/cosmos
FOR_ARM64 := GOARCH=arm64 CGO_ENABLED=1 CC=aarch64-linux-gnu-gcc
QEMU := qemu-aarch64 -L /usr/aarch64-linux-gnu
ON_ARM64 := $(QEMU) $(ARM64)
test-arm64:
	{ command -v aarch64-linux-gnu-gcc && command -v qemu-aarch64; } >/dev/null || { apt-get update -qq && \
		DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user >/dev/null; }
	$(FOR_ARM64) $(MAKE) build PROGRAM=$(ARM64) TENSORRT_INCLUDE= TENSORRT_RTX_INCLUDE=
	$(ON_ARM64) doctor | grep '^driver  *libcuda.so.1 is not in'
	CUDA_VISIBLE_DEVICES= $(ON_ARM64) gen txt2img 'a red circle' --model testdata/models --width 16 --height 16 --steps 2 -o $(ARM64).png
	$(FOR_ARM64) COSMOS_CPU_KERNELS=neon go test -trimpath -short -exec '$(QEMU)' -run 'Operators|Strassen|Winograd|Thin' ./internal/ml/backend/cpu

lint-cuda:
	$(WITH_CUDA) $(GOLANGCI_LINT) --build-tags cuda$(TENSORRT_TAG) ./$(CUDA)/... ./internal/cli ./internal/machine $(if $(TENSORRT_TAG),./internal/trt ./$(TENSORRT))

# What scripts/gpu-check.sh needs on a machine that has PyTorch, but no Go and no network, in one small archive.
# The programs have much in common, which a large dictionary finds.
gpu-kit: XZ = xz --lzma2=preset=2,dict=64MiB
gpu-kit: STRIP = -s -w
gpu-kit: python
	rm -rf $(KIT)
	$(WITH_CUDA) go build $(GO_CUDA) -o $(KIT)/files/cosmos ./cmd/cosmos
	$(WITH_CUDA) go test $(GO_CUDA) -vet=off -c -o $(KIT)/files/cuda.test ./$(CUDA)
	go test $(GO_BUILD) -vet=off -c -o $(KIT)/files/ggml.test $(GGML)
	$(PYTHON) -m pip download -q --no-deps -d $(KIT)/files/wheels $$(grep '^diffusers==' tools/requirements.txt) importlib_metadata zipp
	$(if $(CONFORMANCE),cp -RL --no-preserve=mode $(CONFORMANCE) $(KIT)/files/conformance)
	tar -C $(KIT)/files -I '$(XZ)' -cf $(KIT)/kit.tar.xz .
	rm -r $(KIT)/files
	du -sh $(KIT)
