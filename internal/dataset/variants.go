package dataset

import (
	"cmp"
	"context"
	"fmt"
	"image"
	"math"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"cosmos/internal/batch/episode"
	"cosmos/internal/dataset/lerobot"
	"cosmos/internal/job"
	"cosmos/internal/job/action"
	"cosmos/internal/job/ledger"
	"cosmos/internal/settings"
	"cosmos/internal/video"
)

// A variant is the clips that belong together: the cameras of an episode or of a group that were
// redrawn alike, or the clips in which its actions were found. It becomes one episode of a LeRobot data set.
type variant struct {
	name  string // the episode's, and what tells the variant from its others
	clips []*Clip
	item  lerobot.Item
	place *ledger.Episode // of an original, which has no clips

	partial bool // it lacks a camera that its episode's current jobs have, as a stale one may
}

// variants sorts the set's jobs, finished or not, so that a camera which is missing is noticed.
func (s *Set) variants() (all []*variant) {
	byName := map[[2]string]*variant{}
	for _, c := range s.Clips {
		if c.job == nil && c.Status == job.Stale {
			continue
		}
		name := c.Name
		if j, scene := c.described(), c.scene()[1]; scene != "" {
			name = scene + strings.TrimPrefix(j.ID, j.Episode.ID)
		}
		key := [2]string{c.source, name}
		if byName[key] == nil {
			byName[key] = &variant{name: name}
			all = append(all, byName[key])
		}
		byName[key].clips = append(byName[key].clips, c)
	}
	cameras := map[[2]string][]string{}
	for _, c := range s.Clips {
		if key := c.scene(); c.job != nil && key[1] != "" && !slices.Contains(cameras[key], c.job.Episode.ID) {
			cameras[key] = append(cameras[key], c.job.Episode.ID)
		}
	}
	for _, v := range all {
		v.partial = slices.ContainsFunc(cameras[v.clips[0].scene()], func(id string) bool {
			return !slices.ContainsFunc(v.clips, func(c *Clip) bool { return c.described().Episode.ID == id })
		})
	}
	return all
}

// scene returns a clip's source, and what its cameras share there: an episode or a group. That is empty if it stands alone.
func (c *Clip) scene() [2]string {
	switch place := c.described().Episode; {
	case place == nil:
	case place.Camera != "":
		return [2]string{c.source, place.Name}
	case place.Group != "" && !c.isLabelled():
		return [2]string{c.source, place.Group + "/"}
	}
	return [2]string{c.source, ""}
}

// notWhole is the reason for which a sound clip of a group is left out.
const notWhole = "with another clip of their --group"

// wholeGroups leaves out a group's variant unless all its clips are chosen, and chooses among its seeds as a whole.
func (s *Set) wholeGroups(chosen []*Clip, bestOfSeeds bool, leftOut map[string]int) []*Clip {
	grouped := func(c *Clip) bool { place := c.described().Episode; return place != nil && place.Group != "" }
	if !slices.ContainsFunc(chosen, grouped) {
		return chosen
	}
	reasons := map[*Clip]string{}
	for _, c := range chosen {
		reasons[c] = notWhole
	}
	mark := func(variants []*variant, reason string) {
		for _, v := range variants {
			for _, c := range v.clips {
				reasons[c] = reason
			}
		}
	}
	whole := slices.DeleteFunc(s.variants(), func(v *variant) bool {
		return v.partial || slices.ContainsFunc(v.clips, func(c *Clip) bool { return reasons[c] == "" })
	})
	if bestOfSeeds {
		mark(whole, notBest)
		whole = bestVariants(whole)
	}
	mark(whole, "")
	return slices.DeleteFunc(chosen, func(c *Clip) bool {
		if !grouped(c) || reasons[c] == "" {
			return false
		}
		leftOut[reasons[c]]++
		return true
	})
}

func (c *Clip) isLabelled() bool { return c.made != nil && c.made.mode == settings.Inverse }

// chooseLabels leaves a labelled episode one clip, since each camera's has actions for the same rows: of those that are
// sound, the one that scores highest, or else the first.
func (v *variant) chooseLabels(sound map[*Clip]bool) {
	labelled := slices.DeleteFunc(slices.Clone(v.clips), func(c *Clip) bool { return !sound[c] || !c.isLabelled() })
	score := func(c *Clip) float64 { return *cmp.Or(c.Score, new(math.Inf(-1))) }
	if len(labelled) > 0 {
		v.clips = []*Clip{slices.MaxFunc(labelled, func(a, b *Clip) int { return cmp.Compare(score(a), score(b)) })}
	}
}

// bestVariants keeps, of those that differ in their seed alone, the one whose worst camera scores highest.
func bestVariants(variants []*variant) []*variant {
	rivals := func(v *variant) string {
		c := v.clips[0]
		if j := c.described(); c.isLabelled() && j.Episode != nil { // whichever camera it has
			return fmt.Sprint(j.Episode.Name, j.Prompt, c.made.frames)
		}
		return fmt.Sprint(episodeOf(c.described()), c.made.variant)
	}
	worst := func(v *variant) float64 {
		return *slices.MinFunc(v.clips, func(a, b *Clip) int { return cmp.Compare(*a.Score, *b.Score) }).Score
	}
	best := map[string]*variant{}
	for _, v := range variants {
		if other := best[rivals(v)]; other == nil || worst(v) > worst(other) {
			best[rivals(v)] = v
		}
	}
	return slices.DeleteFunc(variants, func(v *variant) bool { return best[rivals(v)] != v })
}

// A sources has the episodes of the data sets that the batches ran on, as they are now.
type sources struct {
	views  map[string]map[string][]episode.Episode // by the batch's folder, and then by the episode's name
	videos map[string]*lerobot.DataSet             // that stand for videos of one size and rate
}

func (from *sources) of(ctx context.Context, folder string) (map[string][]episode.Episode, error) {
	if from.views[folder] != nil {
		return from.views[folder], nil
	}
	views := map[string][]episode.Episode{}
	from.views[folder] = views
	return views, episode.Walk(ctx, folder, episode.Options{NamesOnly: true}, func(e episode.Episode) error {
		if e.Set != nil {
			views[e.Name] = append(views[e.Name], e)
		}
		return nil
	})
}

// An unfit says why a variant cannot be an episode.
type unfit string

func (u unfit) Error() string { return string(u) }

// describe makes the item of a variant whose clips are all finished.
func (from *sources) describe(ctx context.Context, s *Set, v *variant) error {
	c := v.clips[0]
	j, made := c.described(), c.made
	v.item = lerobot.Item{Length: made.frames, Clips: map[string]lerobot.Clip{}, Origin: lerobot.Origin{Prompt: made.prompt, Model: made.model, Seed: made.seed}}
	if c.isLabelled() {
		v.item.Length, v.item.Actions = made.frames-1, labels(j.Actions, made.frames-1) // no action follows the last frame
	}
	switch inDataSet := j.Episode != nil && j.Episode.Camera != "" && c.source != ""; {
	case !inDataSet && c.isLabelled():
		return from.describeVideo(ctx, s, v)
	case !inDataSet:
		return unfit("not of a current batch on a LeRobot data set, and so without actions")
	case v.partial && !c.isLabelled():
		return unfit("with a camera that has no clip")
	case slices.ContainsFunc(v.clips, func(other *Clip) bool { return other.made.prompt != made.prompt }):
		return unfit("with cameras of different prompts")
	}
	for _, c := range v.clips {
		if err := from.addClip(ctx, s, v, c); err != nil {
			return err
		}
	}
	return nil
}

func labels(path string, rows int) func() ([]float32, error) {
	return func() ([]float32, error) {
		actions, err := action.Read(path)
		if err != nil {
			return nil, fmt.Errorf("%s %w", path, err)
		} else if actions.Shape[0] != rows {
			return nil, fmt.Errorf("%s has %d actions, and its clip needs %d; run the batch again", path, actions.Shape[0], rows)
		}
		return actions.Floats(), nil
	}
}

// addClip finds a clip's episode in its data set, and gives the variant the clip's cameras.
func (from *sources) addClip(ctx context.Context, s *Set, v *variant, c *Clip) error {
	j, made := c.described(), c.made
	views, err := from.of(ctx, c.source)
	if err != nil {
		return err
	}
	cameras := views[strings.TrimPrefix(j.Episode.Name, j.Episode.Prefix)]
	at := slices.IndexFunc(cameras, func(e episode.Episode) bool {
		return e.File == j.Episode.File && e.Info != nil && e.Info.Size() == cmp.Or(j.Episode.Size, e.Info.Size()) && (e.Start == j.Episode.Start || j.Episode.Tiles != nil)
	})
	if at < 0 {
		return unfit("from an episode that has changed or is gone since the batch ran")
	}
	e := cameras[at]
	first := int(math.Ceil((made.job.Start-j.Episode.Start)*e.Set.FPS - 0.1))
	drift := math.Abs(1/made.fps-1/e.Set.FPS) * float64(made.frames) // in seconds, at the last frame
	switch {
	case !c.isLabelled() && made.task != settings.Transfer && made.init == "":
		return unfit("not redrawn with --control or --strength, so the episode's actions are not its own")
	case drift*e.Set.FPS > 0.5 || v.item.Set != nil && (first != v.item.From || made.frames != v.item.Length):
		return unfit("not frame for frame; leave out --fps")
	}
	v.item.Set, v.item.Episode, v.item.From, v.item.Origin.Source = e.Set, e.Row, first, sourceName(e.Set, j.Episode)
	if c.isLabelled() {
		return nil
	}

	clip := lerobot.Clip{Selection: video.Selection{Path: s.Path(c.Name), FPS: made.fps}}
	for _, t := range j.Episode.Tiles {
		clip.View = clip.View.Union(image.Rect(t.X, t.Y, t.X+t.Width, t.Y+t.Height))
	}
	for _, t := range j.Episode.Tiles {
		clip.Tile = image.Rect(t.X, t.Y, t.X+t.Width, t.Y+t.Height)
		v.item.Clips[t.Camera] = clip
	}
	size := clip.View.Size()
	if j.Episode.Tiles == nil {
		if drift < timeTolerance/2 {
			clip.Copy = copyOf(clip.Path)
		}
		v.item.Clips[j.Episode.Camera] = clip
		size, err = e.Set.Size(ctx, e.Row, j.Episode.Camera)
	}
	if shapes := float64(size.X*made.height) / float64(size.Y*made.width); math.Abs(shapes-1) > 0.01 && (made.fit == settings.Crop || made.fit == settings.Pad) {
		return unfit("cropped or padded, which has moved what it shows; give --fit stretch")
	}
	return err
}

// sourceName names a data set as its clips do, since those of several days may all have folders of one name.
func sourceName(set *lerobot.DataSet, place *ledger.Episode) string {
	if folder := path.Dir(place.Name); folder != "." {
		return folder
	}
	return filepath.Base(set.Folder)
}

// timeTolerance is how far, in seconds, LeRobot lets a frame lie from its row's time.
const timeTolerance = 1e-4

// labelledCamera is the name of the one camera of a video that is in no data set.
const labelledCamera = "observation.images.main"

// describeVideo makes an episode of the video that a clip has found the actions of. The clip's own frames are a small copy.
func (from *sources) describeVideo(ctx context.Context, s *Set, v *variant) error {
	j, made := v.clips[0].described(), v.clips[0].made
	_, _, asked, _ := readRecord(s.Path(v.clips[0].Name))
	clip := lerobot.Clip{Selection: video.Selection{Path: j.File, Start: j.Start, FPS: made.fps, Resample: asked.Resample, FromStart: true}}
	if _, _, own, err := readRecord(j.File); err == nil && own.FPS == made.fps && j.Start == 0 { // cosmos made the video too
		clip.Copy = copyOf(j.File)
	}
	header, _ := video.ReadHeader(j.File)
	if header.Size == (image.Point{}) {
		var err error
		if header.Size, err = clip.Size(ctx); err != nil {
			return err
		}
	}
	kind := fmt.Sprint(header.Size, made.fps)
	if from.videos[kind] == nil {
		from.videos[kind] = lerobot.OneCamera(labelledCamera, header.Size, made.fps)
	}
	v.item.Set, v.item.Episode.Tasks, v.item.Clips[labelledCamera] = from.videos[kind], []string{made.prompt}, clip
	v.item.Origin.Source = publicPath(episodeOf(j))
	return nil
}

// originals returns all the episodes of the data sets that some variants come from.
func (from *sources) originals(s *Set, variants []*variant) (originals []*variant) {
	places, names := map[[2]string]*ledger.Episode{}, map[*lerobot.DataSet]string{}
	for _, c := range s.Clips {
		if c.job != nil && c.job.Episode != nil {
			places[[2]string{c.source, strings.TrimPrefix(c.job.Episode.Name, c.job.Episode.Prefix)}] = c.job.Episode
		}
	}
	for _, v := range variants {
		names[v.item.Set] = v.item.Origin.Source
	}
	for folder, episodes := range from.views {
		for name, views := range episodes {
			if e := views[0]; names[e.Set] != "" {
				item := lerobot.Item{Set: e.Set, Episode: e.Row, Origin: lerobot.Origin{Source: names[e.Set]}}
				originals = append(originals, &variant{item: item, place: cmp.Or(places[[2]string{folder, name}], &ledger.Episode{Name: name})})
			}
		}
	}
	return originals
}
