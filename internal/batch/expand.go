package batch

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"cosmos/internal/batch/list"
	"cosmos/internal/job"
	"cosmos/internal/settings"
	"cosmos/internal/video/output"
)

// A Job is one output of a list.
type Job struct {
	job.Job
	ID   string
	Line int

	oneOfWindows bool // as opposed to a window that the list names
	origin       *origin
	variant      string // what tells it from the other jobs of its row
}

// A sweep is the jobs of one row: each combination of its axes, and of its prompts and count.
type sweep struct {
	request  settings.Request
	source   string
	line     int
	origin   *origin
	id       string // empty if each job is known by its output
	windowed bool
	unnamed  bool   // the row leaves its output's name to us
	axes     []axis // the outermost first
}

// An axis is a key with a value for each of several jobs.
type axis struct {
	settings.Entry
	suffix func(settings.Settings) string
}

// sweep works out what a clean row leaves unsaid: its task, its name and its seed.
func (p *Plan) sweep(r row) (sweep, error) {
	find := func(key string) (settings.Entry, bool) {
		for _, layer := range []settings.Layer{r.Entries, p.opt.Flags, p.opt.Config} {
			if e, ok := layer.Find(key); ok && len(e.Values) > 0 {
				return e, true
			}
		}
		return settings.Entry{}, false
	}
	value := func(key string) string {
		e, _ := find(key)
		return strings.Join(e.Values, " ")
	}
	sw := sweep{source: p.name, line: r.Line, origin: r.origin, id: strings.TrimSpace(value(idKey))}
	origin := settings.Origin{File: p.name, Line: r.Line}
	own := slices.DeleteFunc(slices.Clone(r.Entries), func(e settings.Entry) bool { return slices.Contains(list.OwnKeys, e.Key) })

	if value("prompt")+value("prompt-file") == "" {
		return sw, errors.New("the job has no prompt; give it one, or give all the jobs one with --prompt")
	}
	name := value("output")
	if e, ok := find("preview"); ok {
		return sw, e.Errorf("is for gen, which makes one output at a time; remove it")
	}
	ending := cmp.Or(name, p.opt.Extension)
	if ending == "" && value("init-video") != "" {
		ending = job.DefaultExtension(settings.Text2World)
	}
	task, err := p.chooseTask(r.Entries, value, ending)
	if err != nil {
		return sw, err
	}
	if name == "" {
		if sw.id == "" {
			sw.id = fmt.Sprintf("%s-%.6x", cmp.Or(job.Slug(value("prompt")), "job"), r.digest())
		}
		if !filepath.IsLocal(sw.id) {
			e, _ := find(idKey)
			return sw, e.Errorf("%.80q names the output, and so must stay inside --output-dir; change it, or give an output", sw.id)
		}
		sw.unnamed, name = true, sw.id+cmp.Or(p.opt.Extension, job.DefaultExtension(task))
		own = append(own, settings.Entry{Key: "output", Values: []string{name}, Origin: origin})
	}

	if _, single := r.Entries.Find("time-window"); task == settings.Video2World {
		_, isImage := r.Entries.Find("image")
		_, ownWindows := r.Entries.Find(windowsKey)
		if e, ok := find(windowsKey); ownWindows || ok && !single && !isImage && value("video") != "" {
			if err := sw.addWindows(e, single); err != nil {
				return sw, err
			}
		}
		if e, ok := find("brightness"); ok {
			sw.addAxis(e, func(s settings.Settings) string { return "-b" + strconv.FormatFloat(s.Brightness, 'f', -1, 64) })
		}
	} else if e, ok := r.Entries.Find(windowsKey); ok {
		return sw, e.Errorf("are parts of a video, and this job has none; remove it")
	}
	seeds, ok := find("seed")
	if !ok {
		seeds = settings.Entry{Key: "seed", Values: []string{strconv.Itoa(seedOf(cmp.Or(r.origin.seedName, sw.id, filepath.Clean(name))))}, Origin: origin}
	}
	sw.addAxis(seeds, func(s settings.Settings) string { return "-s" + strconv.Itoa(s.Seed) })
	if all := sw.axes[len(sw.axes)-1].Values; len(all) > 1 && slices.ContainsFunc(all, settings.IsRandom) {
		return sw, seeds.Errorf("cannot have random in a list; for several random seeds, add count")
	}

	own = slices.DeleteFunc(own, func(e settings.Entry) bool {
		return slices.ContainsFunc(sw.axes, func(a axis) bool { return a.Key == e.Key })
	})
	sw.request = settings.Request{Task: task, Layers: append(slices.Clip(p.defaults[task]), own), Identify: p.opt.Identify}
	return sw, nil
}

// chooseTask goes by the keys of actions and controls, then the input, then the output's ending, and with none by whether the row speaks of a clip.
func (p *Plan) chooseTask(row settings.Layer, value func(key string) string, name string) (settings.Task, error) {
	if e, ok := row.Find(taskKey); ok {
		task := settings.Task(settings.Canonical(e.Values[0]))
		if !slices.Contains(settings.Tasks, task) {
			return task, e.Errorf("must be one of %v, not %.40q", settings.Tasks, e.Values[0])
		}
		return task, nil
	}
	if task, named := row.Task(); named {
		return task, nil
	}
	hasInput := value("image")+value("video") != ""
	switch task, _ := slices.Concat(p.opt.Flags, p.opt.Config).Task(); {
	case output.IsStill(name) && !hasInput:
		return settings.Txt2Img, nil
	case task == settings.Action && hasInput, task == settings.Transfer && (value("video") != "" || strings.Contains(value("control"), "=")):
		return task, nil
	case hasInput:
		return settings.Video2World, nil
	case name == "" && len(row.For(settings.Txt2Img)) == len(row):
		return settings.Txt2Img, nil
	}
	return settings.Text2World, nil
}

// digest identifies a row by what it says, in any format and any order of keys.
func (r row) digest() []byte {
	h := sha256.New()
	for _, e := range slices.SortedFunc(slices.Values(r.Entries), func(a, b settings.Entry) int { return strings.Compare(a.Key, b.Key) }) {
		for _, value := range e.Values {
			_, _ = io.WriteString(h, e.Key+"\x00"+plain(e.Key, value)+"\x00")
		}
	}
	return h.Sum(nil)
}

// plain returns one text for the ways in which a spreadsheet may save a value.
func plain(key, value string) string {
	value = strings.TrimSpace(value)
	switch setting, _ := settings.Find(key); setting.Value.Kind {
	case "N":
		value = strings.TrimSuffix(value, ".0")
		if n, err := settings.ParseWhole(value); err == nil && strings.ContainsAny(value, ".eE") {
			return strconv.Itoa(n)
		}
	case "X":
		if x, err := strconv.ParseFloat(value, 64); err == nil {
			return strconv.FormatFloat(x, 'f', -1, 64)
		}
	}
	return value
}

// seedOf returns the first 31 bits of an identity's SHA-256, which leaves room for any count.
func seedOf(identity string) int {
	sum := sha256.Sum256([]byte(identity))
	return int(binary.BigEndian.Uint32(sum[:]) >> 1)
}

// maxWindows bounds the time windows of one video.
const maxWindows = 10_000

func (sw *sweep) addWindows(e settings.Entry, single bool) error {
	all, err := settings.ParsePart("0/" + e.Values[0])
	switch {
	case err != nil || all.Count > maxWindows:
		return e.Errorf("must be a whole number from 1 to %d, not %.40q", maxWindows, e.Values[0])
	case single:
		return e.Errorf("and time-window are both given; keep one")
	}
	e.Key, e.Values = "time-window", make([]string, all.Count)
	for i := range e.Values {
		e.Values[i] = settings.Part{Index: i, Count: all.Count}.String()
	}
	sw.windowed = true
	sw.addAxis(e, func(s settings.Settings) string {
		if sw.ofEpisode() {
			return fmt.Sprintf("%sof%d", windowSuffix(s.TimeWindow.Index), s.TimeWindow.Count)
		}
		return windowSuffix(s.TimeWindow.Index)
	})
	return nil
}

// addAxis takes a list as a flag has it too, 1,2,3, and as a cell does, [1, 2, 3]: in a file, 1,2 may be one number.
func (sw *sweep) addAxis(e settings.Entry, suffix func(settings.Settings) string) {
	if text := strings.TrimSpace(e.Values[0]); len(e.Values) == 1 && (e.Origin.File == "" || strings.HasPrefix(text, "[")) {
		e.Values = strings.Split(strings.Trim(text, "[]"), ",")
	}
	sw.axes = append(sw.axes, axis{e, suffix})
}

func (sw sweep) ofEpisode() bool { return sw.origin.episode != nil }

// names reports whether an axis puts its suffix on the jobs. An episode's
// job has it even if it is the only one, so that adding another renames nothing.
func (sw sweep) names(a axis) bool {
	if !sw.ofEpisode() || len(a.Values) > 1 {
		return len(a.Values) > 1
	}
	return !sw.isOurSeed(a.Entry) && !settings.IsRandom(a.Values[0])
}

// isOurSeed reports whether an entry is the seed that an episode gets from its name.
func (sw sweep) isOurSeed(e settings.Entry) bool {
	return e.Key == "seed" && e.Origin == settings.Origin{File: sw.source, Line: sw.line}
}

// randomSeeds makes this process's random seeds differ from the last one's, and yet be shared by an episode's cameras.
var randomSeeds = rand.Text()

// expand is [job.Expand], except that the first of an episode's count has no number, and so keeps its name when the count grows.
func (sw sweep) expand(s settings.Settings) iter.Seq[job.Job] {
	if !sw.ofEpisode() {
		return job.Expand(s)
	}
	return func(yield func(job.Job) bool) {
		one := s
		one.Count = 1
		if s.RandomSeed {
			s.Seed = seedOf(randomSeeds + sw.origin.seedName)
		}
		for i := range s.Count {
			one.Seed = s.Seed + i
			if name := sw.origin.formerSeedName; name != "" && sw.isOurSeed(sw.axes[len(sw.axes)-1].Entry) {
				one.Former = append(slices.Clip(s.Former), settings.Entry{Key: "seed", Values: []string{strconv.Itoa(seedOf(name) + i)}})
			}
			j := job.First(one)
			if i > 0 {
				j = j.WithSuffix(fmt.Sprint("-n", i))
			}
			if !yield(j) {
				return
			}
		}
	}
}

// jobs calls each with the sweep's jobs, if they are no more than room.
func (sw sweep) jobs(room int, each func(Job) error) error {
	variants := 1
	for _, a := range sw.axes {
		variants = min(variants*len(a.Values), maxJobs+1)
	}
	for i := range variants {
		picks := make(settings.Layer, len(sw.axes))
		rest := i
		for k, a := range slices.Backward(sw.axes) {
			picks[k] = a.Entry
			picks[k].Values = a.Values[rest%len(a.Values):][:1]
			rest /= len(a.Values)
		}
		s, err := settings.Request{Task: sw.request.Task, Layers: append(slices.Clip(sw.request.Layers), picks), Identify: sw.request.Identify}.Resolve()
		if err != nil {
			return err
		}
		if variants*len(s.Prompts) > room/s.Count {
			return errTooMany
		}
		var variant []byte
		if in := sw.origin.inputs; in != nil {
			if s, err = in.adapt(s); err != nil {
				return err
			}
			variant = []byte(in.patterns)
		}
		for _, pick := range picks {
			variant = fmt.Appendf(variant, "%s=%s ", pick.Key, strings.TrimSpace(pick.Values[0]))
		}
		for j := range sw.expand(s) {
			for _, a := range sw.axes {
				if sw.names(a) {
					j = j.WithSuffix(a.suffix(s))
				}
			}
			id := sw.id + j.Suffix
			if sw.id == "" {
				id = j.Name()
			}
			if err := each(Job{Job: j.WithEarlierSeed(), ID: id, Line: sw.line, oneOfWindows: sw.windowed, origin: sw.origin, variant: string(variant)}); err != nil {
				return err
			}
		}
	}
	return nil
}
