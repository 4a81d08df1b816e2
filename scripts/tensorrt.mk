# The TensorRT device. `make` builds it in if TENSORRT_INCLUDE names the folder of TensorRT 11's
# headers, or if they are where NVIDIA's packages put them. It takes none of TensorRT's libraries.
TENSORRT_INCLUDE ?= $(patsubst %/,%,$(dir $(firstword $(shell grep -ls 'define TRT_MAJOR_ENTERPRISE 11' \
	$(addsuffix /NvInferVersion.h,/usr/include /usr/include/*-linux-gnu /usr/local/tensorrt/include)))))
ifneq ($(TENSORRT_INCLUDE),)
TENSORRT_TAG := ,tensorrt
WITH_TENSORRT = CGO_CXXFLAGS='-O2 -I$(abspath $(TENSORRT_INCLUDE)) -DHEADERS=$(call checksum,$(TENSORRT_INCLUDE))'
endif

ONNX_PACKAGES := onnx==1.24.0 onnxruntime==1.32.0 ml-dtypes==0.7.0 flatbuffers==26.12.11 \
	tensorrt-rtx-cu13-libs==1.7.1.116 tensorrt-rtx-cu13-bindings==1.7.1.116
WITH_ONNX = COSMOS_ONNX_WORKER='PYTHONPATH=$(TOOLS)/onnx $(PYTHON) $(CURDIR)/tools/onnx_worker.py'
ONNX_PRECISIONS ?= fp32 bf16
TENSORRT := internal/backend/tensorrt
TENSORRT_STANDIN := $(STANDIN)/tensorrt

.PHONY: onnx-tools test-tensorrt test-onnx test-rtx test-shim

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

ifeq ($(TENSORRT_INCLUDE),)
test-shim:
	@echo "Skipped: the shim is neither compiled nor tested, for want of TensorRT 11's headers. Name their folder in TENSORRT_INCLUDE."
else
test-shim: onnx-tools $(TENSORRT_STANDIN)/libnvinfer.so.11
	$(WITH_CUDA) $(WITH_ONNX) $(ON_STANDIN) go test $(GO_CUDA) -vet=off -count=1 -run TensorRT ./internal/cli $(TESTFLAGS)
	$(WITH_CUDA) $(WITH_ONNX) $(ON_STANDIN) COSMOS_CUDA_LIBS=$(STANDIN):$(STANDIN)/cudnn:$(CUDA_LIBS):$(TENSORRT_STANDIN) \
		go test $(GO_CUDA) -vet=off -count=1 -run TensorRT ./$(TENSORRT)
endif

$(TENSORRT_STANDIN)/libnvinfer.so.11: $(wildcard internal/trt/standin/* $(TENSORRT_INCLUDE)/Nv*.h) $(STANDIN)/libcuda.so.1
	mkdir -p $(@D)
	awk -f internal/trt/standin/traps.awk $(TENSORRT_INCLUDE)/NvInferImpl.h $(TENSORRT_INCLUDE)/NvOnnxParser.h >$(@D)/traps.h
	$(CXX) -std=c++17 -Wall -Werror -Wno-deprecated-declarations -shared -fPIC -I$(@D) -I$(TENSORRT_INCLUDE) -I$(CUDA)/standin $(INCLUDES) \
		internal/trt/standin/*.cpp $(STANDIN)/libcuda.so.1 -o $@
	ln -sf libnvinfer.so.11 $(@D)/libnvonnxparser.so.11
