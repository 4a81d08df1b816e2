package tokenizer

import (
	"encoding/json"
	"errors"
	"maps"
	"path/filepath"
	"strings"

	"github.com/ardanlabs/jinja"

	"cosmos/internal/sys/usage"
)

// A Message is one turn of a chat.
type Message struct {
	Role    string
	Content string
	Parts   []Part // if not nil, the template gets these in place of Content
}

// A Part is a piece of a message. Its Type is text, image or video.
type Part struct{ Type, Text string }

// A chatTemplate keeps the error of its reading, since a model that renders no chat does not need it.
type chatTemplate struct {
	path      string
	template  *jinja.Template
	variables map[string]any
	err       error
}

// Chat renders messages with the checkpoint's own template, as apply_chat_template does in transformers.
// The variables are that function's other arguments, such as add_generation_prompt.
func (b *BPE) Chat(messages []Message, variables map[string]any) (string, error) {
	if b.chat.err != nil {
		return "", b.chat.err
	}
	turns, size := make([]any, len(messages)), 0
	for i, m := range messages {
		size += len(m.Content)
		var content any = m.Content
		if m.Parts != nil {
			parts := make([]any, len(m.Parts))
			for j, part := range m.Parts {
				size += len(part.Text)
				parts[j] = map[string]any{"type": part.Type, part.Type: part.Text}
			}
			content = parts
		}
		turns[i] = map[string]any{"role": m.Role, "content": content}
	}
	all := map[string]any{"messages": turns, "add_generation_prompt": false, "tools": nil, "documents": nil}
	maps.Copy(all, b.chat.variables)
	maps.Copy(all, variables)
	text, err := render(b.chat.template, all, size)
	if err != nil {
		return "", usage.Errorf("the chat template in %s fails (%w); use the one that came with the model", b.chat.path, err)
	}
	return text, nil
}

// TrialText is a message for [BPE.CheckChat].
const TrialText = "A robot lifts a box."

// CheckChat returns an error if the template cannot render a chat that has [TrialText], or leaves that out.
func (b *BPE) CheckChat(messages []Message, variables map[string]any) error {
	text, err := b.Chat(messages, variables)
	if err == nil && !strings.Contains(text, TrialText) {
		return usage.Errorf("the chat template in %s leaves the prompt out; use the one that came with the model", b.chat.path)
	}
	return err
}

// readChatTemplate looks where a tokenizer of transformers does, and then where a processor does.
func readChatTemplate(folder string, c bpeConfig) chatTemplate {
	t := chatTemplate{variables: map[string]any{}}
	for name, token := range map[string]addedToken{"bos_token": c.BOS, "eos_token": c.EOS, "unk_token": c.Unknown, "pad_token": c.Pad} {
		if token.Content != "" {
			t.variables[name] = token.Content
		}
	}
	own, processors := filepath.Join(folder, "chat_template.jinja"), filepath.Join(folder, "chat_template.json")
	switch {
	case !missing(own):
		t.path = own
		t.template, t.err = parseFile(t.path, func(data []byte) (*jinja.Template, error) { return compile(string(data)) })
	case c.ChatTemplate != nil && string(c.ChatTemplate) != "null":
		t.path = filepath.Join(folder, "tokenizer_config.json")
		t.template, t.err = parseFile(t.path, compileFromJSON)
	case !missing(processors):
		t.path = processors
		t.template, t.err = parseFile(t.path, compileFromJSON)
	default:
		t.err = usage.Errorf("%s is missing, and the tokenizer's config has no chat_template; download it with the model", own)
	}
	return t
}

// UseProcessorsTemplate puts a folder's chat_template.json before any other template, as a processor of transformers does.
func (b *BPE) UseProcessorsTemplate(folder string) {
	if path := filepath.Join(folder, "chat_template.json"); !missing(path) {
		b.chat.path = path
		b.chat.template, b.chat.err = parseFile(path, compileFromJSON)
	}
}

// compileFromJSON reads the key chat_template, which is a template or a list of named ones.
func compileFromJSON(data []byte) (*jinja.Template, error) {
	file, err := parseJSON[bpeConfig](data)
	if err != nil {
		return nil, err
	}
	var source string
	if json.Unmarshal(file.ChatTemplate, &source) == nil {
		return compile(source)
	}
	named, _ := parseJSON[[]struct{ Name, Template string }](file.ChatTemplate)
	for _, t := range named {
		if t.Name == "default" {
			return compile(t.Template)
		}
	}
	return nil, errors.New("has no default chat_template; download it again")
}
