package anima

import (
	"fmt"
	"strings"
	"testing"
)

func TestWeights(t *testing.T) {
	for text, want := range map[string]string{
		"a (b:1.5) c":             "a =1|b=1.5| c=1|",
		"((a) b)":                 "a=1.21| b=1.1|",
		"(a (b: 0.5 ):2)":         "a =2|b=0.5|",
		`saber \(fate\), (x\):2)`: "saber (fate), =1|x)=2|",
		"(re:zero) (:3) (a:-1)":   "re:zero=1.1| =1|:3=1.1| =1|a=-1|",
		":) (a:2)":                ":) (a:2)=1|",
		"a (b":                    "a =1|(b=1|",
		"()":                      "",
		"(a:nan)":                 "error",
		strings.Repeat("(", 1e5) + strings.Repeat(")", 1e5): "error",
	} {
		spans, err := parseWeights(text)
		var got strings.Builder
		for _, s := range spans {
			fmt.Fprintf(&got, "%s=%.3g|", s.text, s.weight)
		}
		if err != nil {
			got.WriteString("error")
		}
		if got.String() != want {
			t.Errorf("%.40q: got %q, want %q", text, &got, want)
		}
	}
}
