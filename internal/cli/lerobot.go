package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"cosmos/internal/dataset"
	"cosmos/internal/sys/usage"
)

func (m *manifestCommand) addLeRobotFlags() {
	m.Flags().BoolVar(&m.lerobot.Originals, "originals", false, "with --layout lerobot, add the source's own episodes")
	m.Flags().StringVar(&m.lerobot.Source, "source", "", "with --layout lerobot, take only the clips of the batch that ran on this `FOLDER`")
}

func (m *manifestCommand) checkLeRobotFlags() error {
	if m.export.Layout != dataset.LeRobot && (m.lerobot.Originals || m.lerobot.Source != "") {
		return usage.Errorf("--originals and --source are for --export DIR --layout lerobot; add that, or leave them out")
	}
	return nil
}

func (m *manifestCommand) exportLeRobot(set *dataset.Set, console *console) error {
	shown := time.Now()
	m.lerobot.Progress = func(written, of int) {
		if time.Since(shown) > 30*time.Second {
			shown = time.Now()
			console.Note(fmt.Sprintf("%d of %d episodes are written", written, of))
		}
	}
	done, err := set.ExportLeRobot(m.Context(), m.choice, m.export, m.lerobot)
	for _, c := range done.Damaged {
		console.Warn(staleWarning(set, c))
	}
	for _, reason := range slices.Sorted(maps.Keys(done.LeftOut)) {
		names := done.LeftOut[reason]
		some := strings.Join(names[:min(len(names), 3)], ", ")
		if len(names) > 3 {
			some += ", ..."
		}
		console.Warn(fmt.Sprintf("variants left out whole: %d %s (%s)", len(names), reason, some))
	}
	if err != nil {
		return err
	}
	summary := fmt.Sprintf("exported %d episodes: %d variants and %d originals", done.Variants+done.Originals, done.Variants, done.Originals)
	if done.Labelled {
		summary = fmt.Sprintf("exported %d episodes with model-labelled actions", done.Variants)
	}
	if len(done.Sides) > 1 {
		summary += "; " + listCounts(done.Sides)
	}
	console.Note(summary)
	if done.Parts > 0 {
		console.Warn(fmt.Sprintf("%d of them cover only a part of their episode, as after --num-frames, --video-start or --video-end, or where a video was resampled", done.Parts))
	}
	if _, err := fmt.Fprintln(m.OutOrStdout(), m.export.Folder); err != nil || len(done.Damaged) == 0 {
		return err
	}
	return fmt.Errorf("%d damaged clips were left out; delete them and run their batch again, or reject them", len(done.Damaged))
}
