package model

import (
	"cosmos/internal/settings"
	"cosmos/internal/usage"
	"cosmos/internal/vae"
)

// checkParts checks that each part takes what the one before it gives.
func (m *Model) checkParts() error {
	text, transformer, autoencoder := m.TextEncoder, m.Transformer, m.VAE
	const remedy = "take both from one model"
	switch {
	case m.Tokenizer.Size() > text.Config.Vocabulary:
		return usage.Errorf("the tokenizer has %d tokens, but the text encoder %s knows %d; %s",
			m.Tokenizer.Size(), text.Path, text.Config.Vocabulary, remedy)
	case text.Config.Dim != transformer.Config.TextDim:
		return usage.Errorf("the text encoder %s gives %d channels, but the transformer %s takes %d; %s",
			text.Path, text.Config.Dim, transformer.Path, transformer.Config.TextDim, remedy)
	case autoencoder.Config.Channels != transformer.Config.OutChannels:
		return usage.Errorf("the VAE %s has %d latent channels, but the transformer %s has %d; %s",
			autoencoder.Path, autoencoder.Config.Channels, transformer.Path, transformer.Config.OutChannels, remedy)
	}
	return nil
}

// CheckJob checks that the model is of the job's kind, and has positions for its size.
func (m *Model) CheckJob(s settings.Settings) error {
	c, path := m.Transformer.Config, m.Transformer.Path
	side, frames := c.Positions()*settings.SideUnit, (c.Positions()-1)*vae.Stride+1
	const past = "%d is past the model's position table; use %d or less"
	switch {
	case s.Task == settings.Txt2Img && c.Conditioned():
		return usage.Errorf("%s is a video model (Video2World); an image needs a Text2Image one, or use gen video2world", path)
	case s.Task != settings.Txt2Img && !c.Conditioned():
		return usage.Errorf("%s is an image model (Text2Image); gen %s needs a Video2World one, or use gen txt2img", path, s.Task)
	case s.Width > side:
		return s.Errorf("width", past, s.Width, side)
	case s.Height > side:
		return s.Errorf("height", past, s.Height, side)
	case s.Window() > frames:
		return s.Errorf("chunk-frames", past, s.ChunkFrames, frames)
	}
	return nil
}
