package cli

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
)

// A downloadMeter shows downloads: as a bar on a terminal, and elsewhere as a line for
// each tenth, with some seconds at least between lines.
type downloadMeter struct {
	out      io.Writer
	terminal bool
	now      func() time.Time

	mu          sync.Mutex
	bar         *progressbar.ProgressBar
	done, total int64
	began       time.Time
	lastLine    time.Time
	lastTenth   int64
}

func newDownloadMeter(out io.Writer) *downloadMeter {
	return &downloadMeter{out: out, terminal: isTerminal(out), now: time.Now}
}

func (m *downloadMeter) Begin(repos string, bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	fmt.Fprintf(m.out, "downloading %s of %s\n", humanize.Bytes(uint64(bytes)), repos)
	m.done, m.total, m.lastTenth, m.began, m.lastLine = 0, bytes, 0, m.now(), m.now()
	if m.terminal {
		m.bar = progressbar.NewOptions64(bytes, progressbar.OptionSetWriter(m.out), progressbar.OptionFullWidth(),
			progressbar.OptionShowBytes(true), progressbar.OptionShowCount(), progressbar.OptionClearOnFinish(),
			progressbar.OptionThrottle(100*time.Millisecond))
	}
}

func (m *downloadMeter) Advance(bytes int64) {
	const between = 5 * time.Second
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.done >= m.total {
		return
	}
	m.done += bytes
	if m.bar != nil {
		_ = m.bar.Add64(bytes)
	} else if now, tenth := m.now(), 10*m.done/m.total; tenth > m.lastTenth && tenth < 10 && now.Sub(m.lastLine) >= between {
		left := time.Duration(float64(now.Sub(m.began)) * float64(m.total-m.done) / float64(m.done))
		fmt.Fprintf(m.out, "%s of %s, %v left\n", humanize.Bytes(uint64(m.done)), humanize.Bytes(uint64(m.total)), left.Round(time.Second))
		m.lastLine, m.lastTenth = now, tenth
	}
}

func (m *downloadMeter) Note(text string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.clearBar()
	fmt.Fprintln(m.out, text)
}

func (m *downloadMeter) End() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.clearBar()
	m.bar = nil
}

func (m *downloadMeter) clearBar() {
	if m.bar != nil {
		_ = m.bar.Clear()
	}
}
