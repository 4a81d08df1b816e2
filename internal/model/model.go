// Package model finds out which family a job's model is of, finds its checkpoints, opens them,
// and checks them against each other, all from their headers.
package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/checkpoint"
	"cosmos/internal/model/family"
	"cosmos/internal/model/hub"
	"cosmos/internal/settings"
	"cosmos/internal/vae"
)

// A Model is the open networks of one family.
type Model struct {
	family.Model // nil if only the VAE was opened
	VAE          family.Part[vae.Config]

	// Checkpoints has each network's, in the order of [family.Family.Networks].
	Checkpoints []Checkpoint
	// Others has the small files that may have been read too: configs, indexes and vocabularies.
	Others []string
	// Commit is that of the transformer's repository, if it came from the hub.
	Commit string
	// Notes and Warnings are what the user should be told.
	Notes, Warnings []string
}

// A Checkpoint is one network's file.
type Checkpoint struct {
	*checkpoint.Part
	Parsed family.Config
	Text   bool // a prompt's conditioning depends on it
}

// Checkpoint returns that of a kind of network, if the model has one.
func (m *Model) Checkpoint(kind checkpoint.Kind) Checkpoint {
	for _, c := range m.Checkpoints {
		if c.Format.Kind == kind {
			return c
		}
	}
	return Checkpoint{Part: new(checkpoint.Part)}
}

// Open returns the model that s names, downloading what is missing. The caller must close it.
func Open(ctx context.Context, s settings.Settings, remote hub.Options) (*Model, error) {
	f := familyOf(s.Family)
	m, err := open(ctx, s, remote, f.Networks, f.Tokenizers)
	if err != nil {
		return nil, offerDemo(err)
	}
	if err := m.CheckTask(s.Task); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	m.noteAttention(s)
	return m, nil
}

// OpenVAE is Open for the VAE alone.
func OpenVAE(ctx context.Context, s settings.Settings, remote hub.Options) (*Model, error) {
	networks := familyOf(s.Family).Networks
	return open(ctx, s, remote, networks[len(networks)-1:], nil)
}

func open(ctx context.Context, s settings.Settings, remote hub.Options, networks []*checkpoint.Format, tokenizers []string) (*Model, error) {
	at, err := locate(s, networks, tokenizers)
	if err != nil {
		return nil, err
	}
	if err := at.fetch(ctx, remote); err != nil {
		return nil, err
	}
	defer at.close()

	files := at.files(tokenizers)
	m := &Model{Others: at.smallFiles(), Commit: at.commit}
	if bundled := bundledKinds(s); bundled != nil {
		m.Notes = append(m.Notes, fmt.Sprintf("%s brings its own %s", s.Transformer, strings.Join(bundled, " and ")))
	}
	err = m.openCheckpoints(at, s, networks, files)
	if err == nil {
		err = m.assemble(familyOf(s.Family), files)
	}
	if err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

// files returns a model's files, as yet without its networks.
func (at *location) files(tokenizers []string) *family.Files {
	s := at.settings
	files := &family.Files{
		Folder: at.folder, Networks: map[*checkpoint.Format]*checkpoint.Part{}, Tokenizers: map[string]string{},
		World: settings.FindPreset(cmp.Or(s.Preset, s.Model))[s.Task.ModelTask()].World,
	}
	for _, folder := range tokenizers {
		files.Tokenizers[folder] = at.paths[folder]
	}
	return files
}

func (m *Model) openCheckpoints(at *location, s settings.Settings, networks []*checkpoint.Format, files *family.Files) (errs error) {
	var parts []*checkpoint.Part
	for _, format := range networks {
		part, err := Formats.Open(at.paths[format.Folder], format, options(s, 0))
		if err != nil {
			errs = errors.Join(errs, err)
			continue
		}
		files.Networks[format], parts, m.Checkpoints = part, append(parts, part), append(m.Checkpoints, Checkpoint{Part: part})
		if part.LoRALayers > 0 {
			m.noteLoRA(part.Path, part.LoRALayers)
		}
		if part.Config == nil {
			part.Config, err = at.config(format.Folder)
			errs = errors.Join(errs, err)
		}
	}
	if errs != nil || len(parts) == 1 {
		return errs
	}
	for i, path := range s.LoRAs {
		layers, err := Formats.ApplyLoRA(path, options(s, i), parts[:len(parts)-1]...)
		if err != nil {
			return err
		}
		m.noteLoRA(path, layers)
	}
	return nil
}

// Assemble makes a model of checkpoints that are open already.
func Assemble(of *settings.Family, files *family.Files) (*Model, error) {
	f, m := familyOf(of), &Model{}
	for _, format := range f.Networks {
		m.Checkpoints = append(m.Checkpoints, Checkpoint{Part: files.Networks[format]})
	}
	return m, m.assemble(f, files)
}

func (m *Model) assemble(f *family.Family, files *family.Files) (err error) {
	if files.VAE, err = family.Parse(files, f.Networks[len(f.Networks)-1], vae.ParseConfig); err != nil {
		return err
	}
	if len(m.Checkpoints) > 1 {
		if m.Model, err = f.New(files); err != nil {
			return err
		}
	}
	m.VAE, m.Warnings = files.VAE, files.Warnings
	for i, c := range m.Checkpoints {
		m.Checkpoints[i].Parsed, m.Checkpoints[i].Text = files.Configs[c.Format], slices.Contains(f.Text, c.Format)
	}
	return nil
}

// Close unmaps the checkpoints.
func (m *Model) Close() (err error) {
	for _, c := range m.Checkpoints {
		if c.Weights != nil {
			err = errors.Join(err, c.Weights.Close())
		}
	}
	return err
}

// options says how to read checkpoints, and the i-th LoRA.
func options(s settings.Settings, i int) checkpoint.Options {
	opt := checkpoint.Options{EMA: s.EMA, Threads: s.Threads, LoRAScale: new(s.LoRAScale(i)), LoRAAlpha: s.LoRAAlpha, StrictLoRA: s.StrictLoRA}
	opt.Sparse = s.Attention != "" // a preset or the user has said how to run it
	if s.Precision == tensor.BF16.String() {
		opt.Precision = tensor.BF16
	}
	return opt
}

func (m *Model) noteLoRA(path string, layers int) {
	m.Notes = append(m.Notes, fmt.Sprintf("the LoRA in %s changes %d layers", path, layers))
}
