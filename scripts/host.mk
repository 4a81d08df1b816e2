# The host's share of a job on a card: alone, beside that of an earlier commit, and in batches on a modelled H100.
# It needs RELEASED, and 15 GB of free memory to keep its files warm. ONLY=Alone/edge or ONLY=Batch picks cases.
HOST_BASELINE ?= 79817bd
BASELINE := $(TOOLS)/releases/$(HOST_BASELINE)/cosmos

.PHONY: bench-host

bench-host: gpu standin $(BASELINE)
	$(WITH_RELEASED) $(ON_STANDIN) COSMOS_BENCH_PROGRAM=$(abspath $(PROGRAM)) COSMOS_BENCH_BASELINE=$(BASELINE) \
		COSMOS_BENCH_CACHE=$(FULL_SIZE)/host go test -count=1 -timeout 1h -run '^$$' -bench 'Host$(ONLY)' -benchtime 1x ./internal/cli

# Today's declarations serve it, so it shares today's compiled packages.
$(BASELINE): RELEASE_FLAGS = -tags cuda -trimpath $(call keyed,gorgonia.org/cu,$(DECLARATIONS))
