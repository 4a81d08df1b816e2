# Runs each fuzz target for FUZZ_TIME. FUZZ chooses among them, as in `make fuzz FUZZ=Picture FUZZ_TIME=1m`.
# Go keeps an input that fails in its package's testdata/fuzz, where it is a test from then on.
FUZZ ?= .
FUZZ_TIME ?= 10m

.PHONY: fuzz
fuzz:
	@grep -rEo '^func Fuzz\w+' --include='*_test.go' internal | grep -E '$(FUZZ)' | sort | { failed=0; \
		while IFS=': ' read -r file _ name; do \
			echo "$$file: $$name"; \
			go test "./$${file%/*}" -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZ_TIME) -fuzzminimizetime 20x || failed=1; \
		done; exit $$failed; }
