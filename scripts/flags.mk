# Gives each flag to each kind of job, which must heed it or refuse it. `make test` tries one kind.
.PHONY: check-flags
check-flags:
	go test ./internal/cli -run '^TestNoFlagIsPassedOver$$' -every-job
