package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cosmos/internal/hub"
)

// hubFlags are the flags of each command that may download a model.
type hubFlags struct{ options hub.Options }

func (f *hubFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.options.Revision, "revision", "main", "branch, tag or commit of the model on the hub")
	flags.StringVar(&f.options.Token, "hf-token", "", "Hugging Face access `token`, for gated models (default: HF_TOKEN, or the stored one)")
}

// client returns a hub client that, unless quiet, reports downloads on cmd's standard error.
func (f *hubFlags) client(cmd *cobra.Command, quiet bool) *hub.Client {
	options := f.options
	if !quiet {
		options.Progress = newDownloadMeter(cmd.ErrOrStderr())
	}
	return hub.New(options)
}

func newPullCommand() *cobra.Command {
	var (
		flags hubFlags
		quiet bool
	)
	cmd := &cobra.Command{
		Use:   "pull MODEL [FILE...]",
		Short: "Download a model from the Hugging Face hub",
		Long: `Download a model into the Hugging Face cache, and print its folder.

Only what is needed to run the model is fetched, or else the FILEs named. A download
that was interrupted carries on, and a model that is already there needs no connection.`,
		Example: `  cosmos pull nvidia/Cosmos-Predict2-2B-Text2Image
  cosmos pull nvidia/Cosmos-Predict2-2B-Video2World model-480p-10fps.pt`,
		Args:              arguments(cobra.MinimumNArgs(1)),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			want := hub.Model
			if len(args) > 1 {
				want = hub.Files(args[1:]...)
			}
			dir, err := flags.client(cmd, quiet).Snapshot(cmd.Context(), args[0], want)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), dir)
			return err
		},
	}
	flags.register(cmd.Flags())
	cmd.Flags().BoolVar(&flags.options.Update, "update", false, "look for a newer commit even if the model is in the cache")
	cmd.Flags().BoolVarP(&quiet, "quiet", "q", false, "show no progress")
	return cmd
}
