package cli

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"cosmos/internal/atomicfile"
	"cosmos/internal/graph"
	"cosmos/internal/model"
	"cosmos/internal/onnx"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
	"cosmos/internal/tensor"
	"cosmos/internal/usage"
)

// buildSettings are those of gen's settings that shape a graph, or say where things are.
var buildSettings = []string{
	"max-sequence-length", "cond-frames", "width", "height", "aspect", "resolution", "num-frames", "chunk-frames",
	"model", "preset", "revision", "transformer", "text-encoder", "vae", "tokenizer", "image-model", "image-width", "image-height",
	"quiet", "precision", "device", "engine-dir", "cache-dir", "hf-token",
}

func newBuildCommand() *cobra.Command {
	build := group("build", "Build a model's TensorRT engines ahead of time, or write its graphs as ONNX")
	for _, task := range settings.Tasks {
		build.AddCommand(newBuildTaskCommand(task))
	}
	return build
}

func newBuildTaskCommand(task settings.Task) *cobra.Command {
	cmd := &cobra.Command{
		Use:     string(task),
		Short:   fmt.Sprintf("Build what gen %s needs for one model and size", task),
		Example: fmt.Sprintf("  cosmos build %s --model 14b --aspect 1:1\n  cosmos build %[1]s --onnx-only -o onnx", task),
		Args:    arguments(cobra.NoArgs),
	}
	flags := addFlagsOf(cmd, task, func(key settings.Key) bool { return key.Applies(task) && slices.Contains(buildSettings, key.Name) })
	config := cmd.Flags().String("config", "", "the `PATH` of a YAML file of gen's settings; flags override it")
	onnxOnly := cmd.Flags().Bool("onnx-only", false, "write the graphs as ONNX and build nothing; this needs no GPU")
	folder := cmd.Flags().StringP("output", "o", "", "the `FOLDER` for --onnx-only")
	groupFlagsInHelp(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case *onnxOnly && *folder == "":
			return usage.Errorf("--onnx-only needs a folder to write to; give it with -o")
		case !*onnxOnly && *folder != "":
			return usage.Errorf("-o is for --onnx-only; add that, or say where engines go with --engine-dir")
		}
		layer, err := flags.layer(cmd)
		if err != nil {
			return err
		}
		file, err := readConfig(cmd, *config, task)
		if err != nil {
			return err
		}
		// A job must have a prompt and an input, though neither shapes a graph.
		unread := settings.Layer{{Key: "prompt", Values: []string{"any"}}}
		if task == settings.Video2World {
			unread = append(unread, settings.Entry{Key: "image", Values: []string{"any"}})
		}
		s, err := settings.Request{Task: task, Layers: []settings.Layer{file, layer, unread}}.Resolve()
		if err != nil {
			return err
		}
		if *onnxOnly {
			return writeONNX(cmd, s, *folder)
		}
		return buildEngines(cmd, s)
	}
	return cmd
}

// eachGraph visits the graphs of s's jobs, each with the kind of model that it belongs to.
func eachGraph(cmd *cobra.Command, s settings.Settings, visit func(settings.Task, *graph.Graph) error) error {
	precision := tensor.BF16
	if s.Precision == tensor.F32.String() {
		precision = tensor.F32
	}
	jobs := []settings.Settings{s}
	if s.Task == settings.Text2World {
		jobs = []settings.Settings{s.FirstFrame(), s}
	}
	graphs := make([][]*graph.Graph, len(jobs))
	for i, s := range jobs {
		m, err := model.Outline(cmd.Context(), s, hubOptions(cmd, s))
		if err != nil {
			return err
		}
		defer m.Close()
		graphs[i] = pipeline.Graphs(m, s, precision)
	}
	for i, s := range jobs {
		for _, g := range graphs[i] {
			if err := visit(s.Task.ModelTask(), g); err != nil {
				return err
			}
		}
	}
	return nil
}

func writeONNX(cmd *cobra.Command, s settings.Settings, folder string) error {
	return eachGraph(cmd, s, func(kind settings.Task, g *graph.Graph) error {
		models, err := onnx.Standard.Export(g)
		if err != nil {
			return err
		}
		for i, m := range models {
			name := g.Name
			if len(models) > 1 {
				name += fmt.Sprintf(".%dof%d", i+1, len(models))
			}
			path := filepath.Join(folder, string(kind), name+".onnx")
			err := atomicfile.Write(path, func(w io.Writer) error {
				_, err := w.Write(m.Proto)
				return err
			})
			if err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), path)
		}
		return nil
	})
}

func buildEngines(cmd *cobra.Command, s settings.Settings) error {
	kind, number, _ := strings.Cut(s.Device, ":")
	switch {
	case kind != settings.Auto && kind != "tensorrt":
		return s.Errorf("device", "%s has no engines; give tensorrt, or tensorrt:1 for the second GPU", s.Device)
	case engineFolder(s) == "":
		return usage.Errorf("there is no home folder to keep engines in; give --engine-dir")
	}
	m, err := newMachine(cmd, s)
	if err != nil {
		return err
	}
	ordinal, _ := strconv.Atoi(number)
	gpu, err := m.open(cmd.Context(), ordinal)
	if err != nil {
		return fmt.Errorf("%w; engines are built on the kind of GPU that will run them, and only --onnx-only needs none", err)
	}
	device, err := m.newTensorRT(gpu, false)
	if err != nil {
		return err
	}
	return eachGraph(cmd, s, func(_ settings.Task, g *graph.Graph) error {
		path, err := device.Build(cmd.Context(), g)
		if err == nil {
			fmt.Fprintln(cmd.OutOrStdout(), path)
		}
		return err
	})
}
