package cli

import (
	"strings"
	"testing"
	"time"
)

func TestProgressInALogIsSparse(t *testing.T) {
	var log strings.Builder
	c, clock := newConsole(&log, false), time.Unix(0, 0)
	c.now = func() time.Time { return clock }
	c.Start("denoising", 3600)
	for range 3600 {
		clock = clock.Add(time.Second)
		c.Advance()
	}
	c.End()
	lines := strings.Split(log.String(), "\n")
	if lines[0] != "denoising" || lines[1] != "denoising: 0%, 59m50s left" || len(lines) < 20 || len(lines) > 50 {
		t.Errorf("an hour's log:\n%s", &log)
	}
}
