package reasoner

import (
	"math"
	"slices"
	"strconv"

	"cosmos/internal/sys/chat"
)

// A state is one of an automaton that reads, byte by byte, the JSON of a [chat.Form] as Python writes it.
type state struct {
	next     [256]*state
	inString bool
	toEnd    int // the fewest bytes that finish the JSON
}

// after returns the state that a text leads to, or nil.
func (s *state) after(text string) *state {
	for i := 0; s != nil && i < len(text); i++ {
		s = s.next[text[i]]
	}
	return s
}

// on adds a transition for each of some bytes, and returns s.
func (s *state) on(bytes string, next *state) *state {
	for i := range len(bytes) {
		s.next[bytes[i]] = next
	}
	s.toEnd = min(s.toEnd, next.toEnd+1)
	return s
}

// or adds another state's transitions, and returns s.
func (s *state) or(other *state) *state {
	for b, next := range other.next {
		if next != nil {
			s.on(string([]byte{byte(b)}), next)
		}
	}
	return s
}

func newState() *state { return &state{toEnd: math.MaxInt32} }

// The functions below build from the end. Each returns the state that reads something, and then goes on to next.

func literal(text string, next *state) *state {
	for i := len(text) - 1; i >= 0; i-- {
		next = newState().on(text[i:i+1], next)
	}
	return next
}

func anyString(next *state) *state {
	body, escape := newState().on(`"`, next), newState()
	for b := ' '; b < 256; b++ {
		if b != '"' {
			body.next[b] = body
		}
	}
	body.on(`\`, escape.on(`"\/nt`, body))
	body.inString, escape.inString = true, true
	return literal(`"`, body)
}

// count reads a number from 0 to 999.
func count(next *state) *state {
	const digits = "0123456789"
	more := newState().on(digits, newState().on(digits, next).or(next)).or(next)
	return newState().on("0", next).on(digits[1:], more)
}

// several reads items between brackets, with commas between them.
func several(brackets string, item func(next *state) *state, next *state) *state {
	between := literal(brackets[1:], next)
	first := item(between)
	between.on(",", literal(" ", first))
	return literal(brackets[:1], literal(brackets[1:], next).or(first))
}

func value(f chat.Form, next *state) *state {
	switch {
	case f.Item != nil:
		return several("[]", func(next *state) *state { return value(*f.Item, next) }, next)
	case !f.Object:
		return anyString(next).or(count(next))
	case f.Keys == nil:
		return several("{}", func(next *state) *state { return anyString(literal(": ", anyString(next))) }, next)
	}
	next = literal("}", next)
	for i, key := range slices.Backward(f.Keys) {
		before := ", "
		if i == 0 {
			before = "{"
		}
		next = literal(before+strconv.Quote(key.Name)+": ", value(key.Form, next))
	}
	return next
}

// longestString is the most tokens in a value, far more than a few sentences take. A model that goes on is repeating itself.
const longestString = 400

// A grammar holds an answer to a form, and sees that it ends within its tokens.
type grammar struct {
	at       *state
	pieces   []string // each token's bytes; empty for one that may not be written
	left     int      // tokens
	inString int      // tokens of the string that is open
	hurried  bool     // a value has been cut short
}

func newGrammar(form chat.Form, pieces []string, tokens int) *grammar {
	return &grammar{at: value(form, &state{}), pieces: pieces, left: tokens}
}

// mustClose reports whether only the shortest way on is open. No string may take all that is spare.
func (g *grammar) mustClose() bool {
	return g.at.inString && g.inString >= min(longestString, (g.left-g.at.toEnd)/2)
}

func (g *grammar) allows(token int) bool {
	if token >= len(g.pieces) || g.pieces[token] == "" {
		return false
	}
	next := g.at.after(g.pieces[token])
	return next != nil && next.toEnd < g.left && (!g.mustClose() || next.toEnd < g.at.toEnd)
}

// take reads a token that is allowed, and reports whether the JSON is whole.
func (g *grammar) take(token int) (done bool) {
	next := g.at.after(g.pieces[token])
	g.hurried = g.hurried || g.mustClose()
	if g.inString++; !next.inString || next.toEnd < g.at.toEnd-1 {
		g.inString = 0
	}
	g.at, g.left = next, g.left-1
	return next.toEnd == 0
}
