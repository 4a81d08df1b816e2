package job

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"cosmos/internal/job/input"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model"
	"cosmos/internal/model/weights"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
	"cosmos/internal/vae"
	"cosmos/internal/video/output"
)

// A file of latents is safetensors. Each chunk is float32 [1, channels, frames, height, width],
// any predicted actions are float32 [steps, width], and the metadata holds the file's version and the job's settings.
const (
	latentsVersion = "1"
	versionKey     = "cosmos.latents"
	settingsKey    = "cosmos.settings"
	actionsName    = "actions"
)

func chunkName(i int) string {
	if i == 0 {
		return "latents"
	}
	return fmt.Sprintf("latents.%d", i)
}

func (f *files) writeLatents(w io.Writer) error {
	record, err := f.job.Record(f.provenance)
	if err != nil {
		return err
	}
	first, err := f.progress.Chunks[0]()
	if err != nil {
		return err
	}
	header := tensor.Tensor{DType: first.DType, Shape: append(tensor.Shape{1, first.Shape[3]}, first.Shape[:3]...)}
	tensors, later := map[string]tensor.Tensor{}, map[string]func() ([]byte, error){}
	for i, chunk := range f.progress.Chunks {
		tensors[chunkName(i)], later[chunkName(i)] = header, func() ([]byte, error) {
			latents, err := chunk()
			if err != nil {
				return nil, err
			}
			return latents.Transposed(3).Data, nil
		}
	}
	if f.actions != nil {
		tensors[actionsName] = f.predicted()
	}
	return weights.StreamSafetensors(w, tensors, map[string]string{versionKey: latentsVersion, settingsKey: string(record)}, later)
}

// Record returns the settings that an output or a file of latents holds, or [output.ErrNoSettings].
func Record(path string) ([]byte, error) {
	metadata, err := weights.Metadata(path)
	switch version := metadata[versionKey]; {
	case err != nil && isLatents(path):
		return nil, usage.Errorf("the latents in %s are cut short or damaged; copy the file again", path)
	case err != nil || version == "":
		return output.Settings(path)
	case version != latentsVersion:
		return nil, usage.Errorf("%s holds latents in format %.20q, but this version of cosmos reads format %s; upgrade it", path, version, latentsVersion)
	}
	return []byte(metadata[settingsKey]), nil
}

// isLatents reports whether cosmos wrote a file as latents. One that was cut short is known by how its header begins.
func isLatents(path string) bool {
	if metadata, err := weights.Metadata(path); err == nil {
		return metadata[versionKey] != ""
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, 64)
	_, _ = file.ReadAt(start, 8) // after the header's length
	return bytes.HasPrefix(start, []byte(`{"__metadata__":{"`+versionKey+`"`))
}

// Decode finishes a job from its saved latents, which have the provenance made. If they end early, so does the clip.
func (e *Engine) Decode(ctx context.Context, path string, j Job, made settings.Provenance) (Result, error) {
	env := e.workers[0].env
	source, err := input.ReadKept(ctx, j.Settings, made.Input)
	if err == nil {
		err = env.screen(ctx, j.PromptsToGuard(), source)
	}
	if err != nil {
		return Result{}, err
	}
	r, err := openRunner(ctx, j.Settings, env, model.OpenVAE)
	if err != nil {
		return Result{}, err
	}
	defer r.close()

	c := r.main.model.VAE.Config
	shape := tensor.Shape{1, c.Channels, vae.LatentFrames(j.Window()), j.Height / c.Scale(), j.Width / c.Scale()}
	chunks, actions, err := readLatents(path, shape, j.Chunks())
	if err != nil {
		return Result{}, err
	}
	if !j.PredictsActions() || len(actions)%j.ActionWidth != 0 {
		actions = nil
	}
	if len(chunks) < j.Chunks() {
		env.Observer.Warn(fmt.Sprintf("%s has %d of the clip's %d chunks", path, len(chunks), j.Chunks()))
		j.Frames = j.ChunkFrames + (len(chunks)-1)*(j.ChunkFrames-j.CondFrames)
	}
	j.Precision = env.Precision.String()
	decode := func(sink pipeline.Sink) error {
		return r.main.Decode(ctx, model.SpecOf(j.Settings), chunks, source.Pipeline(j.Settings).Finish, sink.Frame)
	}
	return r.produce(&files{ctx: ctx, job: j, actions: actions, provenance: env.provenance(j.Settings, made)}, 0, decode)()
}

// readLatents returns the first chunk, and as many of the others as there are, and any actions.
func readLatents(path string, shape tensor.Shape, most int) (chunks []tensor.Tensor, actions []float32, err error) {
	src, err := weights.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer src.Close()
	count := len(src.Names())
	if t, err := src.Tensor(actionsName); err == nil {
		actions, count = slices.Clone(t.Floats()), count-1
	}
	for i := range min(max(count, 1), most) {
		t, err := src.Tensor(chunkName(i))
		if err == nil && len(t.Shape) == len(shape) && t.Shape[1] != shape[1] {
			return nil, nil, usage.Errorf("%s has latents of %d channels, but this model's VAE takes %d; give --model the family that made them", path, t.Shape[1], shape[1])
		} else if err != nil || !slices.Equal(t.Shape, shape) {
			return nil, nil, usage.Errorf("%s has no tensor %q of shape %v, which its settings call for; give a file from --save-latents", path, chunkName(i), shape)
		}
		t.Shape = shape[1:]
		chunks = append(chunks, t.Transposed(1))
	}
	return chunks, actions, src.Check()
}
