// Package prep turns pictures and video into batches of tensors: a folder of
// safetensors files, and a manifest with a line for each sample.
package prep

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"io"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/llm/vision"
	"cosmos/internal/model/weights"
	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/prefetch"
	"cosmos/internal/sys/usage"
	"cosmos/internal/video"
)

// Format is the version of presets, batches and manifests.
const Format = 1

const formatKey = "prep_format"

// A Job is one run.
type Job struct {
	Settings
	Inputs []Input
	Folder string

	// References are pictures that each sample's description lists after its own.
	References []string
	// Target is what each description asks for. Zero stands for the sample's own extent.
	Target Extent

	// Encode, if set, gives the VAE's posterior for pixels [frames, height, width, 3].
	Encode func(ctx context.Context, pixels tensor.Tensor) (tensor.Tensor, error)
	// Scale is that of the VAE behind Encode, and must divide the sides of a sample.
	Scale int
	// Vision, if set, gives each sample's features.
	Vision *vision.Tower
	// Progress, if set, is told of each batch.
	Progress interface {
		Start(label string, units int)
		Advance()
		End()
	}
}

// Samples returns the number of samples that the job makes.
func (j *Job) Samples() int { return len(j.Inputs) * j.Windows * len(j.Brightness) }

func (j *Job) batches() int { return (j.Samples() + j.BatchSize - 1) / j.BatchSize }

// Check returns a usage error for all that can be found wrong without decoding.
func (j *Job) Check() error {
	if err := cmp.Or(j.Settings.Check(), j.Target.check("--target")); err != nil {
		return err
	}
	paths := slices.Clone(j.References)
	for _, in := range j.Inputs {
		if err := in.Blank.check("--blank"); err != nil {
			return err
		}
		paths = append(paths, in.Paths...)
	}
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil {
			return usage.Errorf("cannot read %s: %w; check the path", path, errors.Unwrap(err))
		}
	}
	series, err := atomicfile.NewSeries(j.Folder, files, atomicfile.Replace)
	if err == nil {
		series.Discard()
	}
	return err
}

func (e Extent) check(name string) error {
	if e == (Extent{}) {
		return nil
	}
	if err := video.CheckSize(name, e.Size.X, e.Size.Y); err != nil {
		return err
	}
	return within("the number of frames of "+name, 1, video.MaxChosen, e.Frames)
}

// Run does a job that has passed [Job.Check], and returns the paths of the batches and
// then the manifest's. They all appear at the end, in place of an earlier run's.
func (j *Job) Run(ctx context.Context) (paths []string, err error) {
	series, err := atomicfile.NewSeries(j.Folder, files, atomicfile.Replace)
	if err != nil {
		return nil, err
	}
	defer series.Discard()
	if err := series.Add(manifestName, func(w io.Writer) error { return j.write(ctx, series, w) }); err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if _, err := series.Publish(); err != nil {
		return nil, err
	}
	folder := strings.TrimRight(j.Folder, "/") + "/"
	for i := range j.batches() {
		paths = append(paths, folder+batchName(i))
	}
	return append(paths, folder+manifestName), nil
}

func (j *Job) write(ctx context.Context, series *atomicfile.Series, manifest io.Writer) error {
	var references []image.Point
	for _, path := range j.References {
		picture, err := readPicture(ctx, path)
		if err != nil {
			return err
		}
		references = append(references, picture.Rect.Size())
	}
	if j.Progress != nil {
		j.Progress.Start("preparing", j.batches())
		defer j.Progress.End()
	}
	opt := prefetch.Options{CacheSize: j.CacheSize, BatchSize: j.BatchSize}
	if j.Shuffle {
		opt.Shuffle = rand.New(rand.NewPCG(j.Seed, 0))
	}
	lines, written := json.NewEncoder(manifest), 0
	lines.SetEscapeHTML(false)
	for batch, err := range prefetch.Batches(ctx, slices.Values(j.Inputs), j.load, opt) {
		if err != nil {
			return err
		}
		name := batchName(written)
		if err := series.Add(name, func(w io.Writer) error { return j.writeBatch(ctx, w, batch) }); err != nil {
			return err
		}
		for row, s := range batch {
			if err := lines.Encode(j.line(name, row, s, references)); err != nil {
				return err
			}
		}
		written++
		if j.Progress != nil {
			j.Progress.Advance()
		}
	}
	return nil
}

func (j *Job) writeBatch(ctx context.Context, w io.Writer, batch []sample) error {
	tensors, err := j.tensors(ctx, batch)
	if err != nil {
		return err
	}
	return weights.WriteSafetensors(w, tensors, map[string]string{formatKey: strconv.Itoa(Format)})
}

func batchName(i int) string { return fmt.Sprintf("%06d.safetensors", i) }

var batchNames = regexp.MustCompile(`^\d{6,}\.safetensors$`)

// files knows what an earlier run left. Both kinds of file begin with [formatKey].
var files = atomicfile.Kind{
	Noun:  "a batch or a manifest",
	Named: func(name string) bool { return name == manifestName || batchNames.MatchString(name) },
	Ours: func(path string) bool {
		file, err := os.Open(path)
		if err != nil {
			return false
		}
		defer file.Close()
		start, _ := io.ReadAll(io.LimitReader(file, 64))
		return strings.Contains(string(start), `{"`+formatKey+`":`)
	},
}
