# The checks of docs/datasets.md and docs/lerobot.md that need other programs.
DATASETS := $(TOOLS)/datasets
WITH_DATASETS := HF_HUB_OFFLINE=1 PYTHONPATH=$(DATASETS)/base

.PHONY: python-datasets test-export test-report test-lerobot fixtures-lerobot bench-datasets bench-lerobot

python-datasets: python
	@cmp -s tools/requirements-datasets.txt $(DATASETS)/requirements.txt || { rm -rf $(DATASETS)/base && \
		$(PYTHON) -m uv pip install -q --target $(DATASETS)/base -r tools/requirements-datasets.txt && \
		cp tools/requirements-datasets.txt $(DATASETS)/requirements.txt; }

test-export: build python-datasets
	$(WITH_DATASETS) $(PYTHON) tools/check_export.py $(PROGRAM)

# Needs Debian's chromium. SCREENSHOT=FOLDER keeps pictures of the page.
test-report: build python-datasets
	$(WITH_DATASETS) $(PYTHON) tools/check_report.py $(PROGRAM) $(SCREENSHOT)

# lerobot records a data set, cosmos triples it, and lerobot loads the result and trains on it.
test-lerobot: build python-datasets
	$(PYTHON) -m uv pip install -q --no-deps --target $(DATASETS)/lerobot -r tools/requirements-lerobot.txt
	HF_HUB_OFFLINE=1 PYTHONPATH=$(DATASETS)/lerobot:$(DATASETS)/base $(PYTHON) tools/check_lerobot.py $(PROGRAM)

# lerobot's own requirements would bring a second torch.
fixtures-lerobot: python-datasets
	for version in 0.3.3 0.4.4; do \
		$(PYTHON) -m uv pip install -q --no-deps --target $(DATASETS)/lerobot-$$version lerobot==$$version && \
		$(WITH_DATASETS):$(DATASETS)/lerobot-$$version $(PYTHON) tools/fixtures_lerobot.py testdata/lerobot || exit; done

# Planning 100,000 episodes, and the manifest of 10,000 clips. It writes about 1 GB to TMPDIR.
bench-datasets:
	go test ./internal/cli -run '^$$' -bench '^BenchmarkDataset' -benchtime 1x -timeout 1h

# Exports 100 and 1,000 episodes, and fails if the time grows faster than the frames or the memory passes 500 MB.
bench-lerobot:
	go test ./internal/cli -run '^$$' -bench '^BenchmarkLeRobotExport' -benchtime 1x -timeout 1h
