package dataset

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"cosmos/internal/job"
	"cosmos/internal/job/input"
	"cosmos/internal/job/ledger"
	"cosmos/internal/settings"
	"cosmos/internal/video/output"
)

// A Clip is an output, or a job that has none. It may be a picture or a folder of frames too.
type Clip struct {
	Name     string     // the path from the set's folder
	Status   job.Status // finished, stale, damaged, pending, failed or blocked
	Why      string     // it is not finished
	Rejected bool
	Rating

	listed   bool // its folder had a file of its name
	file     fs.FileInfo
	made     *facts // nil unless there is an output that can be read
	unread   error  // why not
	job      *ledger.Job
	source   string // the full path of the job's list or folder, if it has one
	edited   bool   // the job's row is no longer in its source
	batch    batchID
	position int // among the jobs of its batch, which decides its shard
	result   ledger.Result
	sibling  *ledger.Job // another of its episode, if it has no job
}

// facts are what an output says of itself.
type facts struct {
	stamp, prompt, model, guard string
	task                        settings.Task
	mode, fit                   string
	predictsActions             bool
	seed, width, height         int
	frames, contextFrames       int
	fps                         float64
	inputDigest                 string
	inputFrames                 []int
	inputTimes                  []float64
	variant                     [sha256.Size]byte // the same for outputs that differ in their seed alone

	job  ledger.Job // as far as the record tells, with each file where it may be now
	init string     // the file that it redraws

	changed []string // since it was made: its "weights" or its "input"

	references []input.Reference
	restyled   bool // it follows those frame for frame
}

// An examiner returns what has changed of all that an output was made from, by the rule that a batch goes by.
type examiner func(path string, record settings.File, receipt string) []string

var errCutShort = errors.New("the file is cut short")

// read takes the facts from an earlier reading, which may be nil, if neither the file nor its job has changed since.
func (c *Clip) read(root string, earlier *Clip, examine examiner) {
	path := filepath.Join(root, c.Name)
	if c.file, c.unread = os.Stat(path); c.unread != nil {
		return
	}
	if e := earlier; e != nil && e.made != nil && os.SameFile(e.file, c.file) && e.file.ModTime().Equal(c.file.ModTime()) &&
		e.file.Size() == c.file.Size() && e.result == c.result && reflect.DeepEqual(e.job, c.job) {
		c.made = e.made
		return
	}
	identity, record, s, err := readRecord(path)
	switch {
	case err != nil:
		c.unread = err
		return
	case output.IsStill(c.Name) && s.Frames > 1 || len(s.Prompts) == 0: // a contact sheet
		c.unread = output.ErrNoSettings
		return
	case identity.CutShort || !output.HasKnownEnding(c.Name) && !output.HasFrames(path, max(s.Frames, 1)):
		c.unread = errCutShort
		return
	}
	p := record.Provenance
	c.made = &facts{
		stamp: identity.Stamp, prompt: s.Prompts[0], model: publicModel(s.Model, p), guard: p.Guard,
		task: s.Task, mode: s.Mode, fit: s.Fit, predictsActions: s.PredictsActions(),
		seed: s.Seed, width: s.Width, height: s.Height, frames: max(s.Frames, 1), contextFrames: s.InputFrames(), fps: s.FPS,
		inputDigest: p.Input, inputFrames: p.Frames, inputTimes: p.Times, variant: variantOf(record),
	}
	if s.Image != "" {
		c.made.inputFrames, c.made.inputTimes = []int{0}, []float64{0}
	}
	typed := settings.AbbreviateHome(cmp.Or(s.Video, s.Image, s.InitVideo, s.InitImage))
	c.made.job = ledger.Job{ID: c.Name, Input: typed, Start: s.VideoStart, End: s.VideoEnd}
	c.made.locate(c.located(record, s, path, identity.Stamp), p, path)
	if c.isJobsOwn(identity.Stamp) {
		c.made.changed = examine(path, record, c.result.Receipt)
	}
}

// locate takes the files that an output was made from.
func (m *facts) locate(s settings.Settings, p settings.Provenance, output string) {
	m.references = input.References(s, p)
	m.restyled = m.references != nil && (s.HasInit() || s.Task == settings.Transfer)
	m.init = cmp.Or(s.InitVideo, s.InitImage)
	m.job.File, m.job.Actions = cmp.Or(s.Video, s.Image, m.init), s.ActionsFile
	if m.predictsActions {
		m.job.Actions = strings.TrimSuffix(output, filepath.Ext(output)) + "-actions.json"
	}
	for _, c := range s.Controls() {
		m.job.Controls = append(m.job.Controls, ledger.Control{Kind: c.Kind, File: c.Path})
	}
}

// publicModel returns a model's name, its id on the hub, or the last part of its path.
func publicModel(model string, p settings.Provenance) string {
	return settings.PublicPath("model", settings.AbbreviateHome(model), p)
}

// variantOf knows the input and the weights by their digests, since shards may have spelled their paths differently.
func variantOf(record settings.File) [sha256.Size]byte {
	p := record.Provenance
	text := []byte(p.Input + p.Weights)
	for _, e := range record.Layer {
		key, _ := settings.Find(e.Key)
		if !key.Is(settings.Variant|settings.PerProcess|settings.Input) && (!key.Is(settings.Weights) || p.Weights == "") {
			text = fmt.Appendf(text, "%s=%q\n", e.Key, e.Values)
		}
	}
	return sha256.Sum256(text)
}

// judge sets the status, or leaves it empty if the clip is none of the set's business. inBatch says that a batch writes to its folder.
func (c *Clip) judge(inBatch bool) {
	missing := errors.Is(c.unread, fs.ErrNotExist)
	current := c.job != nil && !c.edited
	ended := current && c.result.Key == c.job.Key
	switch status := job.Status(c.result.Status); {
	case !current && (missing || errors.Is(c.unread, output.ErrNoSettings)), ended && status == ledger.Twin && missing:
	case ended && (status == job.Failed || status == job.Blocked):
		c.Status, c.Why = status, c.result.Error
	case missing:
		c.Status, c.Why = job.Pending, "it has not been made yet, or was deleted"
	case c.made == nil:
		c.Status, c.Why = job.Damaged, c.unread.Error()
	case c.edited:
		c.Status, c.Why = job.Stale, "its row, caption or episode has been changed or removed since the batch ran"
	case c.job == nil && inBatch:
		c.Status, c.Why = job.Stale, "no current job makes it"
	case c.job == nil:
		c.Status = job.Finished
	case !ended:
		c.Status, c.Why = job.Stale, "the batch has not reached it since its job changed"
	case c.result.Stamp != c.made.stamp:
		c.Status, c.Why = job.Stale, "it is not the file that its job made"
	case c.made.changed != nil:
		c.Status, c.Why = job.Stale, fmt.Sprintf("the %s that it was made from changed after the batch ran", c.made.changed[0])
	default:
		c.Status = job.Finished
	}
}

// usable reports whether a clip may be scored and chosen.
func (c *Clip) usable() bool { return c.Status == job.Finished && !c.Rejected }

// HasFile reports whether there is an output, whatever its status.
func (c *Clip) HasFile() bool { return c.made != nil || c.Status == job.Damaged }

// described returns the job that the clip stands for. The prompt and the seed are the file's own, which matters if it is stale.
func (c *Clip) described() ledger.Job {
	if c.made == nil && c.job == nil {
		return ledger.Job{ID: c.Name}
	}
	if c.made == nil {
		return *c.job
	}
	m := c.made
	j := m.job
	if c.job != nil {
		j = *c.job
	} else if c.sibling != nil {
		j = *c.sibling
		j.ID, j.Actions = c.Name, ""
	}
	if j.Input == "" { // an earlier release's ledger lacks these three
		j.Input, j.File = m.job.Input, m.job.File
	}
	if j.Controls == nil {
		j.Controls = m.job.Controls
	}
	j.Prompt, j.Seed, j.Actions = m.prompt, m.seed, cmp.Or(j.Actions, m.job.Actions)
	return j
}

// inputs returns the full paths of the recordings that a finished clip continues, redraws or follows.
func (c *Clip) inputs() []string {
	j := c.described()
	files := []string{j.File, c.made.init}
	for _, control := range j.Controls {
		files = append(files, control.File)
	}
	return slices.DeleteFunc(files, func(file string) bool { return file == "" })
}

// episodeOf names the recording that a job continues. It is empty if there is none.
func episodeOf(j ledger.Job) string {
	switch {
	case j.Episode != nil:
		return j.Episode.Name
	case j.Input != "":
		return filepath.Clean(j.Input)
	}
	return ""
}
