// Package batch runs a list of jobs so that any part of it can fail, be killed and be run again.
//
// [Load] reads and checks the whole list, and keeps one shard's rows as a [Plan]. [Plan.Run] skips the
// jobs that are finished and runs the rest. Shards share nothing but the files that they write.
package batch

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"cosmos/internal/batch/episode"
	"cosmos/internal/batch/list"
	"cosmos/internal/job"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

// Options are what the command line says of a list.
type Options struct {
	// Config and Flags are the jobs' defaults. Flags may have the key "windows".
	Config, Flags settings.Layer
	// Identify finds the family of each job's model.
	Identify settings.Identifier
	// Record is the file of Config, if that is an output's record.
	Record settings.File
	// Extension ends the name of an output that a job leaves to us. If it is empty, the task chooses.
	Extension string
	// Shard picks the jobs whose position, from 0, leaves Index when divided by Count.
	Shard settings.Part
	// Reads has the files that the command itself reads, such as the list. No job may replace one.
	Reads []string

	typed settings.Layer // all the flags, if a folder has moved some of them into its rows
}

// A Plan is one shard of a list in which nothing was found wrong.
type Plan struct {
	// Total counts the list's jobs, and Jobs the shard's.
	Total, Jobs int
	// Remarks say what the user may not expect of the jobs.
	Remarks []string

	name     string
	opt      Options
	defaults map[settings.Task][]settings.Layer
	rows     []packedRow                     // of every shard
	groups   [][]packedRow                   // this shard's, by model, in the order of first use
	samples  map[[2]string]settings.Settings // one of this shard's jobs for each model and first frame's model

	home, lastFolder string // see [Plan.widen]
	scratch          string // where a dry run makes its derived inputs
}

// A packedRow is a clean row in a fraction of the memory. Its jobs are made anew when their turn comes.
type packedRow struct {
	line, first int      // first is the position of its first job
	fields      []string // a key, then its values, each after a NUL
	origin      *origin
}

var (
	errTooMany = fmt.Errorf("the list is past the limit of %d jobs; split it", maxJobs)
	errEnough  = errors.New("and there may be more")
)

// maxJobs bounds a list after expansion, far above real use.
const maxJobs = 1_000_000

// maxFaults is as many as are reported at once.
const maxFaults = 20

// Stdin is the name of a list that comes on standard input.
const Stdin = "stdin"

// Load reads a list, which messages call name, and checks all of it whatever the shard.
func Load(name string, text io.Reader, opt Options) (*Plan, error) {
	return load(name, opt, func(each func(row) error) error { return readRows(name, text, each) })
}

func load(name string, opt Options, read func(each func(row) error) error) (*Plan, error) {
	p := &Plan{name: name, opt: opt, defaults: map[settings.Task][]settings.Layer{}, samples: map[[2]string]settings.Settings{}}
	for _, task := range settings.Tasks {
		for _, layer := range []settings.Layer{opt.Config, opt.Flags} {
			layer = slices.DeleteFunc(layer.For(task), func(e settings.Entry) bool { return slices.Contains([]string{windowsKey, "brightness", "seed"}, e.Key) })
			p.defaults[task] = append(p.defaults[task], layer)
		}
	}

	taken, models, unused := newClaims(opt.Reads), map[string]int{}, newUnused(opt)
	var faults []error
	seen := map[string]bool{}
	err := relay(read, func(r row) error {
		fault := p.add(r, taken, models, unused)
		if fault == nil || seen[fault.Error()] { // a bad flag is every row's fault
			return nil
		}
		seen[fault.Error()] = true
		if r.origin != nil {
			fault = fmt.Errorf("%s: %w", episode.Path(name, r.origin.episode.File), fault)
		} else if !strings.HasPrefix(fault.Error(), name+":") {
			fault = fmt.Errorf("%s:%d: %w", name, r.Line, fault)
		}
		faults = append(faults, fault)
		if len(faults) == maxFaults || errors.Is(fault, errTooMany) {
			return errEnough
		}
		return nil
	})
	switch err = errors.Join(append(faults, err)...); {
	case err != nil:
		return nil, usage.Errorf("%w", err)
	case p.Total == 0:
		return nil, usage.Errorf("%s has no jobs; is it the right file?", name)
	}
	return p, unused.err()
}

// add checks a row, and keeps it if the shard has any of its jobs.
func (p *Plan) add(r row, taken *claims, models map[string]int, unused *unused) error {
	if err := r.identify(p.name); err != nil {
		return err
	}
	sw, err := p.sweep(r)
	if err != nil {
		return err
	}
	packed, kept := r.pack(p.Total), false
	p.rows = append(p.rows, packed)
	return sw.jobs(maxJobs-p.Total, func(j Job) error {
		if p.owns(p.Total) {
			p.Jobs++
			if !kept {
				kept = true
				model := job.ModelOf(j.Settings)
				p.keep(packed, model, models)
				p.samples[[2]string{model, j.First.Model}] = j.Settings
			}
		}
		p.Total++
		unused.add(sw, j)
		p.widen(j)
		return taken.add(j)
	})
}

func (p *Plan) owns(position int) bool {
	return position%max(p.opt.Shard.Count, 1) == p.opt.Shard.Index
}

func (p *Plan) keep(r packedRow, model string, models map[string]int) {
	group, ok := models[model]
	if !ok {
		group, p.groups = len(p.groups), append(p.groups, nil)
		models[model] = group
	}
	p.groups[group] = append(p.groups[group], r)
}

func (r row) pack(first int) packedRow {
	fields := make([]string, len(r.Entries))
	for i, e := range r.Entries {
		fields[i] = strings.Join(append([]string{e.Key}, e.Values...), "\x00")
	}
	return packedRow{r.Line, first, fields, r.origin}
}

func (r packedRow) unpack(file string) row {
	entries := make(settings.Layer, len(r.fields))
	for i, field := range r.fields {
		texts := strings.Split(field, "\x00")
		entries[i] = settings.Entry{Key: texts[0], Values: texts[1:], Origin: settings.Origin{File: file, Line: r.line}}
	}
	return row{list.Row{Line: r.line, Entries: entries}, r.origin}
}

// Each calls do with the shard's jobs, in the order in which they would run.
func (p *Plan) Each(do func(Job) error) error {
	return relay(func(each func(Job) error) error {
		for _, group := range p.groups {
			if err := p.expand(group, p.owns, each); err != nil {
				return err
			}
		}
		return nil
	}, do)
}

// expand calls do with those jobs of some rows whose positions are wanted.
func (p *Plan) expand(rows []packedRow, wanted func(position int) bool, do func(Job) error) error {
	for _, packed := range rows {
		sw, err := p.sweep(packed.unpack(p.name))
		if err != nil {
			return err
		}
		position := packed.first
		err = sw.jobs(maxJobs, func(j Job) error {
			if position++; !wanted(position - 1) {
				return nil
			}
			return do(j)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
