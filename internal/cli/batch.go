package cli

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"cosmos/internal/batch"
	"cosmos/internal/batch/list"
	"cosmos/internal/dataset/report"
	"cosmos/internal/job"
	"cosmos/internal/machine"
	"cosmos/internal/settings"
	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/usage"
	"cosmos/internal/sys/wait"
)

type batchCommand struct {
	*cobra.Command
	flags  *settingFlags
	guards *guardFlags

	config, shard, report, extension, windows string
	gpus, card                                string
	dryRun                                    bool
	folder                                    batch.FolderOptions
}

func newBatchCommand() *cobra.Command {
	b := &batchCommand{Command: &cobra.Command{
		Use:   "batch LIST|FOLDER",
		Short: "Run a list of jobs or a folder of episodes, resumable and sharded",
		Long: "Run the jobs in a JSON Lines, JSON, YAML or CSV file, or on standard input (-). A job's keys are the\n" +
			"flags of gen, with id and output; the flags given here are its defaults. A rerun skips what is finished.\n\n" +
			"Given a folder, continue every picture, video and LeRobot episode below it. The prompt is the .txt of the\n" +
			"same name or the episode's task, or else each --prompt. One with {caption} in it goes to every episode.",
		Example: "  cosmos batch jobs.jsonl --output-dir clips --report clips/report.html\n" +
			"  cosmos batch jobs.csv --output-dir clips --model 2b-480p-16fps --shard auto\n" +
			"  cosmos batch drives --output-dir clips --model cosmos3-nano --control edge --prompt 'In rain'\n" +
			"  cosmos batch episodes --output-dir clips --prompt '{caption}, at night' --seed 1,2",
		Args: arguments(cobra.ExactArgs(1)),
	}}
	set := b.Flags()
	set.StringVar(&b.shard, "shard", "0/1", "run every N-th job from the I-th: `I/N`, or auto or auto/N under Slurm and Kubernetes")
	set.StringVar(&b.gpus, "gpus", "", "run a job on each of a `LIST` of this machine's GPUs, such as 0,2, or on all")
	set.BoolVar(&b.dryRun, "dry-run", false, "check the list, and say which jobs are left and what they will cost")
	set.StringVar(&b.card, "card", "", "the `GPU` whose hours a dry run counts, such as a100 or rtx-4090 (default: this machine's, or h100)")
	set.StringVar(&b.report, "report", "", "also write a page of the results to this `PATH`")
	set.StringVar(&b.extension, "extension", "", "the `FORMAT` for jobs that name no output, such as mp4 (default: png or gif, and mp4 for a folder)")
	set.StringVar(&b.windows, "windows", "", "make a job of each of `N` evenly spaced time windows of a video")
	set.StringSliceVar(&b.folder.Cameras, "camera", nil, "the `NAME` of a LeRobot data set's camera, or several with commas (default: all)")
	set.BoolVar(&b.folder.Tile, "tile", false, "draw the cameras of a LeRobot episode together, in one tiled view")
	set.StringVar(&b.folder.Group, "group", "", "share a seed, a prompt and a side of the split among episodes whose paths give this `REGEXP` the same match")
	set.BoolVar(&b.folder.IgnoreCaptions, "ignore-captions", false, "use --prompt for a folder's episodes that have captions too")
	set.StringVar(&b.config, "config", "", "the `PATH` of a YAML file of defaults; flags override it")
	setHeading(set, "Lists and episodes", "extension", "windows", "camera", "tile", "group", "ignore-captions")
	// Each job has its own files, and none is being timed.
	b.flags = addFlagsOf(b.Command, settings.Video2World, func(key settings.Key) bool {
		return !key.Is(settings.Output) && key.Name != "warmup"
	})
	b.flags.nvidia = addNVIDIAFlags(b.Command)
	set.Lookup("json").Hidden = true // it is always on
	set.Lookup("seed").Usage = "the seed of jobs that have none, several with commas, or random (default: from each job's id)"
	set.Lookup("brightness").Usage += ", or by several with commas"
	b.guards = addGuardFlags(b.Command)
	groupFlagsInHelp(b.Command, settings.CommonToMany)
	b.RunE = func(_ *cobra.Command, args []string) error { return b.run(args[0]) }
	return b.Command
}

func (b *batchCommand) run(list string) error {
	opt, err := b.options()
	if err != nil {
		return err
	}
	opt.Reads = []string{list, b.config}
	s, err := machineSettings(opt.Config, opt.Flags)
	if err != nil {
		return err
	}
	if b.card != "" && !b.dryRun {
		return usage.Errorf("--card names the GPU whose hours --dry-run counts; add that, or choose a GPU with --device")
	}
	gpus, err := parseGPUs(b.gpus, s)
	if err != nil {
		return err
	}
	plan, err := wait.For(b.Context(), func() (*batch.Plan, error) { return b.read(list, opt) })
	if err != nil {
		return err
	}
	for _, remark := range plan.Remarks {
		newConsole(b.ErrOrStderr(), s.Quiet).Note(remark)
	}
	if b.dryRun {
		return b.printPlan(plan, opt.Shard, s)
	}
	if err := b.checkPaths(s.OutputDir); err != nil {
		return err
	}
	s.Model = realModel(plan) // which decides whether the CPU may take the place of a GPU
	env, err := gpus.open(b.Command, s, b.guards)
	if err != nil {
		return err
	}
	env.Observer.Note(describe(plan, opt.Shard) + ", on " + deviceNames(env))
	log := &batchLog{cmd: b.Command, env: env, page: b.report}
	defer machine.Profile(env.Observer)()
	err = plan.Run(b.Context(), env, log.add)
	return log.close(err)
}

func (b *batchCommand) options() (opt batch.Options, err error) {
	if opt.Shard, err = batch.ParseShard(b.shard, os.Getenv); err != nil {
		return opt, err
	}
	opt.Identify = identifier(b.Command)
	if opt.Flags, err = b.flags.layer(b.Command); err != nil {
		return opt, err
	}
	if b.Flags().Changed("windows") {
		opt.Flags = append(opt.Flags, settings.Entry{Key: "windows", Values: []string{b.windows}})
	}
	opt.Extension = b.extension
	if b.extension != "" && b.extension != "/" {
		opt.Extension = "." + strings.TrimPrefix(b.extension, ".")
	}
	file, err := readConfig(b.Command, b.config, "")
	opt.Config, opt.Record = file.Layer, file
	if file.Task == settings.Text2World { // a job's ending chooses its task
		opt.Extension = cmp.Or(opt.Extension, job.DefaultExtension(file.Task))
	}
	return opt, err
}

// machineSettings resolves those of the defaults that hold for the whole batch.
func machineSettings(layers ...settings.Layer) (settings.Settings, error) {
	request := settings.Request{Task: settings.Txt2Img}
	for _, layer := range layers {
		request.Layers = append(request.Layers, slices.DeleteFunc(slices.Clone(layer), func(e settings.Entry) bool {
			key, _ := settings.Find(e.Key)
			return !list.ForWholeBatch(key)
		}))
	}
	return request.Fold()
}

func (b *batchCommand) read(list string, opt batch.Options) (*batch.Plan, error) {
	if atomicfile.IsFolder(list) {
		b.folder.DryRun = b.dryRun
		return batch.LoadFolder(b.Context(), list, b.folder, opt)
	}
	if b.folder.Cameras != nil || b.folder.Tile || b.folder.Group != "" || b.folder.IgnoreCaptions {
		return nil, usage.Errorf("--camera, --tile, --group and --ignore-captions are for a folder of episodes, and %s is none; leave them out", list)
	}
	if list == "-" {
		return batch.Load(batch.Stdin, b.InOrStdin(), opt)
	}
	file, err := os.Open(list)
	if err != nil {
		return nil, usage.Errorf("cannot read the list %s: %w; check the path", list, errors.Unwrap(err))
	}
	defer file.Close()
	return batch.Load(list, file, opt)
}

// checkPaths finds a folder that no job could write to, and a report that could not be written after hours of work.
func (b *batchCommand) checkPaths(outputDir string) error {
	var err error
	if b.report != "" {
		err = report.Check("--report", b.report)
	}
	if outputDir != "" {
		err = cmp.Or(err, atomicfile.Check(strings.TrimSuffix(outputDir, "/")+"/outputs.tmp"))
	}
	return err
}
