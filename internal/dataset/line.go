package dataset

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A line is a clip's columns in a manifest, in order.
type line []column

type column struct {
	name  string
	value any
}

// A decimal is written with a point, since Arrow would take a column that begins with 1 or 24 for one of integers.
type decimal float64

func (d decimal) MarshalJSON() ([]byte, error) {
	text := strconv.AppendFloat(nil, float64(d), 'f', -1, 64)
	if !bytes.Contains(text, []byte(".")) {
		text = append(text, ".0"...)
	}
	return text, nil
}

func (l line) index(name string) int {
	return slices.IndexFunc(l, func(c column) bool { return c.name == name })
}

// get returns nil for a column that the line lacks.
func (l line) get(name string) any {
	if at := l.index(name); at >= 0 {
		return l[at].value
	}
	return nil
}

func (l line) text(name string) string {
	text, _ := l.get(name).(string)
	return text
}

// with returns the line with a column set, or without it if the value is nil.
func (l line) with(name string, value any) line {
	at := l.index(name)
	switch l = slices.Clone(l); {
	case at >= 0 && value == nil:
		return slices.Delete(l, at, at+1)
	case at >= 0:
		l[at].value = value
	case value != nil:
		l = append(l, column{name, value})
	}
	return l
}

// differences returns the names of the columns in which two lines differ.
func (l line) differences(other line) (names []string) {
	for _, c := range slices.Concat(l, other) {
		if !slices.Contains(names, c.name) && !sameValue(plain(l.get(c.name)), plain(other.get(c.name))) {
			names = append(names, c.name)
		}
	}
	return names
}

// plain returns a value as JSON would decode it, and nil for an empty text.
func plain(value any) (decoded any) {
	if text, ok := value.(string); ok && text != "" {
		return text
	} else if !ok {
		encoded, _ := json.Marshal(value)
		_ = json.Unmarshal(encoded, &decoded)
	}
	return decoded
}

// sameValue allows for the ten digits to which pandas rounds the numbers that it saves.
func sameValue(a, b any) bool {
	switch a := a.(type) {
	case float64:
		b, ok := b.(float64)
		return ok && math.Abs(a-b) < 1e-9
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, sameValue)
	}
	return reflect.DeepEqual(a, b)
}

func (l line) MarshalJSON() ([]byte, error) {
	text := bytes.NewBufferString("{")
	encoder := json.NewEncoder(text)
	encoder.SetEscapeHTML(false)
	for i, c := range l {
		if i > 0 {
			text.WriteByte(',')
		}
		_ = encoder.Encode(c.name) // any string can be
		text.WriteByte(':')
		if err := encoder.Encode(c.value); err != nil {
			return nil, err
		}
	}
	return append(text.Bytes(), '}'), nil
}

// UnmarshalJSON keeps the order of the columns, and the spelling of every value but a text.
func (l *line) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if token, _ := decoder.Token(); token != json.Delim('{') {
		return errors.New("it is not a JSON object")
	}
	for decoder.More() {
		name, _ := decoder.Token() // the caller has checked the syntax
		var raw json.RawMessage
		if err := decoder.Decode(&raw); err != nil {
			return err
		}
		c := column{fmt.Sprint(name), raw}
		if raw[0] == '"' || raw[0] == 'n' {
			c.value = nil
			_ = json.Unmarshal(raw, &c.value)
		}
		*l = append(*l, c)
	}
	return nil
}

func encodeLines(lines []line) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	for _, l := range lines {
		if err := encoder.Encode(l); err != nil {
			return nil, err
		}
	}
	return text.Bytes(), nil
}

// decodeLines reads a manifest that an editor may have saved.
func decodeLines(data []byte) (lines []line, err error) {
	data, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	number := 0
	for text := range bytes.Lines(data) {
		if number++; len(bytes.TrimSpace(text)) == 0 {
			continue
		}
		var l line
		if err := json.Unmarshal(text, &l); err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		lines = append(lines, l)
	}
	return lines, nil
}
