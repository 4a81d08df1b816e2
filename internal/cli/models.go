package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"cosmos/internal/model"
	"cosmos/internal/model/hub"
	"cosmos/internal/settings"
)

// A modelLine is what models --json prints for a named model. Scripts rely on these names.
type modelLine struct {
	Name   string                        `json:"name"`
	Family string                        `json:"family"`
	Tasks  []settings.Task               `json:"tasks"`
	Sizes  map[settings.Task]defaultSize `json:"sizes"`
	Repos  []string                      `json:"repositories"`
	// DownloadBytes is for all its tasks, from the networks' shapes, whatever is here already.
	DownloadBytes int64  `json:"download_bytes"`
	Licence       string `json:"licence"`
	Gated         bool   `json:"gated"`
	Here          bool   `json:"here"`
}

type defaultSize struct {
	Width  int     `json:"width"`
	Height int     `json:"height"`
	Frames int     `json:"frames"`
	FPS    float64 `json:"fps,omitempty"`
}

func newModelsCommand() *cobra.Command {
	var asJSON bool
	remote := hub.Options{Offline: true}
	cmd := &cobra.Command{
		Use:   "models",
		Short: "List the models that --model can name",
		Long: `List the named models, with their tasks, default sizes, downloads and licences.
A gated one needs a token, and its licence accepted on huggingface.co.`,
		Args: arguments(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			var lines []modelLine
			for _, name := range settings.Presets() {
				line, err := describeModel(cmd, name, remote)
				if err != nil {
					return err
				}
				lines = append(lines, line)
			}
			slices.SortStableFunc(lines, func(a, b modelLine) int { return cmp.Compare(a.Family, b.Family) })
			if !asJSON {
				return printModels(cmd.OutOrStdout(), lines)
			}
			for _, line := range lines {
				if err := json.NewEncoder(cmd.OutOrStdout()).Encode(line); err != nil {
					return err
				}
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a line of JSON for each model")
	cmd.Flags().StringVar(&remote.CacheDir, "cache-dir", "", "the `folder` of downloaded models (default: Hugging Face's cache)")
	return cmd
}

func describeModel(cmd *cobra.Command, name string, remote hub.Options) (modelLine, error) {
	family, presets := settings.FamilyOf(name), settings.FindPreset(name)
	line := modelLine{Name: name, Family: family.Title, Licence: family.Licence, Sizes: map[settings.Task]defaultSize{}, Repos: []string{}, Here: true}
	for _, task := range family.Tasks {
		if preset, ok := presets[task.ModelTask()]; ok && preset.Does(task) {
			line.Tasks = append(line.Tasks, task)
		}
	}
	parts := map[string]int64{}
	for _, task := range slices.Sorted(maps.Keys(presets)) {
		s, err := settings.Request{Task: task, Layers: []settings.Layer{{{Key: "model", Values: []string{name}}}}}.Fold()
		if err != nil {
			return line, err
		}
		preset := presets[task]
		line.Sizes[task], line.Gated = defaultSize{s.Width, s.Height, s.Frames, s.FPS}, line.Gated || preset.Gated
		if preset.BuiltIn {
			line.Licence = "that of cosmos"
			continue
		}
		m, err := model.Outline(cmd.Context(), s, remote)
		if err != nil {
			return line, err
		}
		networks, err := m.Remotes(s, remote)
		if err = cmp.Or(err, m.Close()); err != nil {
			return line, err
		}
		for _, n := range networks {
			parts[n.ID], line.Here = n.Bytes, line.Here && n.Here
			if !slices.Contains(line.Repos, n.Repo) {
				line.Repos = append(line.Repos, n.Repo)
			}
		}
	}
	for _, bytes := range parts {
		line.DownloadBytes += bytes
	}
	return line, nil
}

func printModels(w io.Writer, lines []modelLine) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for i, line := range lines {
		if i == 0 || line.Family != lines[i-1].Family {
			fmt.Fprintf(table, "%s%s (%s)\n", strings.Repeat("\n", min(i, 1)), line.Family, line.Licence)
		}
		var makes []string
		for _, task := range slices.Sorted(maps.Keys(line.Sizes)) {
			if size := line.Sizes[task]; task == settings.Txt2Img {
				makes = append(makes, fmt.Sprintf("%dx%d", size.Width, size.Height))
			} else {
				makes = append(makes, fmt.Sprintf("%dx%dx%d", size.Width, size.Height, size.Frames))
			}
		}
		state := []string{humanize.Bytes(uint64(line.DownloadBytes))}
		switch {
		case len(line.Repos) == 0:
			state = []string{"built in"}
		case line.Here:
			state = append(state, "here")
		case line.Gated:
			state = append(state, "gated")
		}
		fmt.Fprintf(table, "  %s\t%s\t%s\n", line.Name, strings.Join(makes, ", "), strings.Join(state, ", "))
	}
	fmt.Fprintln(table, "\nWxH is the default picture (txt2img), and WxHxFRAMES the default clip.\n--json lists each model's tasks and repositories.")
	return table.Flush()
}
