package tensorrt_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"

	"cosmos/internal/ml/backend/tensorrt"
	"cosmos/internal/ml/backend/tensorrt/tensorrttest"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/onnx"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model"
	"cosmos/internal/model/hub"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
)

// rtx checks each model with ONNX's checker and builds it with TensorRT-RTX. Its plans are their scratch, in decimal.
type rtx struct {
	*tensorrttest.Runtime
	built map[string][]byte
}

func (r rtx) Build(ctx context.Context, model []byte, opt tensorrt.BuildOptions, _ []byte) (plan, learnt []byte, err error) {
	if r.built[string(model)] == nil {
		if _, _, err := r.Runtime.Build(ctx, model, opt, nil); err != nil {
			return nil, nil, err
		}
		reply, err := r.Ask([]byte("build"), model, fmt.Append(nil, opt.Workspace))
		if err != nil {
			return nil, nil, err
		}
		r.built[string(model)] = reply[0]
	}
	return r.built[string(model)], nil, nil
}

func (r rtx) Load(plan, _ []byte, m onnx.Model) (tensorrt.Engine, error) {
	scratch, err := strconv.ParseInt(string(plan), 10, 64)
	return sized{must(r.Runtime.Load(nil, nil, m)), scratch}, err
}

type sized struct {
	tensorrt.Engine
	scratch int64
}

func (e sized) Scratch() int64 { return e.scratch }

// job returns the settings of a task, given keys and their values in turn.
func job(task settings.Task, pairs ...string) settings.Settings {
	layer := settings.Layer{{Key: "prompt", Values: []string{"A robot arm."}}}
	if task == settings.Video2World && slices.Contains(pairs, "cosmos3-edge") { // which continues pictures only
		pairs = append(pairs, "image", "unread")
	} else if task == settings.Video2World {
		pairs = append(pairs, "video", "unread")
	}
	for i := 0; i < len(pairs); i += 2 {
		layer = append(layer, settings.Entry{Key: pairs[i], Values: pairs[i+1 : i+2]})
	}
	return must(settings.Request{Task: task, Layers: []settings.Layer{layer}}.Resolve())
}

// strict is an observer that takes a warning for a failure.
type strict struct{ *testing.T }

func (strict) Begin(pipeline.Phase)  {}
func (strict) Advance()              {}
func (strict) End()                  {}
func (s strict) Warn(message string) { s.Error(message) }

// A card of 12 GB has this left for buffers, beside a context, the libraries and the CUDA device's reserve.
const smallCard = 12_000_000_000 - 800_000_000 - 384<<20

func TestRTXBuildsTheReleasedModels(t *testing.T) {
	library := rtx{startRuntime(t), map[string][]byte{}}
	device := tensorrt.Unchecked{Device: must(tensorrt.New(processor(), library, options(t, onnx.Standard)))}
	names, precisions := []string{"2b", "14b", "2.5-2b", "anima", "cosmos3-edge"}, []tensor.DType{tensor.BF16}
	if os.Getenv("COSMOS_RTX") == "all" {
		names, precisions = append(names, "0.6b", "2b-480p-10fps", "2b-720p-10fps", "14b-480p-16fps", "2.5-14b", "cosmos3-nano", "cosmos3-super"), append(precisions, tensor.F32)
	}
	for _, name := range names {
		for task := range settings.FindPreset(name) {
			s := job(task, "model", name)
			m := must(model.Outline(t.Context(), s, hub.Options{}))
			for _, precision := range precisions {
				t.Run(fmt.Sprint(name, "/", task, "/", precision), func(t *testing.T) {
					for _, g := range pipeline.Graphs(m, model.SpecOf(s), precision) {
						program, err := device.Compile(t.Context(), g)
						if err != nil {
							t.Errorf("%s: %v", g.Name, err)
						} else if g.Name == "dit.block" || g.Name == "mot.generation" || g.Name == "vae.decoder.later" {
							t.Logf("%s has %.2f GB of scratch", g.Name, float64(program.Scratch())/1e9)
						}
					}
				})
			}
			if name == "anima" || name == "2b" || name == "2.5-2b" {
				shared := must(nn.NewSharedCard(device))
				shared.Capacity = smallCard
				if err := pipeline.New(m, shared, tensor.BF16, &pipeline.Monitor{Observer: strict{t}}).Fit(t.Context(), model.SpecOf(s)); err != nil {
					t.Error(err)
				}
			}
		}
	}
	t.Logf("built %d engines", len(library.built))
}
