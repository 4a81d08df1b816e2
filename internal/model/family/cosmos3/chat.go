package cosmos3

import (
	"fmt"

	"cosmos/internal/model/tokenizer"
	"cosmos/internal/sys/usage"
)

const (
	endOfTurn   = "<|im_end|>"
	visionStart = "<|vision_start|>"
)

// A conversation writes a system message, which may be empty, and the user's, up to where the model would answer.
type conversation func(system, user string) (string, error)

// edgeConversation is what Edge's template gives, as far as the token ids that NVIDIA recorded from it show.
// Reference: cosmos3_edge_processing_test.py in cosmos-framework, and Nemotron 3's template for the last turn.
func edgeConversation(system, user string) (string, error) {
	const turns = "\n<|im_start|>system\n%s<|im_end|>\n<|im_start|>user\n%s<|im_end|>\n<|im_start|>assistant\n<think>\n"
	return fmt.Sprintf(turns, system, user), nil
}

// templated is the conversation of the checkpoint's own chat template.
func (m *model) templated(system, user string) (string, error) {
	return m.tokenizer.Chat(messages(system, user), chatVariables)
}

var chatVariables = map[string]any{"add_generation_prompt": true, "add_vision_id": false}

func messages(system, user string) []tokenizer.Message {
	if system == "" {
		return []tokenizer.Message{{Role: "user", Content: user}}
	}
	return []tokenizer.Message{{Role: "system", Content: system}, {Role: "user", Content: user}}
}

// openChat finds the tokens that start the generation, and tries the chat template. Edge can do without one.
func (m *model) openChat() error {
	end, hasEnd := m.tokenizer.EOS, m.tokenizer.EOS >= 0
	if !hasEnd {
		end, hasEnd = m.tokenizer.ID(endOfTurn)
	}
	start, hasStart := m.tokenizer.ID(visionStart)
	if !hasEnd || !hasStart {
		return usage.Errorf("the tokenizer %s lacks an eos_token or %s; use the one that came with the model", m.files.Tokenizers[tokenizerFolder], visionStart)
	}
	m.closing, m.conversation = []int{end, start}, m.templated

	err := m.tokenizer.CheckChat(messages("", tokenizer.TrialText), chatVariables)
	if err != nil && m.Config.IsEdge() {
		m.conversation = edgeConversation
		m.files.Warnings = append(m.files.Warnings, fmt.Sprintf("going on with Edge's built-in conversation, since its own cannot be rendered: %v", err))
		return nil
	}
	return err
}

// chat returns the tokens of a caption in its conversation, and those that start the generation.
func (m *model) chat(system, caption string) ([]int, error) {
	text, err := m.conversation(system, caption)
	if err != nil {
		return nil, err
	}
	return append(m.tokenizer.Encode(text), m.closing...), nil
}
