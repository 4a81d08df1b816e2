package tokenizer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// A stage is a normaliser or a pre-tokenizer of tokenizer.json.
type stage struct {
	Type          string
	Normalizers   []stage                // of a Sequence
	Pretokenizers []stage                // of a Sequence
	Charsmap      []byte                 `json:"precompiled_charsmap"`
	Pattern       struct{ Regex string } // of Replace and Split
	Behavior      string                 // of Split
	Individual    bool                   `json:"individual_digits"` // of Digits
	PrefixSpace   bool                   `json:"add_prefix_space"`  // of ByteLevel
	UseRegex      *bool                  `json:"use_regex"`         // of ByteLevel; true if absent
	Content       string                 // of Replace
	Replacement   string                 // of Metaspace
}

// flatten returns the stages in the order in which they run, with Sequences opened and absent ones left out.
func flatten(stages ...stage) (flat []stage) {
	for _, s := range stages {
		if s.Type == "Sequence" {
			flat = append(flat, flatten(slices.Concat(s.Normalizers, s.Pretokenizers)...)...)
		} else if s.Type != "" {
			flat = append(flat, s)
		}
	}
	return flat
}

// parseTokenizerJSON reads the format of the tokenizers library.
func parseTokenizerJSON(data []byte) (vocabulary, error) {
	var file struct {
		AddedTokens  []addedToken `json:"added_tokens"`
		Normalizer   stage
		PreTokenizer stage `json:"pre_tokenizer"`
		Model        struct {
			Type         string // absent from the oldest files
			UnkID        int    `json:"unk_id"`
			ByteFallback bool   `json:"byte_fallback"`
			Vocab        [][2]any
		}
	}
	file.Model.UnkID = -1
	// Unmarshal carries on past a value of the wrong type, such as another model's vocab.
	switch err := json.Unmarshal(data, &file); {
	case cmp.Or(file.Model.Type, "Unigram") != "Unigram":
		return vocabulary{}, unsupported("a %.40q model", file.Model.Type)
	case err != nil:
		return vocabulary{}, explainJSON(err, data)
	case file.Model.ByteFallback:
		return vocabulary{}, unsupported("a byte_fallback")
	case len(file.Model.Vocab) == 0:
		return vocabulary{}, errors.New("holds no vocabulary; give tokenizer.json, spiece.model or their folder")
	}

	v := vocabulary{unknown: file.Model.UnkID, added: file.AddedTokens, pieces: make([]piece, len(file.Model.Vocab))}
	for id, entry := range file.Model.Vocab {
		text, isText := entry[0].(string)
		score, isNumber := entry[1].(float64)
		if !isText || !isNumber {
			return v, fmt.Errorf("is damaged: entry %d of its vocabulary is not a text and a score; download it again", id)
		}
		v.pieces[id] = piece{text, score}
	}
	return v, v.readStages(flatten(file.Normalizer, file.PreTokenizer))
}

// readStages finds the charsmap. Versions of transformers have written several ways of
// splitting at spaces, and version 5 reads them all as one. It also drops any other
// stage without a word; we refuse those, since the ids would not be the author's.
func (v *vocabulary) readStages(stages []stage) error {
	for _, s := range stages {
		switch {
		case s.Type == "Precompiled" && v.charsmap == nil:
			v.charsmap = s.Charsmap
		case s.Type == "Strip", s.Type == "WhitespaceSplit":
		case s.Type == "Metaspace" && s.Replacement == wordStart:
		case s.Type == "Replace" && s.Pattern.Regex == " {2,}" && (s.Content == " " || s.Content == wordStart):
		default:
			return unsupported("a %.40q stage", s.Type)
		}
	}
	return nil
}

func unsupported(format string, args ...any) error {
	return fmt.Errorf("has %s that T5's tokenizer has not; give the tokenizer of google-t5/t5-11b", fmt.Sprintf(format, args...))
}

func explainJSON(err error, data []byte) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok && syntax.Offset >= int64(len(data)) {
		return errors.New("is cut short; download it again")
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return unsupported("a kind of %q", wrong.Field)
	}
	return fmt.Errorf("is damaged (%w); download it again", err)
}
