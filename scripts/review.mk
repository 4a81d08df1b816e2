# The checks of docs/review.md that need a browser, which is Debian's chromium, or that are slow.
.PHONY: test-review test-fidelity bench-review

# SCREENSHOT=FOLDER keeps pictures of the page: wide and narrow, light and dark.
test-review: build python-datasets
	$(WITH_DATASETS) $(PYTHON) tools/check_review.py $(PROGRAM) $(SCREENSHOT)

# The 200 clips of known truth, against each kind of control.
test-fidelity:
	go test ./internal/dataset/critic -v -run TestFidelity -all-controls

# The status of 100,000 jobs from 160 journals, and the page of 10,000 clips.
bench-review: build python-datasets
	go test ./internal/cli -run '^$$' -bench '^BenchmarkStatus' -benchtime 3x -timeout 1h
	$(WITH_DATASETS) $(PYTHON) tools/bench_review.py $(PROGRAM)
