package batch

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cosmos/internal/batch/episode"
	"cosmos/internal/dataset/lerobot"
	"cosmos/internal/settings"
	"cosmos/internal/sys/atomicfile"
)

// A robot is what a data set says of its actions.
type robot struct {
	set    *lerobot.DataSet
	width  int  // 0 if it has no actions
	joints bool // their names are those of joints
	stats  *derived
	// acts says that the jobs follow the data set's own actions.
	acts bool
}

var jointName = regexp.MustCompile(`(?i)joint|shoulder|elbow|forearm|wrist_(flex|roll|angle|rotate)`)

// onePose is the width of the domains of cars and cameras, whose actions the model takes unscaled.
const onePose = 9

// poseWidths are those of the released domains whose actions are changes of pose: 9 values for each body, and 1 for each
// gripper. LIBERO's has no fixed width. The other domains' actions are joints' positions, or places on a plane.
var poseWidths = []int{0, onePose, 10, 20, 29, 57}

func (f *folderReader) robotOf(set *lerobot.DataSet) *robot {
	if r := f.robots[set]; r != nil {
		return r
	}
	r := &robot{set: set, acts: f.follows() && !f.gives("actions")}
	if action, ok := set.Features.Find(lerobot.Action); ok && len(action.Shape) == 1 {
		r.width, r.joints = action.Shape[0], jointName.MatchString(fmt.Sprint(action.Names))
	}
	versions := []any{version(episode.Path(set.Folder, lerobot.StatsPath)), version(episode.Path(set.Folder, lerobot.InfoPath)), len(set.Episodes)}
	r.stats = &derived{path: f.derivedPath("action-stats", ".json", versions...), write: func(_ context.Context, draft *atomicfile.Draft) error {
		return draft.Write(func(w io.Writer) error { return f.tables.WriteActionStats(w, set, draft.Scratch("values")) })
	}}
	f.robots[set] = r
	return r
}

// follows reports whether the jobs are given their actions.
func (f *folderReader) follows() bool {
	return f.gives("mode") && strings.EqualFold(f.values("mode")[0], settings.Forward)
}

// addActions gives a job the file that --actions names for its episode, or else a data set's own actions.
func (f *folderReader) addActions(in *inputs, e episode.Episode) error {
	if f.task == settings.Action && e.Set != nil {
		in.robot = f.robotOf(e.Set)
	}
	switch {
	case f.gives("actions"):
		in.add("actions", fileTrack(e, f.values("actions")[0]).path)
	case f.follows() && e.Err != nil:
		in.add("actions", e.File) // the job fails before it would read them
	case f.follows() && e.Set == nil:
		return fmt.Errorf("--mode forward needs actions, and %s is no episode of a LeRobot data set; name each episode's file, as in --actions 'actions/%s.csv'",
			episode.Path(f.root, e.File), stemField)
	case f.follows():
		f.addOwnActions(in, e)
	}
	return nil
}

// addOwnActions takes the rows between --video-start and --video-end.
func (f *folderReader) addOwnActions(in *inputs, e episode.Episode) {
	const slack = 0.01 // of a frame
	first, last := int(math.Ceil(f.start*e.Set.FPS-slack)), math.MaxInt
	if f.end > 0 {
		last = int(math.Ceil(f.end*e.Set.FPS - slack))
	}
	table := episode.Path(e.Set.Folder, e.Set.Table(e.Row))
	d := &derived{path: f.derivedPath(e.Name+"/actions", ".json", version(table), first, last), write: func(_ context.Context, draft *atomicfile.Draft) error {
		actions, width, err := f.tables.Actions(e.Set, e.Row)
		if err != nil {
			return err
		}
		rows := slices.Collect(slices.Chunk(actions, width))
		return draft.Write(func(w io.Writer) error {
			return json.NewEncoder(w).Encode(rows[min(first, len(rows)):min(max(first, last), len(rows))])
		})
	}}
	in.add("actions", in.take(track{path: d.path, derived: []*derived{d}, fault: e.Set.CheckTable(e.Row)}))
	if steps := min(e.Row.Length, last) - first; steps > 0 && !f.gives("num-frames") { // which may be less than a horizon
		in.add("num-frames", strconv.Itoa(steps+1))
	}
}

// adapt refuses actions that the model would misread. It has those that fit taken and given in the data set's units.
func (r *robot) adapt(s settings.Settings) (settings.Settings, error) {
	misfit := r.misfit(s)
	if misfit != nil && r.acts {
		return s, misfit
	}
	if misfit == nil && s.ActionStats == "" && s.Family.Domains[s.Domain].Width != onePose {
		s.ActionStats = r.stats.path
	}
	return s, nil
}

func (r *robot) misfit(s settings.Settings) error {
	domain, released := s.Family.Domains[s.Domain]
	const remedy = "convert them as docs/lerobot.md says, or restyle the episodes with --control or --strength, which works for every robot"
	switch {
	case r.width == 0:
		return r.set.Errorf("has no actions; give each episode's with --actions 'actions/%s.csv'", stemField)
	case released && r.joints && slices.Contains(poseWidths, domain.Width):
		return r.set.Errorf("has actions of %d joints, but those of --domain %s are changes of pose; %s%s", r.width, s.Domain, r.fitting(s), remedy)
	case s.ActionWidth > 0 && s.ActionWidth != r.width:
		return r.set.Errorf("has actions of %d values, but those of --domain %s have %d; %s%s", r.width, s.Domain, s.ActionWidth, r.fitting(s), remedy)
	}
	return nil
}

// fitting begins a sentence with the released domains that could take the robot's actions.
func (r *robot) fitting(s settings.Settings) string {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(s.Family.Domains)), func(name string) bool {
		return s.Family.Domains[name].Width != r.width || r.joints && slices.Contains(poseWidths, r.width)
	})
	if len(names) == 0 {
		return "no released domain fits this robot, so "
	}
	return "use " + strings.Join(names, " or ") + " if that is this robot, or else "
}
