package cli

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"cosmos/internal/model/hub"
	"cosmos/internal/server"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

type serveCommand struct {
	*cobra.Command
	flags  *settingFlags
	guards *guardFlags

	opt              server.Options
	listen, keepSize string
}

func newServeCommand() *cobra.Command {
	c := &serveCommand{Command: &cobra.Command{
		Use:   "serve",
		Short: "Keep a model loaded, behind OpenAI's image and video API",
		Long: "Answer OpenAI's image and video API with one model. The first line of output is the base URL. The flags of gen\n" +
			"are the defaults of each request. To listen for other machines, set " + server.KeyVariable + ".",
		Example: "  cosmos serve --model demo\n  cosmos serve --model 2b --only images --listen 0.0.0.0:8000 --state-dir jobs",
		Args:    arguments(cobra.NoArgs),
	}}
	set := c.Flags()
	set.StringVar(&c.listen, "listen", "127.0.0.1:8000", "the `HOST:PORT` to listen on; port 0 picks a free one")
	set.StringVar(&c.opt.StateDir, "state-dir", "", "the `PATH` of the folder for the queue and the results (default: serve, in cosmos's cache)")
	set.StringVar(&c.opt.Name, "served-model-name", "", "the model's `NAME` in the API (default: that of --model)")
	set.StringVar(&c.opt.Only, "only", "", "serve one `KIND` of result, images or videos, and download nothing for the other")
	set.IntVar(&c.opt.Queue, "queue", 256, "refuse a request while `N` jobs are unfinished")
	set.DurationVar(&c.opt.Keep, "keep", 24*time.Hour, "how much `TIME` a finished video is kept for")
	set.StringVar(&c.keepSize, "keep-size", "10GB", "remove the oldest finished videos when together they pass this `SIZE`")
	c.flags = addFlagsOf(c.Command, settings.Video2World, func(key settings.Key) bool { return !key.Is(settings.PerJob) })
	c.guards = addGuardFlags(c.Command)
	groupFlagsInHelp(c.Command, settings.CommonToMany)
	c.RunE = func(*cobra.Command, []string) error { return c.run() }
	return c.Command
}

func (c *serveCommand) run() error {
	s, err := c.complete()
	if err != nil {
		return err
	}
	listener, err := server.Listen(c.listen, c.opt.Key)
	if err != nil {
		return err
	}
	defer listener.Close()
	srv, err := server.Open(c.opt)
	if err != nil {
		return err
	}
	defer srv.Close()
	env, err := newJobEnvironment(c.Command, s, c.guards)
	if err != nil {
		return err
	}
	if err := srv.CheckGuard(env.Guard); err != nil {
		return err
	}
	if _, err := fmt.Fprintln(c.OutOrStdout(), server.BaseURL(listener)); err != nil {
		return err
	}
	return srv.Serve(c.Context(), listener, env)
}

// complete checks the options and fills in the rest. It returns the settings of the machine.
func (c *serveCommand) complete() (s settings.Settings, err error) {
	opt := &c.opt
	size, err := humanize.ParseBytes(c.keepSize)
	switch {
	case err != nil || size == 0 || size > math.MaxInt64:
		return s, usage.Errorf("--keep-size must be a size such as 500MB, not %.40q", c.keepSize)
	case opt.Keep <= 0:
		return s, usage.Errorf("--keep must be above 0, as in 30m or 72h, not %v", opt.Keep)
	case opt.Queue < 1:
		return s, usage.Errorf("--queue must be 1 or more, not %d", opt.Queue)
	case opt.Only != "" && opt.Only != server.Images && opt.Only != server.Videos:
		return s, usage.Errorf("--only must be images or videos, not %.40q", opt.Only)
	case opt.StateDir == "" && hub.OwnCache() == "":
		return s, usage.Errorf("there is no cache folder for the queue; give --state-dir")
	}
	opt.KeepBytes, opt.StateDir = int64(size), cmp.Or(opt.StateDir, filepath.Join(hub.OwnCache(), "serve"))
	opt.Key, opt.Identify = strings.TrimSpace(os.Getenv(server.KeyVariable)), identifier(c.Command)
	if opt.Defaults, err = c.flags.layer(c.Command); err != nil {
		return s, err
	}
	if s, err = machineSettings(opt.Defaults); err != nil {
		return s, err
	}
	task := settings.Video2World
	if opt.Only == server.Images {
		task = settings.Txt2Img
	}
	named, err := settings.Request{Task: task, Layers: []settings.Layer{opt.Defaults.For(task)}, Identify: opt.Identify}.Fold()
	if err != nil && opt.Only == "" { // the model may have pictures alone
		named, err = settings.Request{Task: settings.Txt2Img, Layers: []settings.Layer{opt.Defaults.For(settings.Txt2Img)}, Identify: opt.Identify}.Fold()
	}
	s.Model, opt.Name = named.Model, cmp.Or(opt.Name, settings.PublicName(named.Model))
	if err != nil {
		return s, err
	}
	return s, named.CheckUsedByModel(opt.Defaults)
}
