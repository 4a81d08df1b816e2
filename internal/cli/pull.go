package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"cosmos/internal/model"
	"cosmos/internal/model/hub"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

type pullOptions struct {
	settings.Settings
	update, reasoner bool
}

func newPullCommand() *cobra.Command {
	var o pullOptions
	cmd := &cobra.Command{
		Use:   "pull MODEL [FILE...]",
		Short: "Download a model from the Hugging Face hub",
		Long: `Download a model into the Hugging Face cache, and print its folder. MODEL is a name or a hub id.

Only what is needed to run the model is fetched, or else the FILEs named. A download
that was interrupted carries on, and a model that is already there needs no connection.`,
		Example: `  cosmos pull 2b --task video2world
  cosmos pull nvidia/Cosmos-Predict2-2B-Text2Image
  cosmos pull nvidia/Cosmos-Predict2-2B-Video2World model-480p-10fps.pt`,
		Args:              arguments(cobra.MinimumNArgs(1)),
		ValidArgsFunction: cobra.FixedCompletions(settings.Presets(), cobra.ShellCompDirectiveNoFileComp),
		RunE: func(cmd *cobra.Command, args []string) error {
			o.Model = args[0]
			remote := hubOptions(cmd, o.Settings)
			remote.Update = o.update
			pull := o.pull
			if o.reasoner {
				pull = o.pullWithReasoner
			}
			paths, err := pull(cmd.Context(), remote, args[1:])
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), strings.Join(paths, "\n"))
			return err
		},
	}
	f := cmd.Flags()
	f.StringVar((*string)(&o.Task), "task", "", "of a name's models, only the one for `txt2img|video2world`")
	f.StringVar(&o.Revision, "revision", "", "branch, tag or commit of the model on the hub (default: main, or the name's own)")
	f.StringVar(&o.Token, "hf-token", "", "Hugging Face access `token`, for gated models (default: HF_TOKEN, or the stored one)")
	f.StringVar(&o.CacheDir, "cache-dir", "", "the `folder` of downloaded models (default: Hugging Face's cache)")
	f.BoolVar(&o.update, "update", false, "look for a newer commit even if the model is in the cache")
	f.BoolVar(&o.reasoner, "reasoner", false, "also get what ask, caption, --refine and a guard or critic need of it")
	f.BoolVarP(&o.Quiet, "quiet", "q", false, "show no progress")
	return cmd
}

func (o pullOptions) pull(ctx context.Context, remote hub.Options, files []string) ([]string, error) {
	presets := settings.FindPreset(o.Model)
	switch {
	case presets[settings.Txt2Img].BuiltIn:
		return nil, usage.Errorf("%s is built in, so there is nothing to pull; run it with --model %[1]s", o.Model)
	case presets != nil && len(files) > 0:
		return nil, usage.Errorf("%s is a name, which takes no files; pull one model at a time, or give a hub id before the files", o.Model)
	case presets != nil:
		o.Family = settings.FamilyOf(o.Model)
		return o.pullTasks(ctx, remote, slices.Sorted(maps.Keys(presets)))
	case !hub.IsID(o.Model):
		return nil, usage.Errorf("%q is not a hub id; write owner/name, or a name such as 2b, which cosmos models lists", o.Model)
	case o.Task != "":
		return nil, usage.Errorf("--task chooses among the models of a name, but %s is one repository; leave it out", o.Model)
	}
	want := model.UsableFiles
	if len(files) > 0 {
		want = hub.Files(files...)
	}
	snapshots, err := hub.New(remote).Get(ctx, hub.Request{Repo: o.Model, Revision: o.Revision, Files: want})
	if err != nil {
		return nil, err
	}
	return []string{snapshots[0].Dir}, nil
}

func (o pullOptions) pullWithReasoner(ctx context.Context, remote hub.Options, files []string) ([]string, error) {
	paths, err := o.pull(ctx, remote, files)
	if err != nil {
		return nil, err
	}
	remote.Update = false
	return paths, model.PullReasoner(ctx, o.Settings, remote)
}

func (o pullOptions) pullTasks(ctx context.Context, remote hub.Options, tasks []settings.Task) ([]string, error) {
	if only := settings.Task(strings.ToLower(string(o.Task))); slices.Contains(tasks, only) {
		tasks = []settings.Task{only}
	} else if only != "" {
		return nil, usage.Errorf("%s has no model for --task %q; it has %v", o.Model, o.Task, tasks)
	}
	var jobs []settings.Settings
	for _, o.Task = range tasks {
		jobs = append(jobs, o.Settings)
	}
	return model.Pull(ctx, remote, jobs...)
}
