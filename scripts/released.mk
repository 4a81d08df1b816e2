# Checks with the released models' small files. RELEASED is a folder of them: configs, tokenizers and the tensors' headers.
RELEASED ?= $(COSMOS_TEST_RELEASED)
WITH_RELEASED = COSMOS_TEST_RELEASED=$(abspath $(or $(RELEASED),$(error give RELEASED=FOLDER)))

.PHONY: test-released test-main-job test-reasoner-card

# From a mock hub, the first commands for Edge and Anima announce their download and reach their first pass.
test-released:
	$(WITH_RELEASED) go test -count=1 -run TestReleasedFiles ./internal/cli ./internal/model/reasoner

# The same commands run to their end on random weights, in a folder OUT that has a photograph named road.jpg. It takes 14 GB of disk.
test-main-job:
	$(WITH_RELEASED) COSMOS_TEST_MAIN_JOB=$(abspath $(or $(OUT),$(error give OUT=FOLDER))) go test -count=1 -timeout 1h -v -run TestMainJob ./internal/cli

# Edge refines, generates and guards a batch at its real shapes, on a stand-in of 8 GB that only counts its memory.
test-reasoner-card: standin
	$(WITH_RELEASED) $(WITH_CUDA) $(ON_STANDIN) STANDIN_IDLE=1 STANDIN_MIB=7629 COSMOS_CUDA_DEBUG=unchecked \
		go test $(GO_CUDA) -vet=off -count=1 -timeout 1h -v -run Within8GB ./internal/cli
