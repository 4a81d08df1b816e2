package job

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"os"

	"cosmos/internal/ml/backend/host"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/sys/cache"
	"cosmos/internal/sys/cores"
)

// promptsFormat is part of each key, so entries of another format are never found. An entry is a flat tensor,
// followed by a byte for its format and by its checksum.
const promptsFormat = "cosmos prompt states 3"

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
	key := c.key(tokens)
	entry := readLarge(c.env.Prompts.Use(key))
	n := len(entry) - 1 - crc32.Size
	if n < 0 {
		return tensor.Tensor{}, false
	}
	t := tensor.Tensor{DType: tensor.DType(entry[n]), Data: entry[:n]}
	if !bytes.Equal(entry[n:], trailer(key, t)) {
		return tensor.Tensor{}, false
	}
	t.Shape = tensor.Shape{n / t.DType.Size()}
	return t, true
}

// readLarge returns a file's contents, with zeros for what cannot be read. The card waits for it, so all cores help.
// Mapping it is faster, but on a network disk a job would then fail when another machine trimmed the cache.
func readLarge(path string) []byte {
	f, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil
	}
	const part = 4 << 20
	data := make([]byte, info.Size())
	host.PreferHugePages(data)
	cores.Split((len(data)+part-1)/part, part, func(from, to int) {
		_, _ = f.ReadAt(data[from*part:min(to*part, len(data))], int64(from*part)) // the checksum finds a failure
	})
	return data
}

// trailer returns what follows a tensor in its entry. The checksum is a CRC, because
// Cosmos 3's negative prompt takes 400 MB, and SHA-256 would take longer than reading them.
func trailer(key cache.Key, t tensor.Tensor) []byte {
	format, sum := []byte{byte(t.DType)}, crc32.NewIEEE()
	for _, part := range [][]byte{key[:], t.Data, format} {
		sum.Write(part)
	}
	return sum.Sum(format)
}

func (c *promptCache) Put(tokens []string, texts []tensor.Tensor) {
	if c.readOnly {
		return
	}
	defer c.env.Prompts.Trim()
	for i, t := range texts {
		key := c.key(tokens[i])
		err := c.env.Prompts.Write(key, func(w io.Writer) error {
			_, err := io.Copy(w, io.MultiReader(bytes.NewReader(t.Data), bytes.NewReader(trailer(key, t))))
			return err
		})
		if err != nil {
			c.env.Observer.Note(fmt.Sprintf("prompts are not being cached (%v); COSMOS_CACHE_DIR moves the cache", err))
			c.readOnly = true
			return
		}
	}
}
