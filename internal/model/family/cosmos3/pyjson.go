package cosmos3

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
)

// The model was trained on JSON as Python's json.dumps writes it, so the order of keys,
// the spaces, the escapes and the spelling of numbers all reach it as tokens.

// An object keeps its keys in order, as a Python dict does.
type object []field

type field struct {
	key   string
	value any
}

// with sets a key in its place, or at the end if it is new.
func (o object) with(key string, value any) object {
	if i := slices.IndexFunc(o, func(f field) bool { return f.key == key }); i >= 0 {
		o[i].value = value
		return o
	}
	return append(o, field{key, value})
}

// parseJSON is json.loads. An integer stays a [json.Number].
func parseJSON(text string) (value any, ok bool) {
	if !json.Valid([]byte(text)) {
		return nil, false
	}
	d := json.NewDecoder(strings.NewReader(text))
	d.UseNumber()
	return parseValue(d), true
}

// parseValue reads from text that is known to be valid.
func parseValue(d *json.Decoder) any {
	token, _ := d.Token()
	if number, ok := token.(json.Number); ok && strings.ContainsAny(string(number), ".eE") {
		x, _ := number.Float64() // too large is infinite, as in Python
		return x
	}
	switch token {
	case json.Delim('['):
		list := []any{}
		for d.More() {
			list = append(list, parseValue(d))
		}
		_, _ = d.Token()
		return list
	case json.Delim('{'):
		fields := object{}
		for d.More() {
			key, _ := d.Token()
			fields = fields.with(fmt.Sprint(key), parseValue(d))
		}
		_, _ = d.Token()
		return fields
	}
	return token
}

// dumps is json.dumps.
func dumps(value any) string {
	var parts []string
	switch v := value.(type) {
	case nil:
		return "null"
	case string:
		return quote(v)
	case float64:
		return float(v)
	case []any:
		for _, item := range v {
			parts = append(parts, dumps(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case object:
		for _, f := range v {
			parts = append(parts, quote(f.key)+": "+dumps(f.value))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return fmt.Sprint(value)
}

// quote escapes all but printable ASCII.
func quote(s string) string {
	text := []byte{'"'}
	for _, unit := range utf16.Encode([]rune(s)) {
		if i := strings.IndexRune("\"\\\b\f\n\r\t", rune(unit)); i >= 0 {
			text = append(text, '\\', `"\bfnrt`[i])
		} else if unit < ' ' || unit > '~' {
			text = fmt.Appendf(text, `\u%04x`, unit)
		} else {
			text = append(text, byte(unit))
		}
	}
	return string(append(text, '"'))
}

// float is Python's repr.
func float(x float64) string {
	switch size := math.Abs(x); {
	case math.IsInf(x, 0):
		return strings.TrimPrefix(fmt.Sprint(x), "+") + "inity"
	case size != 0 && size < 1e-4 || size >= 1e16:
		return strconv.FormatFloat(x, 'e', -1, 64)
	case x == math.Trunc(x):
		return strconv.FormatFloat(x, 'f', 1, 64)
	}
	return strconv.FormatFloat(x, 'f', -1, 64)
}
