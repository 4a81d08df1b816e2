package tokenizer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"cosmos/internal/sys/usage"
)

// Limits, all far above real use: T5's tokenizer.json has 2 MB, pieces of up to 20
// bytes and 100 extra ids. Cosmos 3's has 17 MB, and up to 152,000 tokens.
const (
	maxFileBytes  = 32 << 20
	maxTokenBytes = 512
	maxExtraIDs   = 10_000
	maxVocabulary = 1 << 21
)

// Open reads a folder that holds tokenizer.json or else spiece.model, or a file of
// either kind under any name. A tokenizer_config.json beside it is honoured.
func Open(path string) (*Tokenizer, error) {
	path, err := locate(path)
	if err != nil {
		return nil, err
	}
	v, err := parseFile(path, parseVocabulary)
	if err != nil {
		return nil, err
	}
	c, err := parseFile(filepath.Join(filepath.Dir(path), "tokenizer_config.json"), parseConfig)
	if errors.Is(err, fs.ErrNotExist) {
		c = defaultConfig()
	} else if err != nil {
		return nil, err
	}
	t, err := assemble(v, c)
	if err != nil {
		return nil, usage.Errorf("%s %w", path, err)
	}
	return t, nil
}

// locate returns the vocabulary's file in the folder path, or path if it is no folder.
func locate(path string) (string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return path, nil
	}
	for _, name := range []string{"tokenizer.json", "spiece.model"} {
		if _, err := os.Stat(filepath.Join(path, name)); !errors.Is(err, fs.ErrNotExist) {
			return filepath.Join(path, name), nil
		}
	}
	return "", usage.Errorf("%s holds neither tokenizer.json nor spiece.model; give T5's tokenizer folder", path)
}

// parseFile hands a file's content to parse, whose errors continue a sentence that
// starts with the file's name.
func parseFile[T any](path string, parse func([]byte) (T, error)) (parsed T, err error) {
	f, err := os.Open(path)
	if err != nil {
		return parsed, usage.Errorf("tokenizer: %w", err)
	}
	defer f.Close()
	var content bytes.Buffer
	if info, err := f.Stat(); err == nil {
		content.Grow(int(min(info.Size(), maxFileBytes)) + bytes.MinRead)
	}
	_, err = content.ReadFrom(io.LimitReader(f, maxFileBytes+1))
	data := content.Bytes()
	switch {
	case err != nil:
		return parsed, usage.Errorf("tokenizer: %w", err)
	case len(data) == 0:
		err = errors.New("is empty; download it again")
	case len(data) > maxFileBytes:
		err = fmt.Errorf("is over %d MiB, too large for a tokenizer; give tokenizer.json or spiece.model", maxFileBytes>>20)
	case bytes.HasPrefix(data, []byte("version https://git-lfs")):
		err = errors.New("is a Git LFS pointer, not the file itself; run git lfs pull")
	default:
		parsed, err = parse(bytes.TrimPrefix(data, []byte("\uFEFF")))
	}
	if err != nil {
		return parsed, usage.Errorf("%s %w", path, err)
	}
	return parsed, nil
}

// A vocabulary is what tokenizer.json and spiece.model have in common.
type vocabulary struct {
	pieces   []piece
	unknown  int
	charsmap []byte
	added    []addedToken
	bare     bool // the extra ids are yet to be appended to the pieces
}

func parseVocabulary(data []byte) (vocabulary, error) {
	switch {
	case bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")):
		return parseTokenizerJSON(data)
	case isSentencePiece(data):
		return parseSentencePiece(data)
	}
	return vocabulary{}, errors.New("is not a tokenizer; give T5's tokenizer.json (in UTF-8) or spiece.model")
}

func assemble(v vocabulary, c config) (*Tokenizer, error) {
	if v.unknown < 0 || v.unknown >= len(v.pieces) {
		return nil, fmt.Errorf("has no <unk> among its %d pieces; give T5's tokenizer", len(v.pieces))
	}
	charsmap, err := parseCharsmap(v.charsmap)
	if err != nil {
		return nil, err
	}
	extra := c.extraIDs(v.bare)
	if v.bare {
		for _, token := range slices.Backward(extra) {
			v.pieces = append(v.pieces, piece{text: token.Content})
		}
	}
	t := &Tokenizer{charsmap: charsmap, model: newUnigram(v.pieces, v.unknown)}
	for _, p := range v.pieces {
		t.texts = append(t.texts, p.text)
	}
	ids := t.add(slices.Concat(c.addedTokens(v.added), extra))
	t.end = ids[c.EOS.Content]
	if i := slices.IndexFunc(t.texts, func(text string) bool { return len(text) > maxTokenBytes }); i >= 0 {
		return nil, fmt.Errorf("has a token (id %d) of over %d bytes; give T5's tokenizer", i, maxTokenBytes)
	}
	return t, nil
}

// add registers the first token of each content, and returns their ids. As in the
// reference, a token has the id of the piece that spells it or else the next free one,
// whatever its file says.
func (t *Tokenizer) add(tokens []addedToken) map[string]int {
	ids := map[string]int{}
	for _, token := range tokens {
		if _, seen := ids[token.Content]; seen || token.Content == "" {
			continue
		}
		id, ok := t.model.ids.values[token.Content]
		if !ok {
			id = len(t.texts)
			t.texts = append(t.texts, token.Content)
		}
		token.ID, ids[token.Content] = id, id
		if token.Normalized {
			t.normalized.add(t.charsmap.normalize(token.Content), token)
		} else {
			t.raw.add(token.Content, token)
		}
	}
	return ids
}
