package chat

import (
	"fmt"
	"regexp"
)

// A Form is the shape of a JSON value. The zero Form is a string or a count.
type Form struct {
	Object bool
	Keys   []Key // of an object, in order. One with none may have any, with strings as their values
	Item   *Form // of a list
}

// A Key is one of an object's.
type Key struct {
	Name string
	Form
}

var formToken = regexp.MustCompile(`\w+|[][{}]`)

// ParseForm reads the keys of an object, where [] marks a list and {} an object: "name, parts [{kind, count}], light {colour}, tags []".
func ParseForm(keys string) (*Form, error) {
	p := formParser{tokens: formToken.FindAllString("{"+keys+"}", -1)}
	form := p.value()
	if p.unbalanced || len(p.tokens) > 0 {
		return nil, fmt.Errorf("the brackets of the keys %q do not match", keys)
	}
	return &form, nil
}

type formParser struct {
	tokens     []string
	unbalanced bool
}

func (p *formParser) take(token string) bool {
	found := len(p.tokens) > 0 && p.tokens[0] == token
	if found {
		p.tokens = p.tokens[1:]
	}
	return found
}

func (p *formParser) value() (f Form) {
	switch {
	case p.take("["):
		f.Item = new(p.value())
		p.unbalanced = p.unbalanced || !p.take("]")
	case p.take("{"):
		f.Object = true
		for !p.unbalanced && !p.take("}") {
			if p.unbalanced = len(p.tokens) == 0 || p.take("]") || p.take("[") || p.take("{"); !p.unbalanced {
				name := p.tokens[0]
				p.tokens = p.tokens[1:]
				f.Keys = append(f.Keys, Key{name, p.value()})
			}
		}
	}
	return f
}
