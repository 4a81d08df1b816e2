package cli

import (
	"context"
	"fmt"
	"image"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cosmos/internal/dataset/prep"
	"cosmos/internal/job"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model"
	"cosmos/internal/model/llm/vision"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

type prepOptions struct {
	job                     prep.Job
	preset                  string
	join, latents, features bool
	blank                   prep.Extent
	prompts                 []string

	presettable *pflag.FlagSet
	machine     *settingFlags
}

func newPrepCommand() *cobra.Command {
	o := prepOptions{job: prep.Job{Settings: prep.Defaults()}}
	cmd := &cobra.Command{
		Use:   "prep INPUT... -o DIR",
		Short: "Turn videos and pictures into batches of tensors or latents",
		Long: `Write each INPUT, a video, GIF, picture or folder of pictures, to DIR as tensors:
000000.safetensors and so on, one file a batch, and manifest.jsonl, one line a sample.
Flags override the preset, and the preset overrides the defaults shown here.`,
		Example: `  cosmos prep clips/*.mp4 -o data --preset vae --latents
  cosmos prep clips/*.mp4 -o data --preset grey --count 16
  cosmos prep before.png after.png -o pair --join --prompt "The door opens"`,
		RunE: o.run,
	}
	f := cmd.Flags()
	f.StringVarP(&o.job.Folder, "output", "o", "", "write to the folder `DIR`")
	f.StringVar(&o.preset, "preset", "vae", "a YAML file of settings, or the `NAME` "+strings.Join(prep.Presets(), ", "))
	f.BoolVar(&o.join, "join", false, "take the inputs, which are pictures, as the frames of one clip")
	f.Func("blank", "add a black clip of `WxHxFRAMES`", parseInto(&o.blank, parseExtent))
	f.BoolVar(&o.latents, "latents", false, "add the posterior of the VAE of --model")
	f.BoolVar(&o.features, "vision-features", false, "add the features of a Qwen2.5-VL vision tower")
	f.StringArrayVar(&o.prompts, "prompt", nil, "the `TEXT` in the manifest: one for all clips, or one for each")
	f.StringArrayVar(&o.job.References, "reference", nil, "list this `PICTURE` among each sample's inputs; may repeat")
	f.Func("target", "describe a target of `WxHxFRAMES`, in place of the sample's own", parseInto(&o.job.Target, parseExtent))
	o.presettable = prepSettingFlags(&o.job.Settings)
	f.AddFlagSet(o.presettable)
	o.machine = addSettingFlags(cmd, settings.Video2World, "model", "vae", "text-encoder", "quiet", "precision", "device", "threads", "cache-dir", "hf-token")
	_ = cmd.RegisterFlagCompletionFunc("preset", cobra.FixedCompletions(prep.Presets(), cobra.ShellCompDirectiveDefault)) // the flag exists
	groupFlagsInHelp(cmd, settings.Common)
	return cmd
}

// prepSettingFlags returns the flags that are also the keys of a preset.
func prepSettingFlags(s *prep.Settings) *pflag.FlagSet {
	f := &pflag.FlagSet{}
	f.IntVar(&s.Count, "count", 0, "take `N` frames, evenly spread from the first to the last")
	f.Float64Var(&s.FPS, "fps", 0, "take 4k+1 frames that span a video at about this `RATE`")
	f.IntVar(&s.MinFrames, "min-frames", 0, "with --fps: repeat the last frame up to 4k+1, where 4k is at least `M`")
	f.IntVar(&s.MaxFrames, "max-frames", 0, "with --fps: keep the first 4k+1, where 4k is at most `M`")
	f.Func("size", "stretch the frames to `WxH`", parseInto(&s.Size, parseSizeOrZero))
	f.IntVar(&s.MaxSize, "max-size", 0, "shrink until the longer edge is at most `N`")
	f.IntVar(&s.MinSize, "min-size", 0, "enlarge until the shorter edge is at least `N`")
	f.IntVar(&s.Stride, "stride", 0, "round both edges to a multiple of `N`")
	f.StringVar(&s.Filter, "filter", s.Filter, "resize with `bilinear|bicubic|lanczos`")
	f.Func("crop", "then keep the middle `WxH`", parseInto(&s.Crop, parseSizeOrZero))
	f.IntVar(&s.Window, "window", 0, "cut samples of `N` frames from each clip")
	f.IntVar(&s.Windows, "windows", s.Windows, "cut `N` evenly spaced windows")
	f.Func("brightness", "make a sample for each factor in `LIST`, such as 0.8,1,1.2", parseInto(&s.Brightness, parseNumbers))
	f.Func("mean", "subtract this `LIST` of 1 or 3 numbers from values in [0, 1]", parseInto(&s.Mean, parseNumbers))
	f.Func("std", "then divide by this `LIST`", parseInto(&s.Std, parseNumbers))
	f.BoolVar(&s.Grey, "grey", false, "then make one channel of the three")
	f.StringVar(&s.DType, "dtype", s.DType, "store `fp32|bf16|fp16`")
	f.IntVar(&s.BatchSize, "batch-size", s.BatchSize, "put `N` samples in a file, padded to the longest")
	f.IntVar(&s.CacheSize, "cache-size", s.CacheSize, "decode up to `N` samples ahead")
	f.BoolVar(&s.Shuffle, "shuffle", false, "draw each sample at random from --cache-size of them")
	f.Uint64Var(&s.Seed, "seed", 0, "seed --shuffle with `N`")
	f.VisitAll(func(flag *pflag.Flag) { flag.Annotations = map[string][]string{groupAnnotation: {"Preset"}} })
	return f
}

// prepConflicts lists, for a key of a preset, the flags that conflict with it and so override it.
var prepConflicts = map[string][]string{
	"count": {"fps"}, "fps": {"count"}, "min-frames": {"count", "fps=0"}, "max-frames": {"count", "fps=0"},
	"size": {"max-size", "min-size", "stride"}, "max-size": {"size"}, "min-size": {"size"}, "stride": {"size"},
	"windows": {"window=0"},
}

// applyPreset sets what the command line left open.
func (o *prepOptions) applyPreset() error {
	entries, err := prep.ReadPreset(o.preset)
	if err != nil {
		return err
	}
	var keys []string
	given := map[string]bool{} // as both "key" and "key=value"
	o.presettable.VisitAll(func(flag *pflag.Flag) {
		keys = append(keys, flag.Name)
		given[flag.Name], given[flag.Name+"="+flag.Value.String()] = flag.Changed, flag.Changed
	})
	for _, e := range entries {
		flag := o.presettable.Lookup(e.Key)
		if flag == nil {
			return usage.Errorf("%s:%d: unknown key %.40q; %s", o.preset, e.Line, e.Key, usage.Suggest(e.Key, keys, "%q", "see cosmos prep --help"))
		}
		if given[e.Key] || slices.ContainsFunc(prepConflicts[e.Key], func(other string) bool { return given[other] }) {
			continue
		}
		if flag.Value.Set(e.Value) != nil {
			return usage.Errorf("%s:%d: %s cannot be %.40q; see --%[3]s in cosmos prep --help", o.preset, e.Line, e.Key, e.Value)
		}
	}
	o.job.Filter, o.job.DType = strings.ToLower(o.job.Filter), strings.ToLower(o.job.DType)
	return nil
}

func (o *prepOptions) inputs(paths []string) (inputs []prep.Input, err error) {
	for i := range paths {
		paths[i] = orStdin(paths[i])
	}
	clipLength := 1
	if o.join {
		clipLength = max(len(paths), 1)
	}
	for clip := range slices.Chunk(paths, clipLength) {
		inputs = append(inputs, prep.Input{Paths: clip})
	}
	if o.blank != (prep.Extent{}) {
		inputs = append(inputs, prep.Input{Blank: o.blank})
	}
	switch {
	case len(inputs) == 0:
		return nil, usage.Errorf("prep needs an input; name a video, a picture or a folder, or add --blank WxHxFRAMES")
	case len(o.prompts) > 1 && len(o.prompts) != len(inputs):
		return nil, usage.Errorf("there are %d prompts for %d clips; give one for all, or one for each", len(o.prompts), len(inputs))
	}
	for i := 0; i < len(inputs) && len(o.prompts) > 0; i++ {
		inputs[i].Prompt = o.prompts[i%len(o.prompts)]
	}
	return inputs, nil
}

func (o *prepOptions) check(cmd *cobra.Command, paths []string) (s settings.Settings, err error) {
	if o.job.Inputs, err = o.inputs(paths); err != nil {
		return s, err
	}
	if o.job.Folder == "" {
		return s, usage.Errorf("prep needs a folder to write to; add -o DIR")
	}
	given := cmd.Flags().Changed
	switch {
	case !o.latents && (given("vae") || given("model") && !o.features):
		return s, usage.Errorf("--model and --vae are used only for --latents, and --model for --vision-features; add that, or leave them out")
	case !o.features && given("text-encoder"):
		return s, usage.Errorf("--text-encoder is used only for --vision-features; add that, or leave it out")
	}
	if err := o.applyPreset(); err != nil {
		return s, err
	}
	if err := o.job.Check(); err != nil {
		return s, err
	}
	layer, err := o.machine.layer(cmd)
	if err != nil {
		return s, err
	}
	if o.features && !given("model") {
		layer = append(layer, settings.Entry{Key: "model", Values: []string{model.DefaultVisionModel}})
	}
	return settings.Request{Task: settings.Video2World, Layers: []settings.Layer{layer}, Identify: identifier(cmd)}.Fold()
}

func (o *prepOptions) run(cmd *cobra.Command, args []string) error {
	s, err := o.check(cmd, args)
	if err != nil {
		return err
	}
	var env job.Environment
	if o.latents || o.features {
		if env, err = newEnvironment(cmd, s); err != nil {
			return err
		}
	}
	if o.features {
		tower, err := model.OpenVision(cmd.Context(), s, env.Hub)
		if err != nil {
			return err
		}
		defer tower.Weights.Close()
		o.job.Vision = vision.NewTower(tower.Config, tower.Weights, env.Device, env.Precision)
		defer o.job.Vision.Close()
	}
	if o.latents {
		closeVAE, err := o.openVAE(cmd, s, env)
		if err != nil {
			return err
		}
		defer closeVAE()
	} else {
		o.job.Progress = newConsole(cmd.ErrOrStderr(), s.Quiet)
	}
	paths, err := o.job.Run(cmd.Context())
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), strings.Join(paths, "\n"))
	return err
}

// openVAE gives the job its encoder, which shows the progress of each sample.
func (o *prepOptions) openVAE(cmd *cobra.Command, s settings.Settings, env job.Environment) (closeVAE func(), err error) {
	m, err := model.OpenVAE(cmd.Context(), s, env.Hub)
	if err != nil {
		return nil, err
	}
	p, begun := pipeline.New(m, env.Device, env.Precision, &pipeline.Monitor{Observer: env.Observer}), 0
	o.job.Scale = m.VAE.Config.Scale()
	o.job.Encode = func(ctx context.Context, pixels tensor.Tensor) (tensor.Tensor, error) {
		begun++
		env.Observer.Note(fmt.Sprintf("sample %d of %d", begun, o.job.Samples()))
		return p.Encode(ctx, pixels)
	}
	return func() {
		p.Close()
		m.Close()
	}, nil
}

// parseInto makes the parser of a flag whose last value wins.
func parseInto[T any](value *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*value, err = parse(text)
		return err
	}
}

func parseSizeOrZero(text string) (image.Point, error) {
	if text == "0" {
		return image.Point{}, nil
	}
	return parseFrameSize(text)
}

func parseExtent(text string) (prep.Extent, error) {
	if parts := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune("xX× ", r) }); len(parts) == 3 {
		size, err := parseFrameSize(parts[0] + "x" + parts[1])
		if frames, _ := strconv.Atoi(parts[2]); err == nil && frames > 0 {
			return prep.Extent{Size: size, Frames: frames}, nil
		}
	}
	return prep.Extent{}, fmt.Errorf("%q is not a width, a height and a number of frames, such as 624x352x81", text)
}

func parseNumbers(text string) (numbers []float64, err error) {
	err = appendEach(&numbers, func(item string) (float64, error) {
		number, err := strconv.ParseFloat(item, 64)
		if err != nil {
			return 0, fmt.Errorf("%q is not a number, such as 0.5", item)
		}
		return number, nil
	})(text)
	return numbers, err
}
