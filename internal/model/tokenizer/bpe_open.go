package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/dlclark/regexp2/v2"
	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	json "github.com/go-json-experiment/json/v1" // Go 1.27's encoding/json, which is faster on a vocabulary
	"golang.org/x/text/unicode/norm"

	"cosmos/internal/sys/usage"
)

// The patterns that files do not spell out: the ByteLevel stage's own, and Qwen2Tokenizer's for vocab.json.
const (
	gpt2Pattern  = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`
	qwen2Pattern = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
)

var normalForms = map[string]norm.Form{"NFC": norm.NFC, "NFD": norm.NFD, "NFKC": norm.NFKC, "NFKD": norm.NFKD}

// bpeFile is tokenizer.json.
type bpeFile struct {
	AddedTokens   []addedToken `json:"added_tokens"`
	Normalizer    stage
	PreTokenizer  stage         `json:"pre_tokenizer"`
	PostProcessor postProcessor `json:"post_processor"`
	Model         struct {
		Type         string // absent from the oldest files
		Vocab        vocabularyIDs
		Merges       []pair
		IgnoreMerges bool   `json:"ignore_merges"`
		ByteFallback bool   `json:"byte_fallback"`
		Prefix       string `json:"continuing_subword_prefix"`
		Suffix       string `json:"end_of_word_suffix"`
	}
}

type postProcessor struct {
	Type       string
	Processors []postProcessor                               // of a Sequence
	Single     []struct{ SpecialToken *struct{ ID string } } // of TemplateProcessing; nil stands for the text
	Tokens     map[string]struct{ IDs []int }                `json:"special_tokens"`
}

// A pair is a merge, which a file writes as "a b" or as ["a", "b"].
type pair [2]string

func (p *pair) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	token, err := d.ReadToken()
	if err != nil || token.Kind() != '[' {
		p[0], p[1], _ = strings.Cut(token.String(), " ")
		return err
	}
	for i := 0; err == nil && d.PeekKind() == '"' && i < len(p); i++ {
		token, err = d.ReadToken()
		p[i] = token.String()
	}
	if token, err = d.ReadToken(); err == nil && token.Kind() != ']' {
		return errors.New("a merge is not a pair of tokens")
	}
	return err
}

// vocabularyIDs are read without reflection, into a map that never grows. A card waits for that at every start.
type vocabularyIDs map[string]int

func (v *vocabularyIDs) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() != '{' {
		return jsonv2.UnmarshalDecode(d, (*map[string]int)(v))
	}
	var tokens []string
	var ids []int
	_, err := d.ReadToken()
	for err == nil && d.PeekKind() != '}' {
		name, nameErr := d.ReadToken()
		tokens = append(tokens, name.String())
		value, valueErr := d.ReadValue()
		id, idErr := strconv.Atoi(string(value))
		ids, err = append(ids, id), cmp.Or(nameErr, valueErr, idErr)
	}
	if err != nil {
		return err
	}
	*v = make(vocabularyIDs, len(tokens))
	for i, token := range tokens {
		(*v)[token] = ids[i]
	}
	_, err = d.ReadToken()
	return err
}

// bpeConfig is what a BPE needs of tokenizer_config.json.
type bpeConfig struct {
	config
	BOS          addedToken      `json:"bos_token"`
	Class        string          `json:"tokenizer_class"`
	PrefixSpace  bool            `json:"add_prefix_space"`
	PaddingSide  string          `json:"padding_side"`
	ChatTemplate json.RawMessage `json:"chat_template"`
}

// OpenBPE reads a folder that holds tokenizer.json, or else vocab.json and merges.txt. It also takes the path of
// one of these files. A tokenizer_config.json and a chat template beside them are honoured.
func OpenBPE(path string) (*BPE, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		folder := path
		path = filepath.Join(folder, "tokenizer.json")
		if missing(path) {
			path = filepath.Join(folder, "vocab.json")
		}
		if missing(path) {
			return nil, usage.Errorf("%s holds neither tokenizer.json nor vocab.json; give the language model's tokenizer folder", folder)
		}
	}
	folder, name := filepath.Split(path)
	c, err := parseFile(filepath.Join(folder, "tokenizer_config.json"), parseJSON[bpeConfig])
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var file bpeFile
	if name == "vocab.json" || name == "merges.txt" {
		file, err = readBare(folder, c)
	} else {
		file, err = parseFile(path, parseBPE)
	}
	if err != nil {
		return nil, err
	}
	b, err := assembleBPE(file, c)
	if err != nil {
		return nil, usage.Errorf("%s %w", path, err)
	}
	b.chat = readChatTemplate(folder, c)
	return b, nil
}

func missing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func parseJSON[T any](data []byte) (parsed T, err error) {
	// Unmarshal first reads the whole text for its syntax, which only a damaged file needs.
	if jsonv2.Unmarshal(data, &parsed, json.DefaultOptionsV1(), json.ReportErrorsWithLegacySemantics(false)) == nil {
		return parsed, nil
	}
	if err := json.Unmarshal(data, &parsed); err != nil {
		return parsed, fmt.Errorf("is damaged (%w); download it again", err)
	}
	return parsed, nil
}

func notByteLevel(format string, args ...any) error {
	return fmt.Errorf("has %s, which is not supported; give the byte-level BPE tokenizer that came with the model", fmt.Sprintf(format, args...))
}

func parseBPE(data []byte) (bpeFile, error) {
	// Unmarshal carries on past a value of the wrong type, such as another model's vocab.
	file, err := parseJSON[bpeFile](data)
	if m := file.Model; cmp.Or(m.Type, "BPE") != "BPE" {
		return file, notByteLevel("a %.40q model", m.Type)
	} else if m.ByteFallback || m.Prefix != "" || m.Suffix != "" {
		return file, notByteLevel("a byte_fallback, or marks on parts of words")
	}
	return file, err
}

// readBare reads vocab.json and merges.txt. They name no stages, so the config's class decides.
func readBare(folder string, c bpeConfig) (file bpeFile, err error) {
	file.PreTokenizer = stage{Type: "ByteLevel", PrefixSpace: c.PrefixSpace}
	switch strings.TrimSuffix(c.Class, "Fast") {
	case "GPT2Tokenizer":
	case "Qwen2Tokenizer":
		split := stage{Type: "Split", Behavior: "Isolated"}
		split.Pattern.Regex, file.PreTokenizer.UseRegex = qwen2Pattern, new(false)
		file.Normalizer, file.PreTokenizer = stage{Type: "NFC"}, stage{Type: "Sequence", Pretokenizers: []stage{split, file.PreTokenizer}}
	default:
		return file, usage.Errorf("%s needs a tokenizer_config.json whose tokenizer_class is Qwen2Tokenizer or GPT2Tokenizer; add that, or tokenizer.json",
			filepath.Join(folder, "vocab.json"))
	}
	if file.Model.Vocab, err = parseFile(filepath.Join(folder, "vocab.json"), parseJSON[vocabularyIDs]); err != nil {
		return file, err
	}
	file.Model.Merges, err = parseFile(filepath.Join(folder, "merges.txt"), func(data []byte) (pairs []pair, _ error) {
		for line := range strings.Lines(string(data)) {
			if left, right, _ := strings.Cut(strings.TrimSpace(line), " "); left != "" && left != "#version:" {
				pairs = append(pairs, pair{left, right})
			}
		}
		return pairs, nil
	})
	return file, err
}

func assembleBPE(file bpeFile, c bpeConfig) (_ *BPE, err error) {
	if len(file.Model.Vocab) == 0 {
		return nil, errors.New("holds no vocabulary; give tokenizer.json or its folder")
	}
	if c.SplitSpecial {
		return nil, notByteLevel("split_special_tokens in its config")
	}
	b := &BPE{PadLeft: c.PaddingSide == "left", added: map[int]addedToken{}}
	badID := errors.New("has an id outside its vocabulary; download it again")
	for _, id := range file.Model.Vocab {
		if id < 0 || id >= maxVocabulary {
			return nil, badID
		}
		b.size = max(b.size, id+1)
	}
	b.tokens = make([]string, b.size)
	for token, id := range file.Model.Vocab {
		b.tokens[id] = token
	}
	if b.model, err = newMerges(file.Model.Vocab, b.size, file.Model.Merges, file.Model.IgnoreMerges); err != nil {
		return nil, err
	}
	if err := cmp.Or(b.readNormalizers(file.Normalizer), b.readPreTokenizers(file.PreTokenizer), b.readPostProcessor(file.PostProcessor)); err != nil {
		return nil, err
	}
	ids := b.add(file, c)
	for content := range ids {
		if len(content) > maxTokenBytes {
			return nil, notByteLevel("an added token of over %d bytes", maxTokenBytes)
		}
	}
	if slices.ContainsFunc(slices.Concat(slices.Collect(maps.Keys(b.added)), b.before, b.after), func(id int) bool { return id < 0 || id >= b.size }) {
		return nil, badID
	}
	ids[""] = -1
	b.EOS, b.Pad = ids[c.EOS.Content], ids[c.Pad.Content]
	return b, nil
}

// add registers the added tokens, and returns their ids. The two files list most of them with their
// ids. A special token that the config only names has the vocabulary's id, or else the next free one.
func (b *BPE) add(file bpeFile, c bpeConfig) map[string]int {
	ids := map[string]int{}
	add := func(token addedToken, id int) {
		if _, seen := ids[token.Content]; seen || token.Content == "" {
			return
		}
		token.ID, ids[token.Content], b.added[id], b.size = id, id, token, max(b.size, id+1)
		if token.Normalized {
			b.normalized.add(b.normalize(token.Content), token)
		} else {
			b.raw.add(token.Content, token)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(c.Added)) {
		add(c.Added[id], id)
	}
	for _, token := range file.AddedTokens {
		add(token, token.ID)
	}
	for _, token := range slices.Concat([]addedToken{c.BOS, c.EOS, c.Unknown, c.Pad}, c.Special4, c.Special5) {
		id, ok := file.Model.Vocab[token.Content]
		if !ok {
			id = b.size
		}
		token.Special = true
		add(token, id)
	}
	return ids
}

func (b *BPE) readNormalizers(normalizer stage) error {
	for _, s := range flatten(normalizer) {
		form, ok := normalForms[s.Type]
		if !ok {
			return notByteLevel("a %.40q normaliser", s.Type)
		}
		b.forms = append(b.forms, form)
	}
	return nil
}

// readPreTokenizers turns each stage into a pattern whose matches are words of their own.
func (b *BPE) readPreTokenizers(preTokenizer stage) error {
	stages := flatten(preTokenizer)
	if n := len(stages); n == 0 || stages[n-1].Type != "ByteLevel" {
		return notByteLevel("a pre-tokenizer that does not end in ByteLevel")
	}
	for i, s := range stages {
		var pattern string
		switch {
		case s.Type == "Split" && s.Behavior == "Isolated" && s.Pattern.Regex != "":
			pattern = s.Pattern.Regex
		case s.Type == "Digits" && s.Individual:
			pattern = `\p{N}`
		case s.Type == "Digits":
			pattern = `\p{N}+`
		case s.Type != "ByteLevel" || s.PrefixSpace || i < len(stages)-1:
			return notByteLevel("a kind of %.40q pre-tokenizer", s.Type)
		case s.UseRegex == nil || *s.UseRegex:
			pattern = gpt2Pattern
		default:
			continue
		}
		compiled, err := regexp2.Compile(pattern, regexp2.OptionMaxBacktrackingStackSize(-1))
		if err != nil {
			return notByteLevel("the pattern %.200q", pattern)
		}
		b.patterns = append(b.patterns, compiled)
	}
	return nil
}

func (b *BPE) readPostProcessor(p postProcessor) error {
	if !slices.Contains([]string{"", "ByteLevel", "Sequence", "TemplateProcessing"}, p.Type) {
		return notByteLevel("a %.40q post-processor", p.Type)
	}
	side := &b.before
	for _, item := range p.Single {
		if item.SpecialToken == nil {
			side = &b.after
		} else {
			*side = append(*side, p.Tokens[item.SpecialToken.ID].IDs...)
		}
	}
	for _, inner := range p.Processors {
		if err := b.readPostProcessor(inner); err != nil {
			return err
		}
	}
	return nil
}
