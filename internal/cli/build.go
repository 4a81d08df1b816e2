package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"cosmos/internal/machine"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/onnx"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/usage"
)

func newBuildCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "build [txt2img|video2world|text2world]",
		Short: "Build a model's TensorRT engines, or write its graphs as ONNX",
		Long: `Build the TensorRT engines that gen needs for one model and size, and print their files.
With no task, that is all that the model can do. A released model is not downloaded.`,
		Example:   "  cosmos build\n  cosmos build video2world --model 14b --aspect 1:1\n  cosmos build --compute-capability 8.9\n  cosmos build --onnx-only -o onnx",
		ValidArgs: []string{string(settings.Txt2Img), string(settings.Video2World), string(settings.Text2World)},
		Args:      arguments(cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs)),
	}
	flags := addFlagsOf(cmd, "", func(key settings.Key) bool { return key.Is(settings.Graph | settings.Everywhere) })
	config := cmd.Flags().String("config", "", "the `PATH` of a YAML file of gen's settings; flags override it")
	onnxOnly := cmd.Flags().Bool("onnx-only", false, "write the graphs as ONNX and build nothing; this needs no GPU")
	onnxDir := cmd.Flags().String("onnx-dir", "", "also write the graphs as ONNX to this `FOLDER`")
	output := cmd.Flags().StringP("output", "o", "", "the `FOLDER` for --onnx-only; the same as --onnx-dir")
	var capability computeCapability
	cmd.Flags().Var(&capability, "compute-capability", "build with no GPU, for cards of this `X.Y`, such as 8.9; this needs TensorRT-RTX")
	groupFlagsInHelp(cmd, settings.Common)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		folder := cmp.Or(*onnxDir, *output)
		switch {
		case *onnxOnly && folder == "":
			return usage.Errorf("--onnx-only needs a folder to write to; give it with -o")
		case !*onnxOnly && *output != "":
			return usage.Errorf("-o is for --onnx-only; add that, or say where engines go with --engine-dir")
		case *output != "" && *output != folder:
			return usage.Errorf("-o and --onnx-dir name different folders; give one of them")
		case *onnxOnly && capability != 0:
			return usage.Errorf("--onnx-only builds no engine; leave it out, or leave out --compute-capability")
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
		s := jobs[0]
		if kind, _, _ := strings.Cut(s.Device, ":"); !*onnxOnly && kind != settings.Auto && kind != "tensorrt" {
			return s.Errorf("device", "%s has no engines; give tensorrt, or tensorrt:1 for the second GPU", s.Device)
		}
		graphs, err := graphsOf(cmd, jobs)
		if err == nil && folder != "" {
			err = writeONNX(cmd.OutOrStdout(), graphs, folder)
		}
		if err != nil || *onnxOnly {
			return err
		}
		return buildEngines(cmd, s, int(capability), graphs)
	}
	return cmd
}

// A computeCapability is a flag's value. It is 89 for 8.9.
type computeCapability int

func (*computeCapability) Type() string { return "string" }

func (c *computeCapability) String() string {
	if *c == 0 {
		return ""
	}
	return fmt.Sprintf("%d.%d", *c/10, *c%10)
}

// Set also takes the spellings 89 and sm_89 of NVIDIA's compilers.
func (c *computeCapability) Set(text string) error {
	digits := regexp.MustCompile(`(?i)^(?:sm_?)?(1\d|[3-9])\.?(\d)$`).FindStringSubmatch(strings.TrimSpace(text))
	if digits == nil {
		return errors.New("give a number such as 8.9, as `nvidia-smi --query-gpu=compute_cap --format=csv` prints it")
	}
	n, err := strconv.Atoi(digits[1] + digits[2])
	*c = computeCapability(n)
	return err
}

// jobsToBuild returns a job for each model that a task uses or, with no task, for each kind that --model has.
func jobsToBuild(cmd *cobra.Command, task settings.Task, file, flags settings.Layer) (jobs []settings.Settings, err error) {
	request := func(t settings.Task) settings.Request {
		// A job must have a prompt and an input, though neither shapes a graph.
		unread := settings.Layer{{Key: "prompt", Values: []string{"any"}}, {Key: "image", Values: []string{"any"}}}.For(t)
		if task == "" {
			return settings.Request{Task: t, Layers: []settings.Layer{file.For(t), flags.For(t), unread}, Identify: identifier(cmd)}
		}
		return settings.Request{Task: t, Layers: []settings.Layer{file, flags, unread}, Identify: identifier(cmd)}
	}
	if task != "" {
		s, err := request(task).Resolve()
		if err == nil && s.TwoStage() {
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

// A modelGraph is a graph, with the kind of model that it belongs to.
type modelGraph struct {
	*graph.Graph
	kind settings.Task
}

// graphsOf returns all the graphs that the jobs may run.
func graphsOf(cmd *cobra.Command, jobs []settings.Settings) (graphs []modelGraph, err error) {
	precision := tensor.BF16
	if jobs[0].Precision == tensor.F32.String() {
		precision = tensor.F32
	}
	for _, s := range jobs {
		m, err := model.Outline(cmd.Context(), s, hubOptions(cmd, s))
		if err != nil {
			return nil, err
		}
		defer m.Close()
		if s, err = m.Complete(s); err != nil {
			return nil, err
		}
		for _, g := range pipeline.Graphs(m, model.SpecOf(s), precision) {
			graphs = append(graphs, modelGraph{g, s.Task.ModelTask()})
		}
	}
	return graphs, nil
}

// writeONNX writes each graph's models, and lists their files.
func writeONNX(list io.Writer, graphs []modelGraph, folder string) error {
	for _, g := range graphs {
		models, err := onnx.Standard.Export(g.Graph)
		if err != nil {
			return err
		}
		for i, m := range models {
			name := g.Name
			if len(models) > 1 {
				name += fmt.Sprintf(".%dof%d", i+1, len(models))
			}
			path := filepath.Join(folder, string(g.kind), name+".onnx")
			err := atomicfile.Save(path, func(w io.Writer) error {
				_, err := w.Write(m.Proto)
				return err
			})
			if err != nil {
				return err
			}
			fmt.Fprintln(list, path)
		}
	}
	return nil
}

func buildEngines(cmd *cobra.Command, s settings.Settings, capability int, graphs []modelGraph) error {
	var bare []*graph.Graph
	for _, g := range graphs {
		bare = append(bare, g.Graph)
	}
	listed := map[string]bool{} // the models share T5's
	return machine.BuildEngines(cmd.Context(), machineOptions(cmd, s), capability, bare, func(path string) {
		if !listed[path] {
			listed[path] = true
			fmt.Fprintln(cmd.OutOrStdout(), path)
		}
	})
}
