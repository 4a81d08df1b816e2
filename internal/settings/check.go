package settings

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"cosmos/internal/sys/usage"
)

// Every family takes sides that are multiples of SideUnit.
// Frame counts are one more than a multiple of frameUnit, the VAE's stride in time.
const (
	SideUnit  = 16
	frameUnit = 4
)

// check applies the rules that involve no model.
func (s Settings) check() error {
	if err := cmp.Or(s.checkSide("width", s.Width), s.checkSide("height", s.Height)); err != nil {
		return err
	}
	if err := cmp.Or(s.checkSampling(), s.checkNeeds(), s.checkSource(), s.checkLoRATags()); err != nil {
		return err
	}
	if err := cmp.Or(s.checkRefinement(), s.checkSteering()); err != nil {
		return err
	}
	if s.Task != Txt2Img {
		if err := s.checkClip(); err != nil {
			return err
		}
	}
	lastSeed := math.MaxInt
	if s.Noise != TorchNoise {
		lastSeed = math.MaxUint32
	}
	switch {
	case len(s.Prompts) == 0:
		return usage.Errorf(`no prompt; give one with --prompt "TEXT" or --prompt-file FILE`)
	case s.NegativePrompts != nil && len(s.NegativePrompts) != len(s.Prompts):
		return s.Errorf("negative-prompts", "has %d for %d prompts; give one for each, or one --negative-prompt for all", len(s.NegativePrompts), len(s.Prompts))
	case slices.Max(s.AllSeeds()) > lastSeed-(s.Count-1):
		return s.Errorf("seed", "%d is too large for %s noise; seed + count - 1 can be %d at most", slices.Max(s.AllSeeds()), s.Noise, lastSeed)
	case len(s.LoRAScales) > 1 && len(s.LoRAScales) != len(s.LoRAs):
		return s.Errorf("lora-scale", "has %d values for %d adapters; give one, or one for each --lora", len(s.LoRAScales), len(s.LoRAs))
	case slices.Contains(s.LoRAs, ""):
		return s.Errorf("lora", "is empty; give an adapter's file, or leave it out")
	case s.Model == "":
		return s.Errorf("model", "is empty; give a folder, a hub id or a name such as 2b")
	}
	return nil
}

func (s Settings) checkClip() error {
	err := s.checkFrames("chunk-frames", s.ChunkFrames, 1+frameUnit)
	if !s.Task.Steered() && (!s.EveryFrame || s.Frames == 1) { // whose clips are as long as their inputs
		err = cmp.Or(err, s.checkFrames("num-frames", s.Frames, 1+frameUnit))
	}
	err = cmp.Or(err, s.checkFrames("cond-frames", s.CondFrames, 1))
	if s.TwoStage() {
		err = cmp.Or(err, s.checkSide("image-width", s.First.Width), s.checkSide("image-height", s.First.Height))
	}
	switch {
	case err != nil:
		return err
	case s.Task == Video2World && s.Image == "" && s.Video == "" && !s.HasInit():
		return usage.Errorf("nothing to continue; give --image FILE or --video FILE, or use gen text2world")
	case s.VideoEnd > 0 && s.VideoEnd <= s.VideoStart:
		return s.Errorf("video-end", "%g must be later than video-start, which is %g", s.VideoEnd, s.VideoStart)
	case s.CondFrames >= s.Window() && (s.Video != "" && !s.Task.Steered() || s.Frames > s.ChunkFrames):
		longer := "num-frames"
		if s.Frames >= s.ChunkFrames {
			longer = "chunk-frames"
		}
		return s.Errorf("cond-frames", "%d leaves nothing to generate in %d frames; lower it, or raise --%s", s.CondFrames, s.Window(), longer)
	}
	return nil
}

// loraTag is how AUTOMATIC1111 and Civitai name an adapter inside a prompt.
var loraTag = regexp.MustCompile(`(?i)<\s*(lora|lyco|hypernet)\s*:[^<>]*>`)

// checkLoRATags refuses a tag, which the model would read as text. A record's prompt has been read so, and replays.
func (s Settings) checkLoRATags() error {
	prompt, negative := "prompt", "negative-prompt"
	if s.PromptFile != "" {
		prompt = "prompt-file"
	}
	if s.NegativePromptFile != "" {
		negative = "negative-prompt-file"
	}
	check := func(key string, texts ...string) error {
		for _, text := range texts {
			if strings.Contains(text, "<") && loraTag.MatchString(text) && s.chosen(key) {
				return s.Errorf(key, "has %.80q, which the model would read as text; remove it, and give the adapter with --lora FILE and --lora-scale",
					loraTag.FindString(text))
			}
		}
		return nil
	}
	return cmp.Or(check(prompt, s.Prompts...), check(negative, s.NegativePrompt), check("negative-prompts", s.NegativePrompts...),
		check("prompt-prefix", s.PromptPrefix), check("image-negative-prompt", s.First.NegativePrompt))
}

func (s Settings) checkRefinement() error {
	switch {
	case s.RefineURL != "" && s.RefineModel == "":
		return s.Errorf("refine-url", "needs --refine-model, the model's name on that server")
	case s.AwaitsRefinement() && s.RefineURL == "" && s.Origin("refine-model").Recorded && FindPreset(s.RefineModel) == nil && !exists(s.RefineModel):
		return s.Errorf("refine-model", "%s is not on this machine, and an output's settings may not choose a download; "+
			"give --refine-url or --refine-model again, or --refine=false to use the prompt as it is", s.RefineModel)
	case s.Refined != "" && len(s.Prompts) > 1:
		return s.Errorf("refined-prompt", "stands for one prompt, and there are %d; remove it", len(s.Prompts))
	}
	return nil
}

func (s Settings) checkSide(key string, side int) error {
	if side%SideUnit == 0 {
		return nil
	}
	return s.Errorf(key, "%d is not a multiple of %d; try %s", side, SideUnit, neighbours(side-side%SideUnit, SideUnit, SideUnit))
}

func (s Settings) checkFrames(key string, frames, least int) error {
	switch {
	case frames%frameUnit != 1:
		return s.Errorf(key, "%d is not of the form 4k+1; try %s", frames, neighbours(frames-(frames-1)%frameUnit, frameUnit, least))
	case frames < least:
		return s.Errorf(key, "%d leaves nothing to generate after the context; try %d or more", frames, least)
	}
	return nil
}

// neighbours names the valid values on either side of an invalid one.
func neighbours(below, step, least int) string {
	if below < least {
		return fmt.Sprint(below + step)
	}
	return fmt.Sprintf("%d or %d", below, below+step)
}
