package cli

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"cosmos/internal/job"
	"cosmos/internal/settings"
)

// announce says what so many jobs like s will take, before any download or long work.
func announce(env job.Environment, s settings.Settings, jobs int, forecast job.Forecast) {
	what := fmt.Sprintf("%dx%d", s.Width, s.Height)
	if s.Frames > 1 {
		what += fmt.Sprintf(", %d frames", s.Frames)
	}
	if jobs > 1 {
		what = fmt.Sprintf("%d outputs of %s", jobs, what)
	}
	env.Observer.Note(fmt.Sprintf("%s: %s, on %s in %s", s.Model, what, env.Device.Name(), env.Precision))
	if forecast.DownloadBytes > 0 {
		env.Observer.Note(fmt.Sprintf("to download first: about %s, from %s", humanize.Bytes(uint64(forecast.DownloadBytes)), strings.Join(forecast.Repos, " and ")))
	}
	env.Observer.Note(fmt.Sprintf("this needs about %s of memory, and will take about %s",
		humanize.Bytes(uint64(forecast.MemoryBytes)), roughly(forecast.LoadSeconds+float64(jobs)*(forecast.Seconds-forecast.LoadSeconds))))
}

// roughly writes a time with no more digits than a forecast deserves.
func roughly(seconds float64) string {
	switch {
	case seconds < 1.5:
		return "a second"
	case seconds < 100:
		return fmt.Sprintf("%.0f seconds", seconds)
	case seconds < 100*60:
		return fmt.Sprintf("%.0f minutes", seconds/60)
	case seconds < 48*3600:
		return fmt.Sprintf("%.0f hours", seconds/3600)
	}
	return fmt.Sprintf("%.0f days", seconds/(24*3600))
}
