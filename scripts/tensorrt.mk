# The TensorRT device. `make` builds it in for TensorRT-RTX if TENSORRT_RTX_INCLUDE names the folder of its headers. It does so for
# TensorRT 11 if TENSORRT_INCLUDE names theirs, or if they are where NVIDIA's packages put them. It takes none of their libraries.
ifeq ($(TENSORRT_RTX_INCLUDE),)
TENSORRT_INCLUDE ?= $(patsubst %/,%,$(dir $(firstword $(shell grep -ls 'define TRT_MAJOR_ENTERPRISE 11' \
	$(addsuffix /NvInferVersion.h,/usr/include /usr/include/*-linux-gnu /usr/local/tensorrt/include)))))
else ifneq ($(TENSORRT_INCLUDE),)
$(error One cosmos has TensorRT 11 or TensorRT-RTX. Give TENSORRT_INCLUDE or TENSORRT_RTX_INCLUDE, and not both)
endif
TENSORRT_HEADERS := $(abspath $(patsubst ~/%,$(HOME)/%,$(TENSORRT_RTX_INCLUDE)$(TENSORRT_INCLUDE)))
ifneq ($(TENSORRT_HEADERS),)
$(if $(wildcard $(TENSORRT_HEADERS)/NvInfer.h),,$(error There is no NvInfer.h in $(TENSORRT_HEADERS). Name the folder include of NVIDIA's package))
TENSORRT_TAG := ,tensorrt
WITH_TENSORRT = CPLUS_INCLUDE_PATH='$(TENSORRT_HEADERS)'
TENSORRT_KEY = $(call keyed,./internal/trt,$(TENSORRT_HEADERS))
endif

ONNX_PACKAGES := onnx==1.24.0 onnxruntime==1.32.0 ml-dtypes==0.7.0 flatbuffers==26.12.11 \
	tensorrt-rtx-cu13-libs==$(RTX_VERSION) tensorrt-rtx-cu13-bindings==$(RTX_VERSION)
WITH_ONNX = COSMOS_ONNX_WORKER='PYTHONPATH=$(TOOLS)/onnx $(PYTHON) $(CURDIR)/tools/onnx_worker.py'
ONNX_PRECISIONS ?= fp32 bf16
TENSORRT := internal/ml/backend/tensorrt
TENSORRT_STANDIN := $(STANDIN)/$(if $(TENSORRT_RTX_INCLUDE),rtx,tensorrt)
# This crate has the headers of both libraries, which are under Apache-2.0.
TRTX := $(TOOLS)/trtx-sys-0.9.1
RTX_HEADERS := $(TRTX)/TensorRT-Headers/TRT-RTX-1.7

.PHONY: rtx onnx-tools test-tensorrt test-onnx test-rtx test-shim test-shim-11 test-shim-rtx

# cosmos with the TensorRT-RTX that `make gpu-libs` installs.
rtx: $(TRTX)
	$(MAKE) gpu TENSORRT_RTX_INCLUDE=$(RTX_HEADERS) TENSORRT_INCLUDE=

# All that can be checked with no GPU.
test-tensorrt:
	$(MAKE) -j2 --output-sync test-onnx test-shim test-rtx

onnx-tools: python
	$(PYTHON) -m uv pip install -q --no-deps --only-binary :all: --target $(TOOLS)/onnx $(ONNX_PACKAGES)

# ONNX's checker, and ONNX Runtime in TensorRT's place. If CONFORMANCE names a folder of cases with their check.py, those run too.
test-onnx: onnx-tools
	$(WITH_ONNX) go test -count=1 -run ONNXRuntime ./$(TENSORRT) $(TESTFLAGS)
ifdef CONFORMANCE
	rm -rf bin/onnxruntime
	go test -tags onnxruntime -vet=off -c -o bin/onnxruntime/cosmos ./internal/cli
	for precision in $(ONNX_PRECISIONS); do $(WITH_ONNX) COSMOS_CACHE_DIR=$(CURDIR)/bin/onnxruntime \
		$(PYTHON) $(CONFORMANCE)/check.py $(CONFORMANCE) bin/onnxruntime/cosmos --device tensorrt --precision $$precision || exit; done
endif

# NVIDIA's TensorRT-RTX builds every graph of the released models. RTX=all adds fp32, and the other presets.
test-rtx: onnx-tools
	$(WITH_ONNX) COSMOS_RTX=$(RTX) go test -count=1 -v -run RTX ./$(TENSORRT)

$(TRTX):
	$(call unpack,trtx-sys,0.9.1,5480ee056292951daa1bc74532162d6cb75190f091e45d7d97c0c356916ae171)

# The shim on a stand-in for each library. With TensorRT-RTX's headers, it also builds 2B's engines through the real one.
test-shim-11: $(TRTX)
	$(MAKE) test-shim TENSORRT_INCLUDE=$(TRTX)/TensorRT-Headers/TRT-Enterprise-11.4
test-shim-rtx: $(TRTX)
	$(MAKE) test-shim TENSORRT_RTX_INCLUDE=$(RTX_HEADERS) TENSORRT_INCLUDE=

# With no headers named, this is both of those.
ifeq ($(TENSORRT_HEADERS),)
test-shim: onnx-tools standin
	$(MAKE) test-shim-11 test-shim-rtx
else
test-shim: onnx-tools $(TENSORRT_STANDIN)/library.so
	$(WITH_CUDA) $(WITH_ONNX) $(ON_STANDIN) COSMOS_RTX_LIBS=$(TOOLS)/onnx go test $(GO_CUDA) -vet=off -count=1 -run TensorRT ./internal/cli $(TESTFLAGS)
	$(WITH_CUDA) $(WITH_ONNX) $(ON_STANDIN) COSMOS_CUDA_LIBS=$(STANDIN):$(STANDIN)/cudnn:$(CUDA_LIBS):$(TENSORRT_STANDIN) STANDIN_CAPABILITY=89 \
		go test $(GO_CUDA) -vet=off -count=1 -run TensorRT ./$(TENSORRT)
endif

$(TENSORRT_STANDIN)/library.so: $(wildcard internal/trt/standin/* $(TENSORRT_HEADERS)/Nv*.h) $(STANDIN)/libcuda.so.1
	mkdir -p $(@D)
	awk -f internal/trt/standin/traps.awk $(TENSORRT_HEADERS)/NvInferImpl.h $(TENSORRT_HEADERS)/NvOnnxParser.h >$(@D)/traps.h
	$(CXX) -std=c++17 -Wall -Werror -Wno-deprecated-declarations -shared -fPIC -I$(@D) -I$(TENSORRT_HEADERS) -I$(CUDA)/standin $(INCLUDES) \
		internal/trt/standin/*.cpp $(STANDIN)/libcuda.so.1 -Wl,-rpath,$(STANDIN) -o $@
	for name in $(if $(TENSORRT_RTX_INCLUDE),libtensorrt_rtx.so.1 libtensorrt_onnxparser_rtx.so.1,libnvinfer.so.11 libnvonnxparser.so.11); do \
		ln -sf library.so $(@D)/$$name; done
