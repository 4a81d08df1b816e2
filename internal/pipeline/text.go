package pipeline

import (
	"context"
	"fmt"
	"slices"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/family"
)

// A text is the conditioning of a job's prompts.
type text struct{ prompt, negative tensor.Tensor }

// A TextCache keeps conditioning by a key for the tokens that gave it. It may forget any.
type TextCache interface {
	Get(key string) (tensor.Tensor, bool)
	Put(keys []string, texts []tensor.Tensor)
}

const (
	// passTokens bounds the tokens of the prompts that share one pass over the encoder's weights.
	passTokens = 2048
	// A card is sent those weights for each pass, so it takes a token for every tokenBytes that it has to spare, if that is more.
	// T5's position bias is the most that a token needs, and takes an eighth of that.
	tokenBytes = 2 << 20
	// preparedBytes bounds the conditioning that waits for its jobs.
	preparedBytes = 1 << 30
)

func textKey(p family.Prompt, q graph.Quantization) string {
	key := fmt.Sprint(p.Tokens, p.Queries, p.Weights)
	if q != graph.Unquantized {
		key += " int8"
	}
	return key
}

// Warnings says what the model will not read of a job's prompts. The caller tells the user, with that job.
func (p *Pipeline) Warnings(s family.Spec) (warnings []string) {
	prompts, _ := family.Tokenize(p.model, s) // the job reports that error
	for _, prompt := range prompts {
		warnings = append(warnings, prompt.Warnings...)
	}
	return warnings
}

func (p *Pipeline) encodeText(ctx context.Context, s family.Spec) (t text, err error) {
	prompts, err := family.Tokenize(p.model, s)
	if err != nil {
		return t, err
	}
	missing, q := false, p.textQuantization(s)
	for _, prompt := range prompts {
		_, found := p.texts[textKey(prompt, q)]
		missing = missing || !found
	}
	if missing {
		next := slices.IndexFunc(p.upcoming, func(other family.Spec) bool { return other.Prompt == s.Prompt })
		err = p.Prepare(ctx, append([]family.Spec{s}, p.upcoming[next+1:]...)...)
	}
	t.prompt = p.texts[textKey(prompts[0], q)]
	t.negative = p.texts[textKey(prompts[len(prompts)-1], q)]
	return t, err
}

// Prepare encodes the prompts of the jobs that come next, as far as memory allows, and forgets all others.
// The encoder runs only on those that are neither at hand nor in the cache.
func (p *Pipeline) Prepare(ctx context.Context, jobs ...family.Spec) error {
	p.prepared = jobs
	known, bytes := map[string]tensor.Tensor{}, int64(0)
	var passes []pass
	for ; len(jobs) > 0 && bytes < preparedBytes; jobs = jobs[1:] {
		prompts, err := family.Tokenize(p.model, jobs[0])
		if err != nil {
			continue // that job alone fails, when its turn comes
		}
		q, most := p.textQuantization(jobs[0]), max(passTokens, int(p.fits[footprintOf(jobs[0])].textSpare/tokenBytes))
		for _, prompt := range prompts {
			key := textKey(prompt, q)
			if _, seen := known[key]; seen {
				continue
			}
			rows, size := p.encoder.Size(prompt)
			bytes += size
			var found bool
			if known[key], found = p.cachedText(key); !found && len(prompt.Tokens)+len(prompt.Queries) > 0 {
				passes = addToPass(passes, prompt, rows, most, q)
			}
		}
	}
	p.texts, p.upcoming = known, jobs
	if len(passes) == 0 {
		return nil
	}

	err := p.monitor.run(Phase{Stage: TextStage, Units: len(passes) * p.encoder.Layers()}, func() error {
		err := p.encoder.Stream(p.encoder.Layers() - share(p.placement.T5Kept, p.encoder.Layers()))
		for i := 0; err == nil && i < len(passes); i++ {
			err = p.encode(ctx, passes[i].prompts, passes[i].quantization)
		}
		return err
	})
	if err != nil {
		p.texts = nil
	}
	return err
}

func (p *Pipeline) cachedText(key string) (tensor.Tensor, bool) {
	if t, found := p.texts[key]; found || p.Cache == nil {
		return t, found
	}
	return p.Cache.Get(key)
}

// ForgetTexts makes the next jobs run the encoder whatever their prompts, as those that are timed should.
func (p *Pipeline) ForgetTexts() { p.texts, p.Cache = nil, nil }

// A pass is prompts that the encoder reads together.
type pass struct {
	prompts      []family.Prompt
	tokens       int
	quantization graph.Quantization
}

func addToPass(passes []pass, prompt family.Prompt, rows, most int, q graph.Quantization) []pass {
	i := slices.IndexFunc(passes, func(p pass) bool { return p.quantization == q && p.tokens+rows <= most })
	if i < 0 {
		i, passes = len(passes), append(passes, pass{})
	}
	passes[i] = pass{append(passes[i].prompts, prompt), passes[i].tokens + rows, q}
	return passes
}

func (p *Pipeline) encode(ctx context.Context, prompts []family.Prompt, q graph.Quantization) error {
	setQuantization(p.textDevice, q)
	texts, err := p.encoder.Encode(ctx, prompts, p.monitor.Advance)
	if err != nil {
		return err
	}
	keys := make([]string, len(prompts))
	for i, prompt := range prompts {
		if err := finite(TextStage, texts[i]); err != nil {
			return err
		}
		keys[i] = textKey(prompt, q)
		p.texts[keys[i]] = texts[i]
	}
	if p.Cache != nil {
		p.Cache.Put(keys, texts)
	}
	return nil
}
