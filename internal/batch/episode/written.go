package episode

import (
	"path"
	"slices"

	"cosmos/internal/job/ledger"
	"cosmos/internal/video/output"
)

// written has the outputs that a folder's ledger knows, by their paths from the root of the walk.
type written map[string]bool

// readWritten takes what it can of a damaged ledger. No job depends on one.
func readWritten(folder, name string) written {
	l, files := ledger.Ledger{Folder: folder}, written{}
	batches, _ := l.Batches()
	for _, b := range batches {
		for _, j := range b.Jobs {
			files[path.Join(name, j.Output)] = true
		}
	}
	results, _ := l.Results()
	for file := range results {
		files[path.Join(name, file)] = true
	}
	return files
}

// isOutput reports whether a batch made a file or a folder of frames. Recordings may lie beside its outputs.
func (in scope) isOutput(name, full string) bool {
	if slices.ContainsFunc(in.written, func(files written) bool { return files[name] }) {
		return true
	} else if !in.inOutputs || !output.HasKnownEnding(name) {
		return false
	}
	_, err := output.Identify(full) // the batch's own folder may have lost its ledger
	return err == nil
}
