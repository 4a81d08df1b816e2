.PHONY: test-demo

# The demo model's scores: its results follow their prompts, and the shortcuts cost less than fewer steps do.
# Then diffusers loads it, and draws the same.
test-demo: build python
	go test ./internal/demo -scores
	$(PYTHON) tools/check_demo.py $(PROGRAM)
