# The device for Vulkan and Metal, tested on lavapipe: Mesa's Vulkan driver for the processor.
GGML := ./internal/ml/backend/ggml
VULKAN := $(TOOLS)/vulkan
VULKAN_PACKAGES = $(GGML_PACKAGE) mesa-lavapipe=26.2.3 vulkan-validation-layers=1.4.341.0
# ggml hides a software renderer unless it is named. Without nopt, Mesa takes minutes to compile flash attention.
ON_LAVAPIPE = COSMOS_GGML_LIBS=$(VULKAN) VK_DRIVER_FILES=$$(echo $(VULKAN)/share/vulkan/icd.d/lvp_icd.*.json) \
	GGML_VK_VISIBLE_DEVICES=0 GGML_VK_DISABLE_COOPMAT=1 GGML_VK_DISABLE_COOPMAT2=1 GALLIVM_PERF=nopt
VALIDATED = VK_LAYER_PATH=$(VULKAN)/share/vulkan/explicit_layer.d VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation VK_LOADER_DEBUG=layer LD_LIBRARY_PATH=$(VULKAN)/lib

.PHONY: lavapipe test-ggml test-vulkan test-vulkan-validation test-macos bench-ggml

lavapipe:
	@grep -qsx '$(VULKAN_PACKAGES)' $(VULKAN)/packages || { \
		CONDA_OVERRIDE_CUDA= $(CONDA) create -q -y -p $(VULKAN) -c conda-forge $(VULKAN_PACKAGES) && echo '$(VULKAN_PACKAGES)' >$(VULKAN)/packages; }

# The part for CI: the operator suite on ggml's CPU backend, and on lavapipe the tiles, fp16's range, the released shapes and a job.
test-ggml: lavapipe
	COSMOS_GGML_LIBS=$(VULKAN) COSMOS_GGML_BACKEND=cpu go test -count=1 -run 'Operators|Quantized|Tiles|ThroughGGML' $(GGML) ./internal/machine
	$(ON_LAVAPIPE) COSMOS_GGML_BACKEND=vulkan go test -count=1 -skip 'Operators|QuantizedWeights$$|RealBlock|Anima$$|Cosmos3|Wan22' $(GGML)
	$(ON_LAVAPIPE) COSMOS_GGML_BACKEND=vulkan go test -count=1 -run Vulkan ./internal/cli

# All the device's tests on lavapipe, and the demo model's scores. If CONFORMANCE names a folder of cases with their check.py, those run too.
test-vulkan: lavapipe build
	$(ON_LAVAPIPE) COSMOS_GGML_BACKEND=vulkan go test -count=1 -timeout 1h $(GGML)
	$(ON_LAVAPIPE) COSMOS_CUDA_DEBUG=unchecked go test -count=1 -timeout 3h -v -run Follow ./internal/demo -scores -gen-flags=--device=vulkan
ifdef CONFORMANCE
	for group in core formats; do \
		$(ON_LAVAPIPE) $(PYTHON) $(CONFORMANCE)/check.py $(CONFORMANCE) $(PROGRAM) --device vulkan --precision bf16 --group $$group || exit; done
endif

# The layer prints what it finds, and fails nothing by itself. The loader goes on without a layer that it cannot find.
test-vulkan-validation: lavapipe
	mkdir -p bin && go test -c -o bin/ggml.test $(GGML)
	cd $(GGML) && $(ON_LAVAPIPE) $(VALIDATED) COSMOS_GGML_BACKEND=vulkan $(CURDIR)/bin/ggml.test -test.run 'Operators|Quantized|Tiles|Update|Buffer' >$(CURDIR)/bin/validation.log 2>&1
	grep -q 'Insert instance layer "VK_LAYER_KHRONOS_validation"' bin/validation.log
	! grep 'Validation Error' bin/validation.log

# The packages with C in them compile for a Mac. Linking needs Apple's frameworks.
ZIG := $(TOOLS)/zig/bin/zig
test-macos:
	test -x $(ZIG) || $(CONDA) create -q -y -p $(TOOLS)/zig -c conda-forge zig=0.15.2
	CGO_ENABLED=1 GOOS=darwin GOARCH=arm64 CC='$(ZIG) cc -target aarch64-macos' go build $(GGML) ./internal/ml/backend/cpu

# Our graphs beside those of stable-diffusion.cpp, both on its own build of ggml's CPU backend. ANIMA is the picture's side and its steps.
bench-ggml: build full-size sdcpp
	PYTHONPATH=$(TOOLS)/sdcpp-native $(PYTHON) tools/bench_ggml.py bin/cosmos $(FULL_SIZE)/anima $(or $(ANIMA),384 2)
