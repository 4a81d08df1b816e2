# The black-box checkers, which are kept outside the repository. CHECKERS is their folder.
CHECKERS ?= $(realpath ../shared)
CHECK = $(PYTHON) $(CHECKERS)/conformance/check.py
FAULTS := faults/. faults/defaults faults/files faults/robots faults/quantized
# The commits of the releases whose scripts and stored files must keep working.
RELEASES := eb7805e 79817bd
CHECKS := check-conformance check-families check-reasoner check-media $(addprefix check-,$(FAULTS)) $(addprefix check-release-,$(RELEASES))

.PHONY: check $(CHECKS)
check: $(CHECKS)
$(CHECKS): build python

check-conformance:
	CGO_ENABLED=0 go build -o bin/portable ./cmd/cosmos
	$(CHECK) $(CHECKERS)/conformance bin/portable
	for precision in fp32 bf16; do \
		$(CHECK) $(CHECKERS)/conformance $(PROGRAM) --precision $$precision && \
		$(CHECK) $(CHECKERS)/conformance $(PROGRAM) --precision $$precision --group formats || exit; done

check-families:
	for precision in fp32 bf16; do for group in predict2.5 anima cosmos3 control sparse; do \
		$(CHECK) $(CHECKERS)/families $(PROGRAM) --group $$group --precision $$precision --threads 1 || exit; done; done

check-reasoner:
	for precision in fp32 bf16; do $(CHECK_REASONER) $(PROGRAM) --precision $$precision || exit; done

check-media:
	$(PYTHON) $(CHECKERS)/media/check.py $(CHECKERS)/media $(PROGRAM)

$(addprefix check-,$(FAULTS)): check-%: python-datasets
	PYTHONPATH=$(DATASETS)/base PY=$(PYTHON) FFMPEG8=$(TOOLS)/ffmpeg/bin $(CHECKERS)/faults/run $(PROGRAM) $(CHECKERS)/$*

$(addprefix check-release-,$(RELEASES)): check-release-%: $(TOOLS)/releases/%/cosmos
	$(PYTHON) $(CHECKERS)/compatible.py $< $(PROGRAM)

# An earlier commit's program. The one that bench-host races has the CUDA device too: see host.mk.
$(TOOLS)/releases/%/cosmos:
	mkdir -p $(@D)/source && git archive $* | tar -x -C $(@D)/source
	$(WITH_CUDA) go build -C $(@D)/source $(RELEASE_FLAGS) -o ../cosmos ./cmd/cosmos
	rm -r $(@D)/source
