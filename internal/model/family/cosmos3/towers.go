package cosmos3

import (
	"context"
	"errors"
	"slices"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/family"
	"cosmos/internal/model/family/cosmos3/mot"
	"cosmos/internal/settings"
	"cosmos/internal/vae"
)

func (m *model) TextEncoder(on *family.Device) family.TextEncoder {
	return textEncoder{mot.TextTower{Config: m.Config, Weights: on.Place(m.Weights)}}
}

// A textEncoder gives the text tower's keys and values.
type textEncoder struct{ tower mot.TextTower }

func (e textEncoder) Layers() int { return e.tower.Layers }

func (e textEncoder) Stream(layers int) error { return e.tower.Stream(layers) }

func (e textEncoder) Need(ctx context.Context, c family.Chunk) (nn.Need, error) {
	return e.tower.Need(ctx, c.MaxTokens)
}

func (e textEncoder) Graphs(c family.Chunk) []*graph.Graph {
	return e.tower.TextGraphs(e.tower.Weights.Precision, c.MaxTokens)
}

func (e textEncoder) Work(c family.Chunk) nn.Work { return e.tower.Work(c.GuessTokens()) }

func (e textEncoder) Size(p family.Prompt) (rows int, bytes int64) {
	t := e.tower
	return t.Rows(len(p.Tokens)), int64(2 * t.Layers * len(p.Tokens) * t.KVHeads * t.HeadDim * t.Weights.Precision.Size())
}

func (e textEncoder) Encode(ctx context.Context, prompts []family.Prompt, tick func()) ([]tensor.Tensor, error) {
	tokens := make([][]int, len(prompts))
	for i, p := range prompts {
		tokens[i] = p.Tokens
	}
	return e.tower.Encode(ctx, tokens, tick)
}

func (m *model) Transformer(on *family.Device) family.Transformer {
	return transformer{mot.GenerationTower{Config: m.Config, Weights: on.Place(m.Weights)}}
}

// A transformer is the generation tower.
type transformer struct{ tower mot.GenerationTower }

func (t transformer) Layers() int { return t.tower.Layers }

func (t transformer) Stream(layers int) error { return t.tower.Stream(layers) }

func (t transformer) ActionDim() int { return t.tower.ActionDim }

// sequences returns the chunk's sequence, and the same without its controls if there is control guidance.
func sequences(c family.Chunk, clean int) []mot.Sequence {
	s := mot.Sequence{Frames: c.Latents[0], Height: c.Latents[1], Width: c.Latents[2], FPS: c.FPS, Clean: clean, Controls: len(c.Controls)}
	if c.Task == settings.Action {
		s.Actions, s.CleanActions, s.Domain = c.Horizon, !c.PredictsActions, c.Domain
	}
	if c.Recipe != diffusersRecipe {
		for _, control := range c.Controls {
			s.Weights = append(s.Weights, float32(control.Weight))
		}
	}
	if c.ControlGuided {
		return []mot.Sequence{s, s.WithoutControls()}
	}
	return []mot.Sequence{s}
}

func firstSequences(c family.Chunk) []mot.Sequence {
	return sequences(c, latentFrames(c.InputFrames))
}

func latentFrames(frames int) int { return (frames + vae.Stride - 1) / vae.Stride }

func (t transformer) Need(ctx context.Context, c family.Chunk) (nn.Need, error) {
	return t.tower.Need(ctx, slices.Repeat([]int{c.MaxTokens}, c.Passes), firstSequences(c)...)
}

func (t transformer) Graphs(c family.Chunk) (graphs []*graph.Graph) {
	all := firstSequences(c)
	if later := latentFrames(c.CondFrames); c.Chunks > 1 && later > all[0].Clean {
		all = append(all, sequences(c, later)...)
	}
	return t.tower.Graphs(t.tower.Weights.Precision, c.MaxTokens, all...)
}

func (t transformer) Work(c family.Chunk) nn.Work {
	return t.tower.Work(firstSequences(c)[0], c.GuessTokens())
}

func (t transformer) Open(ctx context.Context, c family.Chunk) family.Session {
	s := &session{Session: t.tower.Open(ctx), chunk: c, actionDim: t.tower.ActionDim}
	for _, sequence := range sequences(c, c.CleanFrames()) {
		workspace, err := s.Workspace(ctx, sequence, c.ControlLatents[:sequence.Controls])
		s.workspaces, s.err = append(s.workspaces, workspace), errors.Join(s.err, err)
	}
	return s
}

type session struct {
	*mot.Session
	chunk      family.Chunk
	actionDim  int
	workspaces []*mot.Workspace
	err        error
}

func (s *session) Context() []float32 { return s.chunk.Clean }

// Ports serves neither predicted actions nor control guidance, which the host works on.
func (s *session) Ports() *nn.Ports {
	if s.err != nil || s.chunk.PredictsActions || len(s.workspaces) > 1 {
		return nil
	}
	return s.workspaces[0].Ports()
}

// SetInput shows the passes any given actions as they are. An action is as wide as
// the model's widest, and what lies past the domain's own values is zero.
func (s *session) SetInput(in []float32, t float64) {
	if s.err != nil {
		return
	}
	c, video := s.chunk, s.chunk.Latents.Len()
	actions, stride := c.Actions, c.ActionWidth
	if c.PredictsActions {
		actions, stride = in[video:], s.actionDim
	}
	padded := make([]float32, c.Horizon*s.actionDim)
	for i := range c.Horizon {
		copy(padded[i*s.actionDim:][:c.ActionWidth], actions[i*stride:])
	}

	timestep := 1000 * t
	if c.WholeTimesteps {
		timestep = float64(c.Plan.WholeTimestep(t))
	}
	for _, workspace := range s.workspaces {
		workspace.SetInput(in[:min(video, len(in))], padded, timestep)
	}
}

// Pass applies control guidance to the prompt's pass. The negative prompt's pass keeps the controls.
func (s *session) Pass(ctx context.Context, prefix tensor.Tensor, negative bool) family.Pass {
	if s.err != nil {
		return func(context.Context, []float32) error { return s.err }
	}
	text, tick := s.Text(prefix), s.chunk.Tick
	full := s.workspaces[0].After(ctx, text)
	if negative || len(s.workspaces) == 1 {
		return func(ctx context.Context, out []float32) error { return full.Forward(ctx, out, tick) }
	}
	free, scale := s.workspaces[1].After(ctx, text), float32(s.chunk.ControlGuidance)
	without := make([]float32, s.chunk.Latents.Len())
	return func(ctx context.Context, out []float32) error {
		if err := full.Forward(ctx, out, tick); err != nil {
			return err
		}
		err := free.Forward(ctx, without, tick)
		for i, v := range without {
			out[i] = v + scale*(out[i]-v)
		}
		return err
	}
}
