package settings

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A Value reads and writes one field of [Settings].
type Value struct {
	Kind    string   // what help calls it
	Choices []string // all the values that it takes, if they are few
	Switch  bool     // its flag needs no argument
	Repeats bool

	set   func(texts []string) error
	get   func() any
	put   func(any) // nil for a list
	clear func()
}

// single makes a Value of a parser for one text.
func single[T any](kind string, field *T, parse func(string) (T, error)) Value {
	return Value{
		Kind:  kind,
		get:   func() any { return *field },
		put:   func(value any) { *field = value.(T) },
		clear: func() { *field = *new(T) },
		set: func(texts []string) (err error) {
			if len(texts) != 1 {
				return errors.New("takes one value, not a list")
			}
			*field, err = parse(texts[0])
			return err
		},
	}
}

func list[T any](field *[]T, of func(*T) Value) Value {
	return Value{
		Repeats: true,
		Kind:    of(new(T)).Kind,
		get:     func() any { return *field },
		clear:   func() { *field = nil },
		set: func(texts []string) error {
			*field = make([]T, len(texts))
			for i := range texts {
				if err := of(&(*field)[i]).set(texts[i : i+1]); err != nil {
					return err
				}
			}
			return nil
		},
	}
}

func text(field *string) Value {
	return single("TEXT", field, func(s string) (string, error) {
		if len(s) > MaxPromptBytes {
			return "", errLongText
		}
		if !utf8.ValidString(s) {
			return s, errors.New("is not UTF-8 text; convert it, with iconv for example")
		}
		return s, nil
	})
}

const pathKind = "PATH"

// path expands ~/, which no shell has done in a file or after --flag=.
func path(field *string) Value { return single(pathKind, field, ExpandHome) }

func whole(field *int, least, most int) Value {
	return single("N", field, func(s string) (int, error) {
		n, err := ParseWhole(s)
		if errors.Is(err, errRounded) {
			return 0, fmt.Errorf("is %.40q, %w", s, err)
		}
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("must be a whole number from %d to %d, not %.40q", least, most, s)
		}
		return n, nil
	})
}

var errRounded = errors.New("which a spreadsheet may have rounded; write all its digits, in a column formatted as text")

// decimalOrExponent leaves out 1.000, which may be a thousand.
var decimalOrExponent = regexp.MustCompile(`^-?\d+(\.\d{1,2}|\.\d{4,}|(\.\d+)?[eE][+-]?\d+)$`).MatchString

// ParseWhole reads a whole number, also as pandas (7.0) and spreadsheets (1E+3) write one.
func ParseWhole(s string) (int, error) {
	s = strings.TrimSpace(s)
	n, err := strconv.Atoi(strings.TrimSuffix(s, ".0"))
	if err == nil {
		return n, nil
	}
	switch x, floatErr := strconv.ParseFloat(s, 64); {
	case floatErr != nil || x != math.Trunc(x) || !decimalOrExponent(s):
		return 0, err
	case math.Abs(x) >= 1e11: // Excel saves 123456789012 as 1.23457E+11
		return 0, errRounded
	default:
		return int(x), nil
	}
}

func number(field *float64, least, most float64) Value {
	return single("X", field, func(s string) (float64, error) {
		x, err := strconv.ParseFloat(strings.TrimSpace(s), 64)
		if inside := least <= x && x <= most; err != nil || !inside {
			return 0, fmt.Errorf("must be a number from %g to %g, written like 7.5, not %.40q", least, most, s)
		}
		return x, nil
	})
}

func part(field *Part) Value { return single("I/N", field, ParsePart) }

// ParsePart reads "I/N". Its error follows the name of a flag.
func ParsePart(s string) (p Part, err error) {
	index, count, _ := strings.Cut(s, "/")
	if whole(&p.Count, 1, maxCount).set([]string{count}) != nil || whole(&p.Index, 0, p.Count-1).set([]string{index}) != nil {
		return Part{}, fmt.Errorf("must be I/N with I from 0 to N-1, such as 0/4, not %.40q", s)
	}
	return p, nil
}

func weight(field *float64) Value { return number(field, 0, 1e6) }

func scale(field *float64) Value { return number(field, -100, 100) }

func offset(field *float64) Value { return number(field, -1e7, 1e7) }

func level(field *float64) Value { return number(field, 1e-6, 1e6) }

func percent(field **int) Value {
	return single("PERCENT", field, func(s string) (*int, error) {
		n := new(int)
		return n, whole(n, 0, 100).set([]string{strings.TrimSuffix(strings.TrimSpace(s), "%")})
	})
}

// device takes a kind of device. One that is on a GPU may have a colon and its number.
func device(field *string) Value {
	var kind string
	kinds := choice(&kind, Auto, "tensorrt", "cuda", "vulkan", "metal", "cpu")
	v := single(kinds.Kind, field, func(s string) (string, error) {
		name, number, numbered := strings.Cut(s, ":")
		if err := kinds.set([]string{name}); err != nil || !numbered {
			return kind, err
		}
		var n int
		if whole(&n, 0, 1023).set([]string{number}) != nil || kind == Auto || kind == "cpu" {
			return "", fmt.Errorf("must number a GPU as in cuda:0, not %.40q", s)
		}
		return fmt.Sprint(kind, ":", n), nil
	})
	v.Choices = kinds.Choices
	return v
}

// devices takes one [device], or two with a comma.
func devices(field *string) Value {
	v := device(field)
	one := v.set
	v.set = func(texts []string) error {
		var names []string
		for name := range strings.SplitSeq(strings.Join(texts, ","), ",") {
			if err := one([]string{name}); err != nil {
				return err
			}
			names = append(names, *field)
		}
		*field = strings.Join(names, ",")
		return nil
	}
	return v
}

func onOff(field *bool) Value {
	v := single("bool", field, func(s string) (bool, error) {
		switch strings.ToLower(strings.TrimSpace(s)) {
		case "true", "yes", "on", "1":
			return true, nil
		case "false", "no", "off", "0":
			return false, nil
		}
		return false, fmt.Errorf("must be true or false, not %.40q", s)
	})
	v.Switch = true
	return v
}

// otherNames are what other tools call some choices.
var otherNames = map[string]string{
	"forward_dynamics": Forward, "inverse_dynamics": Inverse, "wam": Policy,
	"flowmatcheuler": Euler, "bfloat16": "bf16", "float32": "fp32", "256p": "256", "480p": "480", "720p": "720",
}

func choice(field *string, choices ...string) Value {
	kind := strings.Join(choices, "|")
	if len(choices) > 5 {
		kind = "NAME"
	}
	v := single(kind, field, func(s string) (string, error) {
		name := strings.ToLower(strings.TrimSpace(s))
		if own, ok := otherNames[name]; ok {
			name = own
		}
		switch {
		case slices.Contains(choices, name):
			return name, nil
		case slices.Contains(choices, "bf16") && (name == "fp16" || name == "float16"):
			return "", errors.New("cannot be fp16, which Cosmos's activations overflow; use bf16 or fp32")
		}
		return "", fmt.Errorf("must be one of %s, not %.40q", strings.Join(choices, ", "), s)
	})
	v.Choices = choices
	return v
}

// name takes a word that the family has to know, in any letter case.
func name(field *string) Value {
	return single("NAME", field, func(s string) (string, error) { return strings.ToLower(strings.TrimSpace(s)), nil })
}
