package cli

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"cosmos/internal/pipeline"
)

// A console shows progress and warnings on standard error: as a bar on
// a terminal, and otherwise as lines that are sparse enough for a job's log.
type console struct {
	w               io.Writer
	quiet, terminal bool
	now             func() time.Time
	warned          sync.Map // the digests of the warnings

	bar         *progressbar.ProgressBar
	overview    string // of the whole batch
	label       string
	done, units int
	began, said time.Time
}

func newConsole(w io.Writer, quiet bool) *console {
	return &console{w: w, quiet: quiet, terminal: isTerminal(w), now: time.Now}
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func (c *console) Begin(phase pipeline.Phase) { c.Start(phase.String(), phase.Units) }

// Start shows work of so many equal units, until End.
func (c *console) Start(label string, units int) {
	c.label, c.done, c.units, c.began, c.said = label, 0, units, c.now(), c.now()
	if c.quiet || !c.terminal {
		c.Note(label)
		return
	}
	c.bar = progressbar.NewOptions(units,
		progressbar.OptionSetWriter(c.w), progressbar.OptionSetDescription(c.overview+label), progressbar.OptionSetWidth(30),
		progressbar.OptionSetRenderBlankState(true), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
}

// Overview puts a batch's progress before the bars that follow.
func (c *console) Overview(text string) { c.overview = "[" + text + "] " }

func (c *console) Advance() {
	c.done++
	if c.bar != nil {
		_ = c.bar.Add(1) // a terminal that has gone away must not fail the job
		return
	}
	// The pauses grow with the stage's age, so one of hours takes a few dozen lines.
	now := c.now()
	if elapsed := now.Sub(c.began); c.done < c.units && now.Sub(c.said) >= max(10*time.Second, elapsed/8) {
		left := time.Duration(float64(elapsed) * float64(c.units-c.done) / float64(c.done))
		c.Note(fmt.Sprintf("%s: %d%%, %v left", c.label, 100*c.done/c.units, left.Round(time.Second)))
		c.said = now
	}
}

func (c *console) End() {
	if c.bar != nil {
		_ = c.bar.Finish()
		c.bar = nil
	}
}

// Note says something that --quiet hides.
func (c *console) Note(message string) {
	if !c.quiet {
		fmt.Fprintln(c.w, message)
	}
}

// Warn says each thing once, however many jobs it is true of.
func (c *console) Warn(message string) {
	if _, said := c.warned.LoadOrStore(sha256.Sum256([]byte(message)), true); !said {
		fmt.Fprintln(c.w, "cosmos: warning:", message)
	}
}
