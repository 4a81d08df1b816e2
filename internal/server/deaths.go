package server

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"cosmos/internal/job/resume"
)

// A job may kill the process, as by using up its memory, and nothing can be recorded then. So before a stored job takes the
// device, it adds a line to a file, which only its end or an orderly stop removes. The line says how much progress it had saved.
const triesName = "tries"

const (
	// suspectDeaths is more than one unlucky kill. After so many, a job waits for the others, and runs alone.
	suspectDeaths = 2
	maxDeaths     = 5
)

var errDeadly = refuse(http.StatusInternalServerError, "server_died",
	"the server died %d times at the same point of this job, and may lack the memory for it; ask for a smaller one", maxDeaths)

// try returns the line for a try that begins now.
func (e *entry) try() string {
	var saved int64
	if info, err := os.Stat(resume.Path(filepath.Join(e.dir, e.Clip.fileName()))); err == nil {
		saved = info.Size()
	}
	return fmt.Sprintf("from %d bytes\n", saved)
}

// noteTry does not wait for the disk, since a power cut is not the job's doing. If it fails, the job has one try more.
func (e *entry) noteTry() {
	if file, err := os.OpenFile(filepath.Join(e.dir, triesName), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666); err == nil {
		_, _ = file.WriteString(e.try())
		file.Close()
	}
}

func (e *entry) forgetTries() { os.Remove(filepath.Join(e.dir, triesName)) }

// countDeaths counts the tries that got no further than the job is now. A long job thus outlives any number of kills.
func (e *entry) countDeaths() int {
	tries, _ := os.ReadFile(filepath.Join(e.dir, triesName))
	return strings.Count(string(tries), e.try())
}

func (e *entry) suspect() bool { return e.deaths >= suspectDeaths }
