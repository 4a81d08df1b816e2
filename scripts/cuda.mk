# The CUDA device. Building it takes NVIDIA's headers and none of its libraries. They may come from a
# toolkit with cuDNN, or from the wheels that PyTorch brings: the active Python's, or those in TOOLS.
CUDA_HOME ?= /usr/local/cuda
SITES = $(shell python3 -c 'import sysconfig; print(sysconfig.get_path("purelib"))' 2>/dev/null) $(TOOLS)/venv/lib/python3*/site-packages
# Of those wheels, only Triton's has the folder crt, which the other headers include.
CUDA_INCLUDE ?= $(shell ls -df $(CUDA_HOME)/include $(foreach site,$(SITES),$(site)/nvidia/cu*/include $(site)/nvidia/nvtx/include $(site)/triton/backends/nvidia/include) 2>/dev/null)

CUDA := internal/backend/cuda
INCLUDES = $(addprefix -isystem ,$(CUDA_INCLUDE))
# A dependency does not see our #cgo lines, so gorgonia.org/cu gets its flags from here.
WITH_CUDA = CGO_CFLAGS='-O2 -I$(CURDIR)/$(CUDA)/nvidia/include $(INCLUDES) -Wno-deprecated-declarations' CGO_LDFLAGS='-L$(CURDIR)/$(CUDA)/nvidia/lib' $(WITH_TENSORRT)
GO_CUDA = -tags cuda$(TENSORRT_TAG) -trimpath -ldflags '$(STRIP) -X cosmos/internal/cli.version=$(VERSION)'
STANDIN ?= $(CURDIR)/bin/standin
CUDA_LIBS ?= $(wildcard $(TOOLS)/venv/lib/python3*/site-packages/nvidia)
ON_STANDIN = COSMOS_CUDA_LIBS=$(STANDIN):$(STANDIN)/cudnn:$(CUDA_LIBS) COSMOS_CACHE_DIR=$(STANDIN)/cache
CUDA_PRECISIONS ?= fp32 bf16
KIT := dist/gpu-kit

.PHONY: gpu cuda-headers standin test-cuda test-cuda-device test-cuda-commands test-cuda-12 lint-cuda gpu-kit

gpu: cuda-headers
	$(WITH_CUDA) go build $(GO_CUDA) -o bin/cosmos ./cmd/cosmos

cuda-headers:
	@echo '#include <cuda.h>' | $(CC) -I$(CUDA)/nvidia/include $(INCLUDES) -include cublasLt.h -include cudnn_graph.h -include nvrtc.h -include nvtx3/nvToolsExt.h -E - >/dev/null || { \
		echo 'Install PyTorch for CUDA (make python does), or name the folders of the headers in CUDA_INCLUDE.' >&2; false; }

# One library under the names of the three that it stands in for.
standin: $(STANDIN)/libcuda.so.1
$(STANDIN)/libcuda.so.1: $(wildcard $(CUDA)/standin/*) $(CUDA)/kernels.cu | cuda-headers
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
	$(WITH_CUDA) go test $(GO_CUDA) -vet=off -c -o $(STANDIN)/cuda.test ./$(CUDA)
	cd $(CUDA) && $(ON_STANDIN) $(STANDIN)/cuda.test -test.skip RealCuDNN $(TESTFLAGS)
	cd $(CUDA) && $(ON_STANDIN) COSMOS_CUDA_LIBS=$(STANDIN):$(CUDA_LIBS) $(STANDIN)/cuda.test -test.v -test.run RealCuDNN

test-cuda-commands: gpu standin
	$(WITH_CUDA) $(ON_STANDIN) go test $(GO_CUDA) -vet=off -count=1 -run CUDA ./internal/cli
ifdef CONFORMANCE
	for precision in $(CUDA_PRECISIONS); do $(ON_STANDIN) COSMOS_CUDA_DEBUG=unchecked \
		$(PYTHON) $(CONFORMANCE)/check.py $(CONFORMANCE) bin/cosmos --device cuda --precision $$precision || exit; done
endif

# The same against CUDA 12 and the oldest cuDNN that will do, from their wheels: a download of 1.1 GB.
test-cuda-12: WHEELS = $(TOOLS)/cuda-12/nvidia
test-cuda-12: python
	[ -d $(WHEELS) ] || $(PYTHON) -m uv pip install -q --no-deps --target $(dir $(WHEELS)) 'nvidia-cudnn-cu12==9.15.*' \
		$(foreach part,cuda-runtime cuda-cccl cuda-nvcc cuda-nvrtc cublas nvtx,'nvidia-$(part)-cu12==12.6.*')
	$(MAKE) test-cuda CUDA_INCLUDE="$$(echo $(WHEELS)/*/include)" CUDA_LIBS=$(WHEELS) STANDIN=$(STANDIN)-12/standin

lint-cuda: cuda-headers
	$(WITH_CUDA) golangci-lint run --allow-parallel-runners --build-tags cuda$(TENSORRT_TAG) ./internal/backend/cuda/... ./internal/cli/ ./internal/machine $(if $(TENSORRT_TAG),./internal/trt ./$(TENSORRT))

# What scripts/gpu-check.sh needs on a machine that has PyTorch, but no Go and no network.
gpu-kit: STRIP = -s -w
gpu-kit: cuda-headers python
	rm -rf $(KIT)
	$(WITH_CUDA) go build $(GO_CUDA) -o $(KIT)/cosmos ./cmd/cosmos
	$(WITH_CUDA) go test $(GO_CUDA) -c -o $(KIT)/cuda.test ./$(CUDA)
	$(PYTHON) -m pip download -q --no-deps -d $(KIT)/wheels $$(grep '^diffusers==' tools/requirements.txt) importlib_metadata zipp
	$(if $(CONFORMANCE),cp -RL $(CONFORMANCE) $(KIT)/conformance)
	du -sh $(KIT)
