# The checks and the races of 8-bit arithmetic.
.PHONY: test-int8 bench-int8 bench-int8-image bench-int8-anima bench-exact bench-decoding bench-quantized sdcpp

# On the trained SmolLM2-135M-Instruct and t5-small, which are downloads of 510 MB, and on the demo model.
test-int8: python
	test -f $(CACHE)/smollm/hidden.safetensors || $(PYTHON) tools/smollm.py $(CACHE)/smollm
	test -d $(CACHE)/t5-small || $(PYTHON) tools/t5_small.py $(CACHE)/t5-small
	COSMOS_SMOLLM=$(CACHE)/smollm COSMOS_T5_SMALL=$(CACHE)/t5-small go test -v -run Int8 ./internal/model/llm ./internal/t5
	go test ./internal/demo -scores -run 'Images|Clips|Int8' -gen-flags '--quantize int8'

# The linear layers' share of the 8-bit peak, and what it costs to widen each stored format.
bench-int8:
	go test ./internal/ml/backend/cpu -run '^$$' -bench 'Int8|Stored' -benchtime 20x

# A language model's products and attention for one token, as a share of the memory's bandwidth.
bench-decoding:
	go test ./internal/ml/backend/cpu -run '^$$' -bench Decoding -benchtime 10x

# A job's memory beside the size of its quantized transformer.
bench-quantized: build full-size
	$(PYTHON) tools/bench_quantized.py bin/cosmos $(FULL_SIZE)

# The picture beside diffusers, with and without int8. STEPS=2 shortens it.
bench-int8-image: build full-size
	$(PYTHON) tools/bench.py bin/cosmos $(FULL_SIZE) int8

bench-int8-anima: build full-size sdcpp
	PYTHONPATH=$(TOOLS)/sdcpp-native $(PYTHON) tools/bench_anima.py bin/cosmos $(FULL_SIZE)/anima $(or $(ANIMA),512 4) int8

# The exact path beside that of an older cosmos: make bench-exact BEFORE=PROGRAM.
bench-exact: build full-size
	BEFORE=$(BEFORE) $(PYTHON) tools/bench.py bin/cosmos $(FULL_SIZE) exact

# stable-diffusion.cpp, for this processor. It needs cmake. pip's own build would leave out the processor's instructions.
sdcpp: python
	test -d $(TOOLS)/sdcpp-native || CMAKE_ARGS='-DGGML_NATIVE=ON -DGGML_LLAMAFILE=ON -DSD_BUILD_SHARED_GGML_LIB=ON -DCMAKE_INSTALL_RPATH=$$ORIGIN:$$ORIGIN/../../lib' \
		$(PYTHON) -m pip install -q --no-deps --no-cache-dir --target $(TOOLS)/sdcpp-native stable-diffusion-cpp-python==0.4.7
