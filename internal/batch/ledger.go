package batch

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"cosmos/internal/batch/list"
	"cosmos/internal/guard"
	"cosmos/internal/job"
	"cosmos/internal/job/action"
	"cosmos/internal/job/ledger"
	"cosmos/internal/settings"
	"cosmos/internal/sys/paths"
	"cosmos/internal/video/output"
)

// A locator gives a plan's outputs their full paths, with no links above the folder that holds them all.
type locator struct {
	wd, typed, real string // the last two are that folder
}

// newLocator is for outputs that all lie below a folder.
func newLocator(folder string) locator {
	wd := paths.Real(".")
	return locator{wd, locator{wd: wd}.absolute(folder), paths.Real(folder)}
}

func (l locator) absolute(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(l.wd, path)
}

// name returns the way from the folder to a file.
func (l locator) name(path string) string {
	path = l.absolute(path)
	if name, ok := strings.CutPrefix(path, l.typed+"/"); ok {
		return name
	}
	name, _ := filepath.Rel(l.real, path) // both are absolute
	return name
}

func (l locator) full(output string) string { return filepath.Join(l.real, l.name(output)) }

// widen makes the plan's home, the folder that gets its ledger, hold a job's output too.
func (p *Plan) widen(j Job) {
	if j.OutputDir != "" {
		p.home = j.OutputDir
		return
	}
	folder := filepath.Dir(filepath.Clean(j.Output))
	if folder == p.lastFolder {
		return
	}
	p.lastFolder = folder
	folder, _ = filepath.Abs(folder)
	for p.home = cmp.Or(p.home, folder); p.home != "/" && !strings.HasPrefix(folder+"/", p.home+"/"); {
		p.home = filepath.Dir(p.home)
	}
}

// A recorder keeps a run's entries in the ledger. A failure is worth a warning, but no job depends on them.
type recorder struct {
	locator
	observer job.Observer
	defaults string // what all the jobs' keys share
	results  *ledger.Journal[ledger.Result]
	known    ledger.Results // as they were when the run began
	presence *ledger.Presence
	device   string
}

// newRecorder writes nothing until [recorder.open], so a dry run may use it too.
func (p *Plan) newRecorder(env job.Environment) *recorder {
	b := &recorder{locator: newLocator(p.home), observer: env.Observer}
	b.known, _ = ledger.Ledger{Folder: b.real}.Results() // without them, each job is checked in full and entered again
	if env.Device != nil {
		b.device = env.Device.Name()
	}
	for _, layer := range []settings.Layer{p.opt.Config, p.opt.Flags} {
		var texts []string
		for _, e := range layer {
			if key, _ := settings.Find(e.Key); !list.ForWholeBatch(key) && !key.Is(settings.Variant) && e.Key != windowsKey {
				texts = append(texts, fmt.Sprintf("%s=%q", e.Key, e.Values))
			}
		}
		b.defaults += fmt.Sprintln(slices.Sorted(slices.Values(texts)))
	}
	b.defaults += guard.ID(env.Guard)
	return b
}

// open makes the whole plan the current one of its source, whatever the shard.
func (b *recorder) open(p *Plan) {
	if b.real == "/" {
		return // the outputs have no folder in common
	}
	l := ledger.Ledger{Folder: b.real}
	source := ledger.Source{Typed: p.name, Time: time.Now()}
	if info, err := os.Stat(p.name); err == nil && p.name != Stdin && !strings.HasPrefix(p.name, "/dev/") && (info.IsDir() || info.Mode().IsRegular()) {
		source.Path, _ = filepath.Rel(b.real, paths.Real(p.name))
	}
	err := l.WriteJobs(source, func(add func(ledger.Job) error) error {
		return p.expand(p.rows, func(int) bool { return true }, func(j Job) error { return add(b.entry(j)) })
	})
	if err == nil {
		b.results, b.presence = l.NewResults(), l.Join(source.Path, p.opt.Shard.Index, max(p.opt.Shard.Count, 1), b.device)
	}
	b.warn(err)
}

func (b *recorder) warn(err error) {
	if err != nil {
		b.observer.Warn(fmt.Sprintf("the ledger could not be kept, so cosmos manifest will not know this run's jobs: %v", err))
	}
}

func (b *recorder) entry(j Job) ledger.Job {
	e := ledger.Job{
		Output: b.name(j.Output), ID: j.ID, Key: b.key(j), Row: j.origin.key, Prompt: j.Prompts[0], Seed: j.Seed,
		Input: cmp.Or(j.Video, j.Image, j.InitVideo, j.InitImage), Start: j.VideoStart, End: j.VideoEnd, Episode: j.origin.episode, Notes: j.origin.notes,
	}
	if e.Input != "" {
		e.File, e.Input = b.name(e.Input), settings.AbbreviateHome(e.Input)
	}
	for _, c := range j.Controls() {
		if c.Path != "" {
			c.Path = b.name(c.Path)
		}
		e.Controls = append(e.Controls, ledger.Control{Kind: c.Kind, File: c.Path})
	}
	if path := j.actionsFile(); path != "" {
		e.Actions = b.name(path)
	}
	return e
}

// actionsFile returns the path of the actions that a job predicts or follows, if it has any.
func (j Job) actionsFile() string { return cmp.Or(j.SaveActions, j.ActionsFile) }

// key digests what the user asked of a job. A run that finds the job finished under another spelling enters the new key.
func (b *recorder) key(j Job) string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendln(nil, b.defaults, j.origin.key, j.variant, j.VideoStart, j.VideoEnd, j.Prompts[0])))
}

// receipt returns what the last run that found a job finished noted of it.
func (b *recorder) receipt(j Job) string { return b.known[b.name(j.Output)].Receipt }

// start shows that this process is making a job, until its end.
func (b *recorder) start(j Job) {
	if b.presence != nil {
		b.presence.Begin(b.name(j.Output))
	}
}

func (b *recorder) end(o job.Outcome) {
	if b.presence != nil {
		b.presence.End(b.name(o.Output), o.Status == job.Done)
	}
}

// enter records an outcome, unless the ledger has it already.
func (b *recorder) enter(j Job, o job.Outcome) {
	if b.results == nil || o.Status == job.Rejected || o.Status == job.Running {
		return
	}
	r := ledger.Result{Output: b.name(o.Output), Key: b.key(j), Status: string(o.Status), Receipt: o.Receipt, Guard: o.Guard}
	switch {
	case o.Err != nil:
		r.Error = o.Err.Error()
	case o.Twin != "" && o.Result.Output == o.Twin:
		r.Status = ledger.Twin
	default:
		identity, _ := output.Identify(o.Output) // without a stamp, no file will pass for this job's
		r.Status, r.Stamp = ledger.Made, identity.Stamp
	}
	known := b.known[r.Output]
	if o.Status == job.Finished && r.Stamp == known.Stamp { // a run with no guard undoes no verdict
		r.Guard = cmp.Or(r.Guard, known.Guard)
	}
	known.Time, known.Digests = time.Time{}, ledger.Digests{}
	if o.Status == job.Done { // what cannot be read gets no digest, and an export then decodes it
		r.File, _ = ledger.DigestFile(o.Output)
		r.Actions, _ = DigestActions(j.actionsFile())
	} else if r == known {
		return
	}
	r.Time = time.Now()
	b.warn(b.results.Add(r))
}

// DigestActions returns the digest of the numbers in a file of actions, however they are written.
func DigestActions(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	actions, err := action.Read(path)
	if err != nil {
		return "", err
	}
	return ledger.Digest(actions.Data), nil
}

func (b *recorder) close() {
	if b.results != nil {
		b.warn(b.results.Close())
		b.presence.Leave()
	}
}
