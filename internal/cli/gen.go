package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
	"cosmos/internal/sys/wait"
	"cosmos/internal/video/output"
)

func newGenCommand() *cobra.Command {
	gen := group("gen", "Generate an image or a clip")
	gen.AddCommand(
		newTaskCommand(settings.Txt2Img, "Generate an image from a prompt", `
  cosmos gen txt2img --prompt "A robot arm stacks red boxes" -o boxes.png
  cosmos gen txt2img --model 14b --aspect 1:1 --count 4 "A harbour at dawn"`),
		newTaskCommand(settings.Video2World, "Generate a clip that continues an image or a video", `
  cosmos gen video2world --image road.jpg --prompt "The car turns left" -o turn.mp4
  cosmos gen video2world --video belt.mp4 --prompt "The belt keeps moving" --num-frames 181`),
		newTaskCommand(settings.Text2World, "Generate an image from a prompt, then a clip that continues it", `
  cosmos gen text2world --prompt "A forklift crosses a warehouse" -o forklift.mp4`),
		newTaskCommand(settings.Action, "Generate a clip from actions, the actions in a clip, or both", `
  cosmos gen action --model cosmos3-edge --mode forward --domain av --image road.jpg --actions turn.csv "Drive" -o turn.mp4
  cosmos gen action --model cosmos3-edge --mode policy --domain droid_lerobot --image desk.jpg "Open the drawer" --save-actions plan.json`),
		newTaskCommand(settings.Transfer, "Generate a clip that follows control videos, such as depth", `
  cosmos gen transfer --model cosmos3-nano --video day.mp4 --control edge "The same street on a rainy night" -o night.mp4`),
	)
	return gen
}

func newTaskCommand(task settings.Task, short, example string) *cobra.Command {
	cmd := &cobra.Command{
		Use:               string(task) + " [PROMPT...]",
		Short:             short,
		Example:           strings.TrimPrefix(example, "\n"),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := addSettingFlags(cmd, task)
	flags.nvidia = addNVIDIAFlags(cmd)
	config := cmd.Flags().String("config", "", "the `PATH` of a YAML file whose keys are these flags' names, or of an output to replay; flags override it")
	dryRun := cmd.Flags().Bool("dry-run", false, "say the device, the download, the memory and the time, and stop")
	guards := addGuardFlags(cmd)
	flags.nvidia.watch(cmd.Flags())
	groupFlagsInHelp(cmd, settings.Common)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		prompts := flags.nvidia.prompts(args, cmd.Flags().Changed("prompt"))
		if len(prompts) > 0 && cmd.Flags().Changed("prompt") {
			return usage.Errorf("%q follows --prompt as an argument of its own; put quotes around the whole prompt", prompts[0])
		}
		layer, err := flags.layer(cmd, prompts...)
		if err != nil {
			return err
		}
		for i, e := range layer {
			if settings.Is(e.Key, settings.Input|settings.PromptFile) {
				e.Values[0] = orStdin(e.Values[0])
			} else if e.Key == "seed" {
				layer[i].Values = strings.Split(strings.Trim(e.Values[0], "[]"), ",")
			}
		}
		file, err := readConfig(cmd, *config, task)
		if err != nil {
			return err
		}
		caption, note := findCaption(layer, file.Layer)
		s, err := wait.For(cmd.Context(), settings.Request{Task: task, Layers: []settings.Layer{caption, file.Layer, layer}, Identify: identifier(cmd)}.Resolve)
		if err != nil {
			return err
		}
		if err := s.CheckUsed(layer); err != nil {
			return err
		}
		console := newConsole(cmd.ErrOrStderr(), s.Quiet)
		if note != "" {
			console.Note(note)
		}
		for _, doubt := range doubts(s, prompts, layer) {
			console.Warn(doubt)
		}
		return generate(cmd, s, *config, file, guards, *dryRun)
	}
	return cmd
}

// findCaption gives an input that comes with no prompt the caption beside it, or else an empty prompt. The note says which.
func findCaption(flags, file settings.Layer) (caption settings.Layer, note string) {
	given := slices.Concat(flags, file)
	i := slices.IndexFunc(given, func(e settings.Entry) bool { return (e.Key == "image" || e.Key == "video") && len(e.Values) == 1 })
	if i < 0 || slices.ContainsFunc(given, func(e settings.Entry) bool { return e.Key == "prompt" || e.Key == "prompt-file" }) {
		return nil, ""
	}
	input := given[i].Values[0]
	full, _ := settings.ExpandHome(input) // resolving will explain
	reason := input + " has no .txt of the same name beside it"
	if path := settings.Caption(full); path != "" {
		if _, err := settings.ReadPrompt(path); !errors.Is(err, settings.ErrEmptyPrompt) {
			return settings.Layer{{Key: "prompt-file", Values: []string{path}}}, "the prompt is the caption in " + path
		}
		reason = path + " is empty"
	}
	return settings.Layer{{Key: "prompt", Values: []string{""}, Origin: settings.Origin{BuiltIn: true}}},
		fmt.Sprintf("running unprompted, since %s; --prompt says what should happen", reason)
}

// doubts names what is allowed, but more likely a slip that would waste the whole run.
func doubts(s settings.Settings, arguments []string, flags settings.Layer) (found []string) {
	oneWord := func(prompt string) bool { return len(strings.Fields(prompt)) == 1 }
	if i := slices.IndexFunc(arguments, oneWord); i >= 0 && len(arguments) > 1 {
		found = append(found, fmt.Sprintf("each of the %d arguments is a prompt of its own, such as %.40q; for one prompt, put quotes around it",
			len(arguments), arguments[i]))
	}
	if s.Given("prompt") && slices.ContainsFunc(s.Prompts, func(prompt string) bool { return strings.TrimSpace(prompt) == "" }) {
		found = append(found, "a prompt is empty")
	}
	for _, bundle := range []struct{ key, member string }{{"recipe", "sampler"}, {"preset", "width"}} {
		if _, given := flags.Find(bundle.key); given && s.Origin(bundle.member).Recorded {
			found = append(found, fmt.Sprintf("%s spells out its settings, such as %s, and they outrank --%s; delete those that it should set",
				s.Origin(bundle.member).File, bundle.member, bundle.key))
		}
	}
	return found
}

// readConfig reads the file of --config for a task, or for any if that is empty.
func readConfig(cmd *cobra.Command, path string, task settings.Task) (settings.File, error) {
	if path == "" {
		return settings.File{}, nil
	}
	file, err := wait.For(cmd.Context(), func() (settings.File, error) { return readSettings(orStdin(path)) })
	if err != nil {
		return file, err
	}
	if task != "" && file.Task != "" && file.Task != task {
		return file, usage.Errorf("%s is for the task %.40q, not %s; run it with that command of cosmos gen", path, file.Task, task)
	}
	if len(file.Ignored) > 0 {
		newConsole(cmd.ErrOrStderr(), false).Warn(fmt.Sprintf("%s has provenance, so it is an output's record and may not set %s; use flags for that",
			path, strings.Join(file.Ignored, ", ")))
	}
	return file.FindBeside(path), nil
}

// readSettings reads a YAML file, or the record in an output.
func readSettings(path string) (settings.File, error) {
	file, err := settings.ReadFile(path)
	// A pipe cannot be read twice.
	if info, missing := os.Stat(path); err == nil || missing != nil || !info.Mode().IsRegular() && !info.IsDir() {
		return file, err
	}
	if _, recorded, other := readRecord(path); !errors.Is(other, output.ErrNoSettings) {
		return recorded, other
	}
	return file, err
}
