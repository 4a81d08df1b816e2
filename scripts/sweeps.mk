# Gives each flag to each kind of job, which must heed it or refuse it. `make test` tries one kind.
.PHONY: test-flags
test-flags:
	go test ./internal/cli -run '^TestNoFlagIsPassedOver$$' -every-job

# Reads every container and codec. `make test` reads a few, since each takes about ten processes.
.PHONY: test-codecs
test-codecs:
	go test ./internal/video -every-case
