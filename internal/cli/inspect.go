package cli

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"gopkg.in/yaml.v3"

	"cosmos/internal/job"
	"cosmos/internal/model"
	"cosmos/internal/settings"
	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/usage"
	"cosmos/internal/video/output"
)

func newInspectCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "inspect FILE",
		Short: "Print an output's settings, or say what a checkpoint is",
		Example: "  cosmos inspect boxes.png > boxes.yaml\n  cosmos gen txt2img --config boxes.yaml\n" +
			"  cosmos inspect model-480p-10fps.pt",
		Args: arguments(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			text, err := inspect(args[0])
			if err == nil {
				_, err = cmd.OutOrStdout().Write(text)
			}
			return err
		},
	}
}

func inspect(path string) ([]byte, error) {
	if _, err := os.Stat(path); err != nil && settings.FindPreset(path) != nil {
		return nil, usage.Errorf("%s is a model's name, and inspect takes a file or a folder, such as cosmos pull prints", path)
	}
	record, _, err := readRecord(path)
	if !errors.Is(err, output.ErrNoSettings) {
		return record, err
	}
	var documents [][]byte
	for _, each := range modelsIn(path) {
		description, err := model.Formats.Describe(each)
		if err != nil {
			return nil, fmt.Errorf("no settings of cosmos are recorded in %s, and as a checkpoint: %w", path, err)
		}
		text, err := yaml.Marshal(description)
		if err != nil {
			return nil, err
		}
		documents = append(documents, text)
	}
	return bytes.Join(documents, []byte("---\n")), nil
}

// modelsIn returns the folders in path that are named after tasks, as --model takes them, or else path itself.
func modelsIn(path string) (models []string) {
	for _, task := range []settings.Task{settings.Txt2Img, settings.Video2World} {
		if folder := filepath.Join(path, string(task)); atomicfile.IsFolder(folder) {
			models = append(models, folder)
		}
	}
	if models == nil {
		return []string{path}
	}
	return models
}

// readRecord returns the settings that an output holds, as text and parsed. Anyone may have
// written them, so they must have the provenance that keeps --config from trusting them.
func readRecord(path string) ([]byte, settings.File, error) {
	record, err := job.Record(path)
	if err != nil {
		return nil, settings.File{}, err
	}
	file, err := settings.Parse(path, record)
	switch {
	case err != nil:
	case !file.Recorded || !slices.Contains(settings.Tasks, file.Task):
		err = usage.Errorf("the settings in %s lack a task or provenance, so cosmos did not write them", path)
	case len(file.Ignored) > 0:
		err = usage.Errorf("the settings in %s set %s, so cosmos did not write them", path, strings.Join(file.Ignored, ", "))
	}
	return record, file, err
}
