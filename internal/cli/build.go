package cli

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"cosmos/internal/atomicfile"
	"cosmos/internal/graph"
	"cosmos/internal/machine"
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
	cmd := &cobra.Command{
		Use:   "build [txt2img|video2world|text2world]",
		Short: "Build a model's TensorRT engines ahead of time, or write its graphs as ONNX",
		Long: `Build the TensorRT engines that gen needs for one model and size, and print their files.
With no task, that is all that the model can do. A released model is not downloaded.`,
		Example:   "  cosmos build\n  cosmos build video2world --model 14b --aspect 1:1\n  cosmos build --onnx-only -o onnx",
		ValidArgs: []string{string(settings.Txt2Img), string(settings.Video2World), string(settings.Text2World)},
		Args:      arguments(cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs)),
	}
	flags := addFlagsOf(cmd, "", func(key settings.Key) bool { return slices.Contains(buildSettings, key.Name) })
	config := cmd.Flags().String("config", "", "the `PATH` of a YAML file of gen's settings; flags override it")
	onnxOnly := cmd.Flags().Bool("onnx-only", false, "write the graphs as ONNX and build nothing; this needs no GPU")
	folder := cmd.Flags().StringP("output", "o", "", "the `FOLDER` for --onnx-only")
	groupFlagsInHelp(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case *onnxOnly && *folder == "":
			return usage.Errorf("--onnx-only needs a folder to write to; give it with -o")
		case !*onnxOnly && *folder != "":
			return usage.Errorf("-o is for --onnx-only; add that, or say where engines go with --engine-dir")
		}
		task := settings.Task(strings.Join(args, ""))
		layer, err := flags.layer(cmd)
		if err != nil {
			return err
		}
		file, err := readConfig(cmd, *config, task)
		if err != nil {
			return err
		}
		jobs, err := jobsToBuild(cmd, task, file.Layer, layer)
		if err != nil {
			return err
		}
		if *onnxOnly {
			return writeONNX(cmd, jobs, *folder)
		}
		return buildEngines(cmd, jobs)
	}
	return cmd
}

// jobsToBuild returns a job for each model that a task uses or, with no task, for each kind that --model has.
func jobsToBuild(cmd *cobra.Command, task settings.Task, file, flags settings.Layer) (jobs []settings.Settings, err error) {
	request := func(t settings.Task) settings.Request {
		// A job must have a prompt and an input, though neither shapes a graph.
		unread := settings.Layer{{Key: "prompt", Values: []string{"any"}}, {Key: "image", Values: []string{"any"}}}.For(t)
		if task == "" {
			return settings.Request{Task: t, Layers: []settings.Layer{file.For(t), flags.For(t), unread}}
		}
		return settings.Request{Task: t, Layers: []settings.Layer{file, flags, unread}}
	}
	if task != "" {
		s, err := request(task).Resolve()
		if task == settings.Text2World {
			jobs = append(jobs, s.FirstFrame())
		}
		return append(jobs, s), err
	}

	s, err := request(settings.Txt2Img).Fold()
	if err != nil { // as with a preset for clips
		if s, err = request(settings.Video2World).Fold(); err != nil {
			return nil, err
		}
	}
	tasks, err := model.Tasks(cmd.Context(), s, hubOptions(cmd, s))
	for i := 0; err == nil && i < len(tasks); i++ {
		s, err = request(tasks[i]).Resolve()
		jobs = append(jobs, s)
	}
	return jobs, err
}

// eachGraph visits the jobs' graphs, each with the kind of model that it belongs to. It opens all the models first.
func eachGraph(cmd *cobra.Command, jobs []settings.Settings, visit func(settings.Task, *graph.Graph) error) error {
	precision := tensor.BF16
	if jobs[0].Precision == tensor.F32.String() {
		precision = tensor.F32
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

func writeONNX(cmd *cobra.Command, jobs []settings.Settings, folder string) error {
	return eachGraph(cmd, jobs, func(kind settings.Task, g *graph.Graph) error {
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

func buildEngines(cmd *cobra.Command, jobs []settings.Settings) error {
	s := jobs[0]
	if kind, _, _ := strings.Cut(s.Device, ":"); kind != settings.Auto && kind != "tensorrt" {
		return s.Errorf("device", "%s has no engines; give tensorrt, or tensorrt:1 for the second GPU", s.Device)
	}
	var graphs []*graph.Graph
	err := eachGraph(cmd, jobs, func(_ settings.Task, g *graph.Graph) error {
		graphs = append(graphs, g)
		return nil
	})
	if err != nil {
		return err
	}
	listed := map[string]bool{} // the models share T5's
	return machine.BuildEngines(cmd.Context(), machineOptions(cmd, s), graphs, func(path string) {
		if !listed[path] {
			listed[path] = true
			fmt.Fprintln(cmd.OutOrStdout(), path)
		}
	})
}
