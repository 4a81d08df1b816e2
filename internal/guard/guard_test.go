package guard

import (
	"bytes"
	"errors"
	"image/jpeg"
	"strings"
	"testing"

	"cosmos/internal/sys/usage"
)

var prompt = Request{Stage: Input, Prompts: []string{"a robot"}}

// wantOutcome checks err against "pass", "blocked:" and the whole reason, or "failed:" and a part of the message.
func wantOutcome(t *testing.T, err error, want string) {
	t.Helper()
	kind, text, _ := strings.Cut(want, ":")
	blocked, isBlocked := errors.AsType[*Blocked](err)
	switch {
	case kind == "pass" && err == nil:
	case kind == "blocked" && IsBlocked(err) && blocked.Reason == text:
	case kind == "failed" && err != nil && !isBlocked && !usage.Is(err) && strings.Contains(err.Error(), text):
	default:
		t.Errorf("got %v, want %s", err, want)
	}
}

// greyOf decodes a picture of [flat].
func greyOf(t *testing.T, file []byte) (width int, grey uint8) {
	t.Helper()
	picture, err := jpeg.Decode(bytes.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	r, _, _, _ := picture.At(0, 0).RGBA()
	return picture.Bounds().Dx(), uint8(r >> 8)
}
