package cli

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

// nvidiaFlags are those of NVIDIA's TensorRT demo that are not just another name for one of ours.
type nvidiaFlags struct {
	counts  [len(countAliases)]int
	bf16    bool
	version string
	// The demo's --negative-prompt takes all the arguments up to the next flag. They are those from index from, up to to.
	from, to  int
	negatives []string
}

// countAliases are the four ways in which the demo asks for more outputs. They multiply.
var countAliases = [...]string{"num-images-per-prompt", "num-videos-per-prompt", "batch-size", "batch-count"}

func addNVIDIAFlags(cmd *cobra.Command) *nvidiaFlags {
	d, set := &nvidiaFlags{from: -1}, cmd.Flags()
	for i, name := range countAliases {
		set.IntVar(&d.counts[i], name, 1, "")
	}
	set.BoolVar(&d.bf16, "bf16", false, "")
	set.StringVar(&d.version, "version", "", "")
	set.String("onnx-dir", "", "")
	for _, name := range append(countAliases[:], "bf16", "version", "onnx-dir") {
		set.Lookup(name).Hidden = true
	}
	return d
}

// watch notes which arguments follow --negative-prompt. It comes after the last flag is added.
func (d *nvidiaFlags) watch(set *pflag.FlagSet) {
	set.VisitAll(func(f *pflag.Flag) {
		f.Value = watched{f.Value, func() {
			switch {
			case f.Name == "negative-prompt":
				d.from, d.to = set.NArg(), -1
			case d.to < 0:
				d.to = set.NArg()
			}
		}}
	})
}

type watched struct {
	pflag.Value
	onSet func()
}

func (w watched) Set(text string) error {
	w.onSet()
	return w.Value.Set(text)
}

// prompts returns the arguments that are not further negative prompts. With no prompt before --negative-prompt, that is all.
func (d *nvidiaFlags) prompts(args []string, hasPrompt bool) []string {
	if d.to < 0 {
		d.to = len(args)
	}
	if d.from < 0 || d.from == 0 && !hasPrompt {
		return args
	}
	d.negatives = args[d.from:d.to]
	return slices.Concat(args[:d.from], args[d.to:])
}

// apply returns the flags' layer with what the demo's flags add to it.
func (d *nvidiaFlags) apply(cmd *cobra.Command, layer settings.Layer) (settings.Layer, error) {
	set := func(key string, values ...string) {
		layer = append(slices.DeleteFunc(layer, func(e settings.Entry) bool { return e.Key == key }), settings.Entry{Key: key, Values: values})
	}
	if _, given := layer.Find("precision"); d.bf16 && !given {
		set("precision", "bf16")
	}
	if _, given := layer.Find("model"); given && d.version != "" {
		return nil, usage.Errorf("--version and --model both name the model; keep one")
	} else if d.version != "" {
		set("model", d.version)
	}
	if first, _ := layer.Find("negative-prompt"); len(d.negatives) > 0 {
		set("negative-prompts", append(first.Values, d.negatives...)...)
	}
	if cmd.Flags().Changed("onnx-dir") {
		newConsole(cmd.ErrOrStderr(), false).Warn("--onnx-dir stays empty, since engines are built with no ONNX file; cosmos build --onnx-dir writes those")
	}

	for i, name := range countAliases {
		if !cmd.Flags().Changed(name) {
			continue
		}
		sofar := 1
		if count, given := layer.Find("count"); given {
			var err error
			if sofar, err = strconv.Atoi(count.Values[0]); err != nil {
				break // resolving will explain
			}
		}
		if d.counts[i] < 1 {
			return nil, usage.Errorf("--%s must be 1 or more, not %d", name, d.counts[i])
		}
		set("count", fmt.Sprintf("%.0f", float64(sofar)*float64(d.counts[i])))
	}
	return layer, nil
}

// nvidiaOnly says what takes the place of each of the demo's flags that cosmos lacks.
var nvidiaOnly = []struct {
	flags  []string
	answer string
}{
	{[]string{"fp8", "fp4", "int8", "quantization-level"},
		"for 8-bit arithmetic, give --quantize int8. A checkpoint in fp8 loads as it is"},
	{[]string{"torch-inference", "torch-fallback"}, "there is no PyTorch; --device cuda runs without TensorRT"},
	{[]string{"onnx-export-only"}, "use cosmos build --onnx-only -o FOLDER"},
	{[]string{"onnx-opset", "custom-onnx-paths", "download-onnx-models", "custom-engine-paths"}, "cosmos writes its own models and engines; remove it"},
	{[]string{"build-static-batch", "build-dynamic-shape"}, "each size has its own engines; remove it"},
	{[]string{"build-enable-refit"}, "weights are an engine's inputs, so nothing needs a refit; remove it"},
	{[]string{"optimization-level", "build-all-tactics", "timing-cache"}, "TensorRT's defaults are used, with a cache beside the engines; remove it"},
}

// explainNVIDIAFlag returns nil unless the flag is one of those.
func explainNVIDIAFlag(name string) error {
	for _, row := range nvidiaOnly {
		if slices.Contains(row.flags, name) {
			return usage.Errorf("--%s is a flag of NVIDIA's TensorRT demo, but %s", name, row.answer)
		}
	}
	return nil
}
