package cli

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"cosmos/internal/job"
	"cosmos/internal/settings"
)

// announce says what the jobs of s will take, before any download or long work.
func announce(cmd *cobra.Command, s settings.Settings, env job.Environment) (job.Forecast, error) {
	forecaster := job.NewForecaster(env)
	defer forecaster.Close()
	forecast, err := forecaster.Forecast(cmd.Context(), s)
	if err != nil {
		return forecast, err
	}

	jobs, what := 0, fmt.Sprintf("%dx%d", s.Width, s.Height)
	for range job.Expand(s) {
		jobs++
	}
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
		humanize.Bytes(uint64(forecast.MemoryBytes)), roughly(float64(jobs)*forecast.Seconds)))
	return forecast, nil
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

// printDryRun prints the outputs that the jobs of s would make.
func printDryRun(cmd *cobra.Command, s settings.Settings, env job.Environment, forecast job.Forecast) (err error) {
	for j := range job.Expand(s) {
		if s.JSON {
			line := plannedLine(j)
			line.Device, line.Precision, line.Forecast = env.Device.Name(), env.Precision.String(), &forecast
			err = json.NewEncoder(cmd.OutOrStdout()).Encode(line)
		} else {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), j.Output)
		}
		if err != nil {
			break
		}
	}
	return err
}

// planForecaster returns a function that forecasts a batch's jobs, and downloads nothing. It gives nil for a job
// whose model is not known or does not fit here, since a list is often checked on another machine than will run it.
func planForecaster(cmd *cobra.Command, s settings.Settings) (forecast func(settings.Settings) *job.Forecast, done func()) {
	s.Quiet = true
	env, err := newEnvironment(cmd, s)
	if err != nil {
		return func(settings.Settings) *job.Forecast { return nil }, func() {}
	}
	env.Hub.Offline = true
	forecaster := job.NewForecaster(env)
	return func(s settings.Settings) *job.Forecast {
		if f, err := forecaster.Forecast(cmd.Context(), s); err == nil {
			return &f
		}
		return nil
	}, func() { forecaster.Close() }
}
