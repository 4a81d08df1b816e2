package job

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"cosmos/internal/sys/chat"
)

func TestARefusalIsNoPrompt(t *testing.T) {
	const scene = `{"subjects": [{"description": "A red car"}], "context": ""}`
	for answer, want := range map[*chat.Answer]string{
		{Text: "Here it is: " + scene}:                                    "",
		{Text: `{"subjects": [{"description": "Sorry, we are closed"}]}`}: "",
		{Text: scene, Filtered: true}:                                     "declined",
		{Text: scene, Refusal: "No."}:                                     "declined",
		{Text: `{"error": {"message": "Against the policy"}}`}:            "declined",
		{Text: `{"context": "I’m sorry, but I can't assist."}`}:           "declined",
		{Text: `{"subjects": [{"description": "I cannot do that"}]}`}:     "declined",
		{Text: `{"message": "That is against the policy."}`}:              "none of the keys",
		{Text: `{"subjects": [{"description": " "}], "context": ""}`}:     "none of the keys",
		{Text: "I cannot help with that."}:                                "no whole JSON object",
	} {
		_, err := structuredPrompt(*answer, "subjects [{description}], context", `A sign says "Sorry, we are closed"`)
		if !strings.Contains(fmt.Sprint(err), cmp.Or(want, "<nil>")) {
			t.Errorf("%+v: got %v, want %q", answer, err, want)
		}
	}
}
