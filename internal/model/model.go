// Package model finds a job's checkpoints, opens them, and checks them against
// each other and against the job, all from their headers.
package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"cosmos/internal/checkpoint"
	"cosmos/internal/dit"
	"cosmos/internal/hub"
	"cosmos/internal/nn"
	"cosmos/internal/settings"
	"cosmos/internal/t5"
	"cosmos/internal/tensor"
	"cosmos/internal/tokenizer"
	"cosmos/internal/usage"
	"cosmos/internal/vae"
	"cosmos/internal/weights"
)

// A Model is the open parts of one Cosmos-Predict2 model.
type Model struct {
	Tokenizer   *tokenizer.Tokenizer
	TextEncoder Part[t5.Config]
	Transformer Part[dit.Config]
	VAE         Part[vae.Config]

	// Scheduler has the noise levels that the model's own config sets.
	Scheduler settings.Layer
	// Notes and Warnings are what the user should be told.
	Notes, Warnings []string

	world string
}

// A Part is one network's config and weights.
type Part[Config config] struct {
	Config  Config
	Weights weights.Source
	Path    string
	Release string // the published size that it has, if any
}

type config interface{ Layout() nn.Layout }

// Open returns the model that s names, downloading what is missing. The caller must close it.
func Open(ctx context.Context, s settings.Settings, remote hub.Options) (_ *Model, err error) {
	at, err := locate(ctx, s, remote, transformerDir, textEncoderDir, vaeDir, tokenizerDir)
	defer at.close()
	if err != nil {
		return nil, offerDemo(err)
	}
	m := &Model{world: settings.FindPreset(cmp.Or(s.Preset, s.Model))[s.Task.ModelTask()].World}
	defer m.closeAfter(&err)

	err = errors.Join(
		m.openTransformer(at, s),
		open(m, &m.TextEncoder, at, textEncoderDir, options(s, 0), t5.ParseConfig),
		open(m, &m.VAE, at, vaeDir, options(s, 0), vae.ParseConfig),
	)
	if err != nil {
		return nil, err
	}
	if err := m.applyLoRAs(s); err != nil {
		return nil, err
	}
	if m.Tokenizer, err = tokenizer.Open(at.parts[tokenizerDir]); err != nil {
		return nil, err
	}
	if m.Scheduler, err = readScheduler(at.folder); err != nil {
		return nil, err
	}
	if err := m.checkParts(); err != nil {
		return nil, err
	}
	return m, m.CheckJob(s)
}

// OpenVAE is Open for the VAE alone.
func OpenVAE(ctx context.Context, s settings.Settings, remote hub.Options) (_ *Model, err error) {
	at, err := locate(ctx, s, remote, vaeDir)
	defer at.close()
	if err != nil {
		return nil, err
	}
	m := &Model{}
	defer m.closeAfter(&err)
	return m, open(m, &m.VAE, at, vaeDir, options(s, 0), vae.ParseConfig)
}

// Close unmaps the checkpoints.
func (m *Model) Close() error {
	var err error
	for _, src := range []weights.Source{m.TextEncoder.Weights, m.Transformer.Weights, m.VAE.Weights} {
		if src != nil {
			err = errors.Join(err, src.Close())
		}
	}
	return err
}

func (m *Model) closeAfter(err *error) {
	if *err != nil {
		m.Close()
	}
}

// options says how to read checkpoints, and the i-th LoRA.
func options(s settings.Settings, i int) checkpoint.Options {
	opt := checkpoint.Options{EMA: s.EMA, Threads: s.Threads, LoRAScale: new(s.LoRAScale(i)), LoRAAlpha: s.LoRAAlpha, StrictLoRA: s.StrictLoRA}
	if s.Precision == tensor.BF16.String() {
		opt.Precision = tensor.BF16
	}
	return opt
}

func (m *Model) openTransformer(at location, s settings.Settings) error {
	return open(m, &m.Transformer, at, transformerDir, options(s, 0), dit.ParseConfig)
}

func (m *Model) applyLoRAs(s settings.Settings) error {
	transformer := &checkpoint.Part{Format: checkpoint.Predict2, Weights: m.Transformer.Weights}
	encoder := &checkpoint.Part{Format: checkpoint.T5, Weights: m.TextEncoder.Weights}
	for i, path := range s.LoRAs {
		layers, err := checkpoint.Known.ApplyLoRA(path, options(s, i), transformer, encoder)
		if err != nil {
			return err
		}
		m.Transformer.Weights, m.TextEncoder.Weights = transformer.Weights, encoder.Weights
		m.noteLoRA(path, layers)
	}
	return nil
}

func (m *Model) noteLoRA(path string, layers int) {
	m.Notes = append(m.Notes, fmt.Sprintf("the LoRA in %s changes %d layers", path, layers))
}

var formats = map[string]*checkpoint.Format{
	transformerDir: checkpoint.Predict2, textEncoderDir: checkpoint.T5, vaeDir: checkpoint.Wan21,
}

// open fills part from the checkpoint of one component, and holds that to its config.
func open[C config](m *Model, part *Part[C], at location, component string, opt checkpoint.Options, parse func([]byte) (C, error)) error {
	file, err := checkpoint.Known.Open(at.parts[component], formats[component], opt)
	if err != nil {
		return err
	}
	part.Weights, part.Path, part.Release = file.Weights, file.Path, file.Release
	if file.LoRALayers > 0 {
		m.noteLoRA(file.Path, file.LoRALayers)
	}

	text := file.Config
	if text == nil {
		if text, err = at.config(component); err != nil {
			return err
		}
	}
	if part.Config, err = parse(text); err != nil {
		return usage.Errorf("%s: config.json: %w", file.Path, err)
	}

	layout := part.Config.Layout()
	if faults := layout.Faults(file.Weights); len(faults) > 0 {
		return usage.Errorf("%s does not match its config; download it again, or check that the two belong together:\n  %s",
			file.Path, strings.Join(faults, "\n  "))
	}
	if unused := append(layout.Unused(file.Weights), file.Unused...); len(unused) > 0 {
		m.Warnings = append(m.Warnings, fmt.Sprintf("%s has %d tensors that its config does not use, such as %s", file.Path, len(unused), unused[0]))
	}
	return nil
}
