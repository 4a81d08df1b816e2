package job

import (
	"fmt"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/sys/cache"
)

// promptsFormat is part of each key, so entries of another format are never found. An entry is a flat tensor,
// followed by a byte for its format.
const promptsFormat = "cosmos prompt states 2"

// promptCache keeps one text encoder's conditioning on the disk. No job fails for the lack of it.
type promptCache struct {
	env      Environment
	encoder  string // see identify
	readOnly bool
}

// The tokens stand for the prompt, the tokenizer and the length that it was cut to.
func (c *promptCache) key(tokens string) cache.Key {
	return c.env.key(c.env.Version, promptsFormat, c.encoder, tokens)
}

func (c *promptCache) Get(tokens string) (tensor.Tensor, bool) {
	data := c.env.Prompts.Get(c.key(tokens))
	if len(data) == 0 {
		return tensor.Tensor{}, false
	}
	dtype, data := tensor.DType(data[len(data)-1]), data[:len(data)-1]
	return tensor.Tensor{DType: dtype, Shape: tensor.Shape{len(data) / dtype.Size()}, Data: data}, true
}

func (c *promptCache) Put(tokens []string, texts []tensor.Tensor) {
	if c.readOnly {
		return
	}
	defer c.env.Prompts.Trim()
	for i, t := range texts {
		if err := c.env.Prompts.Put(c.key(tokens[i]), t.Data, []byte{byte(t.DType)}); err != nil {
			c.env.Observer.Note(fmt.Sprintf("prompts are not being cached (%v); COSMOS_CACHE_DIR moves the cache", err))
			c.readOnly = true
			return
		}
	}
}
