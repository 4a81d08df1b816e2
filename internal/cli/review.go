package cli

import (
	"fmt"
	"net"
	"os"

	"github.com/spf13/cobra"

	"cosmos/internal/dataset/review"
)

func newReviewCommand() *cobra.Command {
	var flags setFlags
	var address string
	cmd := &cobra.Command{
		Use:   "review FOLDER",
		Short: "Watch a folder's clips in a browser, and reject some",
		Long: "Serve a page that plays a folder's clips beside their sources, and writes each choice to rejected.txt at once.\n" +
			"New clips appear while a batch runs. The first line of output is the address to open. It holds a key, so keep it to yourself.",
		Example: "  cosmos review clips\n  cosmos review clips --listen 127.0.0.1:8700    # behind ssh -L 8700:127.0.0.1:8700",
		Args:    arguments(cobra.ExactArgs(1)),
	}
	cmd.Flags().StringVar(&address, "listen", "127.0.0.1:0", "the `HOST:PORT` of the loopback to listen on; port 0 picks a free one")
	flags.add(cmd, chooseCriticHelp)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		listener, err := review.Listen(address)
		if err != nil {
			return err
		}
		defer listener.Close()
		set, console, err := flags.open(cmd, args[0])
		if err != nil {
			return err
		}
		if err := set.CheckCritic(); err != nil {
			return err
		}
		srv := review.New(cmd.Context(), set)
		if _, err := fmt.Fprintln(cmd.OutOrStdout(), srv.URL(listener.Addr())); err != nil {
			return err
		}
		host, _ := os.Hostname()
		console.Note(fmt.Sprintf("to open that on another machine, first run there: ssh -N -L %d:%s %s", listener.Addr().(*net.TCPAddr).Port, listener.Addr(), host))
		return srv.Serve(listener)
	}
	return cmd
}
