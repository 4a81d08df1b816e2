.PHONY: test-demo

# The demo model's scores: its results follow their prompts, and the shortcuts cost less than fewer steps do.
test-demo:
	go test ./internal/demo -scores
