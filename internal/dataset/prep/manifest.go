package prep

import (
	"cmp"
	"image"
	"slices"

	"cosmos/internal/settings"
)

const manifestName = "manifest.jsonl"

// A line of the manifest says where a sample is, where it came from, and what it is for.
type line struct {
	Format      int      `json:"prep_format"` // first: it tells our manifest from another
	File        string   `json:"file"`
	Row         int      `json:"row"`
	Shape       [4]int   `json:"shape"` // channels, frames, height, width; without padding
	Inputs      []string `json:"inputs"`
	References  []string `json:"references,omitempty"`
	Indices     []int    `json:"indices"`
	Brightness  float64  `json:"brightness"`
	Description []part   `json:"description"`
}

// A part is one item of the sequence that a multimodal model is trained on.
type part map[string]any

func (j *Job) line(file string, row int, s sample, references []image.Point) line {
	isVideo := len(s.Paths) > 0 && s.pictures == nil
	target := cmp.Or(j.Target, Extent{s.size(), len(s.frames)})
	return line{
		Format: Format, File: file, Row: row,
		Shape:  [4]int{j.channels(), len(s.frames), s.size().Y, s.size().X},
		Inputs: abbreviated(s.Paths), References: abbreviated(j.References), Indices: s.indices, Brightness: s.brightness,
		Description: describe(isVideo, slices.Concat(s.pictures, references), s.Prompt, target),
	}
}

// abbreviated keeps the author's home folder out of a data set.
func abbreviated(paths []string) []string {
	short := make([]string, len(paths))
	for i, path := range paths {
		short[i] = settings.AbbreviateHome(path)
	}
	return short
}

// describe lists the inputs, the prompt and the target. Input pictures are numbered on
// from the video, but a target counts only the inputs of its own kind.
func describe(hasVideo bool, pictures []image.Point, prompt string, target Extent) []part {
	token := func(text string, loss int) part { return part{"type": "special_token", "text": text, "has_loss": loss} }
	parts, videos := []part{token("[CLS]", 0)}, 0
	if hasVideo {
		parts, videos = append(parts, part{"type": "video", "video_index": 0, "decode_mode": "video"}), 1
	}
	for i, size := range pictures {
		parts = append(parts, part{"type": "image", "image_index": videos + i, "height": size.Y, "width": size.X})
	}
	parts = append(parts, part{"type": "text", "text": prompt, "has_loss": 0})
	if target.Frames == 1 {
		picture := part{"type": "image_gen", "image_index": len(pictures), "height": target.Size.Y, "width": target.Size.X, "has_loss": 1}
		parts = append(parts, token("[SOG]", 1), picture, token("[EOG]", 1))
	} else {
		clip := part{"type": "video_gen", "video_index": videos, "decode_mode": "video"}
		parts = append(parts, token("[SOV]", 1), clip, token("[EOV]", 1))
	}
	return append(parts, token("[EOS]", 1))
}
