package reasoner

import (
	"testing"

	"cosmos/internal/sys/chat"
)

func TestGrammar(t *testing.T) {
	form, err := chat.ParseForm("a [{b, c}], d {}, e []")
	if err != nil {
		t.Fatal(err)
	}
	start := value(*form, &state{})
	for text, want := range map[string]bool{
		`{"a": [], "d": {}, "e": []}`: true,
		`{"a": [{"b": "x \"é\"", "c": 12}, {"b": 0, "c": ""}], "d": {"k": "v", "l": ""}, "e": ["y", 999]}`: true,
		`{"a": [], "e": []}`:                      false,
		`{"a": [], "d": {}, "e": ["y", ]}`:        false,
		`{"a": [], "d": {}, "e": [01]}`:           false,
		`{"a": [], "d": {}, "e": ["\x"]}`:         false,
		"{\"a\": [], \"d\": {}, \"e\": [\"\n\"]}": false,
	} {
		if end := start.after(text); (end != nil && end.toEnd == 0) != want {
			t.Errorf("%s is taken: %v", text, !want)
		}
	}
	if shortest := len(`{"a": [], "d": {}, "e": []}`); start.toEnd != shortest {
		t.Errorf("the shortest has %d bytes, want %d", start.toEnd, shortest)
	}
}
