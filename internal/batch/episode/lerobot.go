package episode

import (
	"context"
	"os"
	"path"
	"slices"
	"strings"

	"cosmos/internal/dataset/lerobot"
)

// dataSet yields each camera's view of each episode.
func (w *walker) dataSet(name string) error {
	set, err := lerobot.Open(Path(w.root, name))
	var cameras []string
	if err == nil {
		cameras, err = w.cameras(set)
	}
	if err != nil && name == "" {
		return err
	} else if err != nil {
		return w.unreadable(name, err)
	}
	for _, row := range set.Episodes {
		all := Episode{Name: Printable(path.Join(name, row.Name())), Set: set, Row: row, Caption: row.Caption(), setFolder: name}.described(w.root)
		views := make([]Episode, len(cameras))
		for i, camera := range cameras {
			views[i] = all.through(w.ctx, camera, !w.NamesOnly)
		}
		if w.Tile {
			views = []Episode{tiled(w.ctx, views)}
		}
		for _, view := range views {
			if err := w.each(view); err != nil {
				return err
			}
		}
	}
	return nil
}

// through returns a data set's episode as one of its cameras saw it.
func (e Episode) through(ctx context.Context, camera string, check bool) Episode {
	e.Camera, e.ID, e.Tiles = camera, e.Name+"/"+Printable(strings.NewReplacer(".", "_", "/", "_").Replace(camera)), nil
	if e.View, e.Err = e.Set.View(e.Row, camera); e.Err == nil {
		e.Info, _ = os.Stat(Path(e.Set.Folder, e.File))
	}
	if check && e.Err == nil && (e.Info != nil || e.Pictures) { // a job that is finished no longer needs its video
		e.View, e.Err = e.Set.CheckedView(ctx, e.Row, camera)
	}
	e.File = path.Join(e.setFolder, e.File)
	return e
}

// CameraField stands for the last part of a camera's key in the name of its companion.
const CameraField = "{camera}"

// ShortName returns the last part of a camera's key.
func ShortName(camera string) string { return camera[strings.LastIndexByte(camera, '.')+1:] }

// Companion returns a data set's episode as another camera saw it, whose name may have the [CameraField].
func (e Episode) Companion(ctx context.Context, name string) (Episode, error) {
	camera, err := findCamera(e.Set, strings.ReplaceAll(name, CameraField, ShortName(e.Camera)))
	if err != nil {
		return e, err
	}
	return e.through(ctx, camera, true), nil
}

func cameraKeys(set *lerobot.DataSet) (keys []string) {
	for _, f := range set.Features {
		if f.IsCamera() {
			keys = append(keys, f.Key)
		}
	}
	return keys
}

// findCamera takes a camera's key, or the end of one.
func findCamera(set *lerobot.DataSet, name string) (string, error) {
	all := cameraKeys(set)
	matches := slices.DeleteFunc(slices.Clone(all), func(key string) bool { return !strings.HasSuffix(key, "."+name) })
	switch {
	case slices.Contains(all, name):
		return name, nil
	case len(matches) == 1:
		return matches[0], nil
	}
	return "", set.Errorf("has no one camera called %.40q; give one of %s", name, strings.Join(all, ", "))
}

// cameras returns the keys of those that make episodes, in the order of their names or of their tiles.
func (w *walker) cameras(set *lerobot.DataSet) (chosen []string, err error) {
	if len(cameraKeys(set)) == 0 {
		return nil, set.Errorf("has no cameras")
	}
	for _, name := range w.Cameras {
		camera, err := findCamera(set, name)
		if err != nil {
			return nil, err
		} else if !slices.Contains(chosen, camera) {
			chosen = append(chosen, camera)
		}
	}
	if chosen == nil {
		chosen = tileOrder(w.colourCameras(set))
	}
	switch {
	case len(chosen) == 0:
		return nil, set.Errorf("has no colour camera to redraw; name one with --camera: %s", strings.Join(cameraKeys(set), ", "))
	case w.Tile && len(chosen) == 1:
		return nil, set.Errorf("has only %s to tile; leave out --tile, or name more cameras", chosen[0])
	case !w.Tile:
		slices.Sort(chosen)
	}
	return chosen, nil
}

// colourCameras leaves out those that record depth, or are another's companion.
func (w *walker) colourCameras(set *lerobot.DataSet) []string {
	all, companions := cameraKeys(set), map[string]bool{}
	for _, name := range w.Companions {
		for _, camera := range all {
			companion, _ := findCamera(set, strings.ReplaceAll(name, CameraField, ShortName(camera)))
			companions[companion] = true
		}
	}
	return slices.DeleteFunc(all, func(key string) bool {
		f, _ := set.Features.Find(key)
		return !w.NamesOnly && (f.IsDepth() || companions[key])
	})
}
