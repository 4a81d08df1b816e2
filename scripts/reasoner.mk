.PHONY: test-smolvlm bench-reasoner check-reasoner-devices

# The vision tower, the cache and the loop on the trained SmolVLM-256M-Instruct, with photographs whole and in tiles: a download of 500 MB.
test-smolvlm: python
	$(PYTHON) tools/smolvlm.py $(CACHE)/smolvlm all
	COSMOS_SMOLVLM=$(CACHE)/smolvlm go test -v -timeout 30m -run SmolVLM ./internal/model/reasoner

# Edge's reasoner at its real shapes, with random weights: 5 GB more on the disk.
bench-reasoner: build python
	$(PYTHON) tools/bench_reasoner.py $(PROGRAM) $(FULL_SIZE)/reasoner go test ./internal/model/reasoner -run '^$$' -bench Bandwidth -benchtime 2x

# The black-box cases on the stand-in for CUDA, on ONNX Runtime and on lavapipe. `make check` runs them on the processor.
CHECK_REASONER = $(PYTHON) $(CHECKERS)/reasoner/check.py $(CHECKERS)/reasoner
check-reasoner-devices: build standin onnx-tools lavapipe
	go test -tags onnxruntime -vet=off -c -o bin/onnxruntime/cosmos ./internal/cli
	for precision in fp32 bf16; do \
		$(ON_STANDIN) $(CHECK_REASONER) $(PROGRAM) --device cuda --precision $$precision && \
		$(WITH_ONNX) COSMOS_CACHE_DIR=$(CURDIR)/bin/onnxruntime $(CHECK_REASONER) bin/onnxruntime/cosmos --device tensorrt --precision $$precision && \
		$(ON_LAVAPIPE) $(CHECK_REASONER) $(PROGRAM) --device vulkan --precision $$precision || exit; done
