package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"io"
	"math"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"

	"cosmos/internal/job"
	"cosmos/internal/model/reasoner"
	"cosmos/internal/settings"
	"cosmos/internal/sys/chat"
	"cosmos/internal/sys/usage"
	"cosmos/internal/video"
)

type askOptions struct {
	reasoner.Request
	prompt string
	media  []askMedium // in the order of their flags
	json   bool
	flags  *settingFlags
}

type askMedium struct {
	path    string
	isVideo bool
}

func newAskCommand() *cobra.Command {
	o := askOptions{Request: reasoner.Request{SpecialTokens: true}}
	cmd := &cobra.Command{
		Use:   "ask [PROMPT]",
		Short: "Ask Cosmos 3's reasoner about a text, pictures or a video",
		Long: `Print the reasoner's answer as it is written. Pictures and videos come before the prompt.
--model is ` + reasoner.DefaultModel + ` unless you name another Cosmos 3, or a folder or hub id of Qwen3-VL or Cosmos-Reason2.`,
		Example: `  cosmos ask "What will the arm do next?" --video episode.mp4
  cosmos ask "What has moved?" --image before.png --image after.png --think`,
		Args: arguments(cobra.MaximumNArgs(1)),
		RunE: o.run,
	}
	f, advised := cmd.Flags(), reasoner.Advised(false)
	medium := func(isVideo bool) func(string) error {
		return func(path string) error {
			o.media = append(o.media, askMedium{path, isVideo})
			return nil
		}
	}
	f.StringVar(&o.prompt, "prompt", "", "the question's `TEXT`")
	f.StringVar(&o.System, "system", "", "a system message's `TEXT`")
	f.Func("image", "show this picture's `FILE`; may repeat", medium(false))
	f.Func("video", "show this video's `FILE`, or a folder of frames", medium(true))
	f.IntVar(&o.MaxPixels, "max-pixels", 0, "shrink a picture, or all of a video's frames, to `N` pixels (default: the model's limit)")
	f.BoolVar(&o.Think, "think", false, "let the model think first, with the sampling advised for that")
	f.IntVar(&o.MaxTokens, "max-tokens", 4096, "stop after `N` tokens")
	f.Float64Var(&o.Sampling.Temperature, "temperature", advised.Temperature, "0 takes the likeliest token, with no penalty")
	f.IntVar(&o.Sampling.TopK, "top-k", advised.TopK, "draw among the `N` likeliest tokens; 0 is all")
	f.Float64Var(&o.Sampling.TopP, "top-p", advised.TopP, "and among the fewest that have this probability")
	f.Float64Var(&o.Sampling.PresencePenalty, "presence-penalty", advised.PresencePenalty, "lower the logits of tokens that were written already")
	f.Uint64Var(&o.Seed, "seed", 0, "seed the draws with `N`")
	f.BoolVar(&o.json, "json", false, "print one object at the end: the text, its tokens and their log-probabilities")
	o.flags = addSettingFlags(cmd, settings.Txt2Img, "model", "revision", "quiet", "precision", "quantize", "device", "threads", "cache-dir", "hf-token")
	return cmd
}

func (o *askOptions) check(cmd *cobra.Command, args []string) error {
	if len(args) > 0 && o.prompt != "" {
		return usage.Errorf("there are two prompts, an argument and --prompt; give one")
	} else if len(args) > 0 {
		o.prompt = args[0]
	}
	s, advised := &o.Sampling, reasoner.Advised(o.Think)
	for flag, value := range map[string][2]*float64{
		"temperature": {&s.Temperature, &advised.Temperature}, "top-p": {&s.TopP, &advised.TopP}, "presence-penalty": {&s.PresencePenalty, &advised.PresencePenalty},
	} {
		if !cmd.Flags().Changed(flag) {
			*value[0] = *value[1]
		}
	}
	within := func(x, least, most float64) bool { return least <= x && x <= most } // which no NaN is
	switch {
	case strings.TrimSpace(o.prompt) == "":
		return usage.Errorf(`ask needs a question, as in: cosmos ask "What happens next?" --video clip.mp4`)
	case o.MaxTokens < 1:
		return usage.Errorf("--max-tokens must be 1 or more, not %d", o.MaxTokens)
	case min(s.TopK, o.MaxPixels) < 0:
		return usage.Errorf("--top-k and --max-pixels must be 0 or more, not %d", min(s.TopK, o.MaxPixels))
	case !within(s.Temperature, 0, 100):
		return usage.Errorf("--temperature must be from 0 to 100, not %g", s.Temperature)
	case !within(s.TopP, math.SmallestNonzeroFloat64, 1):
		return usage.Errorf("--top-p must be above 0 and at most 1, not %g", s.TopP)
	case !within(s.PresencePenalty, -2, 2):
		return usage.Errorf("--presence-penalty must be from -2 to 2, not %g", s.PresencePenalty)
	}
	return nil
}

// open returns the medium as a part of a question, and what to close after the answer.
func (m askMedium) open(cmd *cobra.Command) (part chat.Part, _ io.Closer, err error) {
	q, err := video.Selection{Path: m.path, FPS: 24}.Open(cmd.Context())
	switch {
	case err != nil:
		return part, nil, err
	case m.isVideo:
		part.Video, err = reasoner.VideoOf(cmd.Context(), q)
	case q.Len() > 1:
		err = usage.Errorf("%s has %d frames; give it to --video", m.path, q.Len())
	default:
		err = q.Read(cmd.Context(), []int{0}, func(_ int, frame *image.NRGBA) error {
			part.Picture = frame
			return nil
		})
	}
	if err != nil {
		return part, nil, errors.Join(err, q.Close())
	}
	return part, q, nil
}

func (o *askOptions) run(cmd *cobra.Command, args []string) error {
	if err := o.check(cmd, args); err != nil {
		return err
	}
	for _, m := range o.media {
		part, file, err := m.open(cmd)
		if err != nil {
			return err
		}
		defer file.Close()
		o.Parts = append(o.Parts, part)
	}
	o.Parts = append(o.Parts, chat.Part{Text: o.prompt})
	r, err := o.reasoner(cmd)
	if err != nil {
		return err
	}
	defer r.Close()

	if !o.json { // a picture can make a model write anything, and some characters would drive a terminal
		o.Stream = transform.NewWriter(cmd.OutOrStdout(), runes.Remove(runes.Predicate(func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' })))
	}
	began := time.Now()
	reply, err := r.Answer(cmd.Context(), o.Request)
	if !o.json && len(reply.Tokens) > 0 {
		fmt.Fprintln(cmd.OutOrStdout())
	}
	if err != nil {
		return err
	}
	finish := "stop"
	if reply.CutOff {
		finish = "length"
		newConsole(cmd.ErrOrStderr(), false).Warn(fmt.Sprintf("the answer was cut off after %d tokens; --max-tokens allows more, up to the model's limit", len(reply.Tokens)))
	}
	if !o.json {
		return nil
	}
	return json.NewEncoder(cmd.OutOrStdout()).Encode(map[string]any{
		"text": reply.Text, "prompt_tokens": reply.PromptTokens, "tokens": reply.Tokens, "logprobs": reply.LogProbs, "finish_reason": finish,
		"seconds": map[string]float64{"first_token": reply.FirstToken.Sub(began).Seconds(), "total": time.Since(began).Seconds()},
	})
}

// reasoner opens the one that the flags name.
func (o *askOptions) reasoner(cmd *cobra.Command) (*job.Reasoner, error) {
	flags, err := o.flags.layer(cmd)
	if err != nil {
		return nil, err
	}
	s, err := reasonerSettings(flags)
	if err != nil {
		return nil, err
	}
	r, err := newReasoner(cmd, s)
	if err != nil {
		return nil, err
	}
	return r, r.Open(cmd.Context(), false)
}
