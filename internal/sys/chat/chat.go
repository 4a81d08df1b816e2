// Package chat says how a language or vision model is asked a question, wherever it runs.
package chat

import (
	"context"
	"encoding/json"
	"image"
	"strings"
)

// A Model is a [Client] of a server, or a reasoner inside cosmos.
type Model interface {
	Ask(context.Context, Question) (Answer, error)
	// Excerpt makes the model's words one short line that is fit for a message.
	Excerpt(said string) string
}

// A Question is one turn of a chat.
type Question struct {
	System      string // may be empty
	Parts       []Part
	MaxTokens   int // for the answer; a model that thinks first is given more
	Temperature float64
	Seed        uint64
	MaxPixels   int // of a picture, or of all a video's frames, for a reasoner; 0 is the model's own limit

	// Choices are the only words, in lower case, that may answer it. Form is the only JSON that may.
	// A reasoner is held to them, but a server has to be told in the question's own words.
	Choices []string
	Form    *Form
}

// A Part is a piece of the user's message. One of its fields is set.
type Part struct {
	Text    string
	Picture *image.NRGBA
	Video   *Video
}

// A Video is read only at the frames that a model takes.
type Video struct {
	Size   image.Point
	Frames int
	FPS    float64 // 0 if the frames have no times
	Read   func(ctx context.Context, indices []int, each func(position int, frame *image.NRGBA) error) error
}

// Quote makes a prompt one JSON string. Brackets of both kinds are escaped too, because
// servers read the likes of [/INST] and <|im_end|> in a message as the end of its turn.
func Quote(prompt string) string {
	quoted, _ := json.Marshal(prompt) // escapes < and >; cannot fail
	return strings.NewReplacer("[", `\u005b`, "]", `\u005d`).Replace(string(quoted))
}

// An Answer is what a model said. Pass its words through [Model.Excerpt] before they go into a message.
type Answer struct {
	Text     string // without the model's thinking
	Refusal  string // set if the model declined
	Filtered bool   // the server's own content filter stopped it
	CutOff   bool   // it ran out of tokens
	// Probabilities has, for each of the question's choices, that of the model's first token being the start of it.
	// What they lack of 1 went to other words. It is nil if the model does not tell them.
	Probabilities []float64
}

// RuledOut is the probability below which the order of a question's choices is noise.
const RuledOut = 1e-6
