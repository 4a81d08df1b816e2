package job

import (
	"fmt"

	"cosmos/internal/cache"
	"cosmos/internal/tensor"
)

// promptsFormat is part of each key, so entries of another format are never found. An entry is float32 [tokens, dim].
const promptsFormat = "cosmos prompt states 1"

// promptCache keeps one text encoder's states on the disk. No job fails for the lack of it.
type promptCache struct {
	env      Environment
	encoder  string // its stamp
	readOnly bool
}

// The tokens stand for the prompt, the tokenizer and the length that it was cut to.
func (c *promptCache) key(tokens []int) cache.Key {
	return c.env.key(c.env.Version, promptsFormat, c.encoder, tokens)
}

func (c *promptCache) Get(tokens []int) []float32 {
	data := c.env.Prompts.Get(c.key(tokens))
	if len(data) == 0 {
		return nil
	}
	return tensor.Floats(data)
}

func (c *promptCache) Put(tokens [][]int, states [][]float32) {
	if c.readOnly {
		return
	}
	defer c.env.Prompts.Trim()
	for i := range tokens {
		if err := c.env.Prompts.Put(c.key(tokens[i]), tensor.Bytes(states[i])); err != nil {
			c.env.Observer.Note(fmt.Sprintf("prompts are not being cached (%v); COSMOS_CACHE_DIR moves the cache", err))
			c.readOnly = true
			return
		}
	}
}
