package batch

import (
	"errors"

	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

// unused finds the flags that no job of the whole list can use: the settings, and the batch's own.
type unused struct {
	settings           *settings.Unused
	windows, extension bool
}

func newUnused(opt Options) *unused {
	flags := opt.Flags
	if opt.typed != nil {
		flags = opt.typed
	}
	_, windows := flags.Find(windowsKey)
	return &unused{settings.NewUnused(flags), windows, opt.Extension != "" && opt.Record.Task != settings.Text2World}
}

func (u *unused) add(sw sweep, j Job) {
	u.settings.Add(j.Settings)
	u.windows = u.windows && !sw.windowed
	u.extension = u.extension && !sw.unnamed && !sw.ofEpisode()
}

func (u *unused) err() error {
	errs := []error{u.settings.Err()}
	if u.windows {
		errs = append(errs, usage.Errorf("--windows is for jobs that continue a video, and there is none; remove it"))
	}
	if u.extension {
		errs = append(errs, usage.Errorf("--extension is for jobs that name no output, and every job names one; remove it, or change their outputs"))
	}
	return errors.Join(errs...)
}
