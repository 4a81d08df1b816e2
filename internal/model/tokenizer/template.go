package tokenizer

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/ardanlabs/jinja"
)

// Limits on a chat template, far above real use: Edge's has 12 kB, and a chat of two turns takes about a hundred steps.
// The Jinja library has none of its own, so a template that loops would end the process.
const (
	maxTemplateBytes = 128 << 10
	maxSteps         = 10_000   // turns of a loop, calls of a macro, assignments, and items of a range
	maxGrowth        = 64 << 10 // of any one value, beyond a few copies of the chat
)

// compile reads a template as Jinja does: every line ends in \n, and the last line's end is dropped.
// The library itself has transformers' trim_blocks and lstrip_blocks.
func compile(source string) (t *jinja.Template, err error) {
	if len(source) > maxTemplateBytes {
		return nil, fmt.Errorf("has a chat template of over %d KiB; use the one that came with the model", maxTemplateBytes>>10)
	}
	source = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source)
	if t, err = jinja.Compile(countSteps(strings.TrimSuffix(source, "\n"))); err != nil {
		return nil, fmt.Errorf("has a chat template that cannot be read (%w); download it again", err)
	}
	return t, nil
}

const (
	quoted       = `"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'`
	stepFunction = "_cosmos_step"
)

var (
	// anyTag matches a comment, a raw block, an expression or a statement.
	anyTag = regexp.MustCompile(`(?s)\{#.*?#\}|\{%[-+]?\s*raw\s*[-+]?%\}.*?endraw\s*[-+]?%\}|\{\{(?:` + quoted + `|.)*?\}\}|\{%(?:` + quoted + `|.)*?%\}`)
	// stepTag matches a statement that counts as a step. Its groups are all before its closing delimiter,
	// a macro's parameters, an assignment's target, and that delimiter.
	stepTag = regexp.MustCompile(`(?s)^(\{%[-+]?\s*(?:for\b|call\b|macro\s+\w+\s*\((.*)\)|set\s+([\w.]+)\s*=).*?)([-+]?%\})$`)
	// parameter matches the name of one of a macro's parameters.
	parameter = regexp.MustCompile(`(?:^|,)\s*([a-zA-Z_]\w*)`)
)

// countSteps follows each statement that counts as a step by a call of [stepFunction] with the values that it binds.
// The call takes over the statement's closing delimiter, so white space is trimmed as before.
func countSteps(source string) string {
	return anyTag.ReplaceAllStringFunc(source, func(tag string) string {
		m := stepTag.FindStringSubmatch(tag)
		if m == nil {
			return tag
		}
		values := strings.Fields(m[3])
		for _, name := range parameter.FindAllStringSubmatch(m[2], -1) {
			values = append(values, name[1])
		}
		return fmt.Sprintf("%s %%}{%% set %sped = %[2]s(%s) %s", m[1], stepFunction, strings.Join(values, ", "), m[4])
	})
}

// render runs a compiled template within the limits, for a chat of so many bytes.
func render(t *jinja.Template, variables map[string]any, chatBytes int) (text string, err error) {
	defer func() { // the library panics at a value of the wrong type
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	b := &budget{steps: maxSteps, bytes: maxGrowth + 8*chatBytes}
	values := map[string]jinja.Value{stepFunction: jinja.NewCallable(stepFunction, b.step), "range": jinja.NewCallable("range", b.count)}
	for name, value := range variables {
		values[name] = jinja.FromGoValue(value)
	}
	text, err = t.RenderValues(values)
	if b.spent != nil { // without a frame for each call of a macro
		return "", b.spent
	}
	return text, err
}

// A budget is what a template may yet use.
type budget struct {
	steps, bytes int
	spent        error
}

func (b *budget) step(values []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	if b.steps--; b.steps < 0 {
		b.spent = fmt.Errorf("it takes over %d steps", maxSteps)
	}
	for _, v := range values {
		if v.IsString() && len(v.AsString()) > b.bytes || v.IsList() && v.AsList().Len() > maxSteps {
			b.spent = errors.New("it makes a value far longer than the chat")
		}
	}
	return jinja.None(), b.spent
}

// count is Python's range.
func (b *budget) count(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	bounds := [3]int64{0, 0, 1} // start, stop and stride
	if len(args) == 1 {
		args = []jinja.Value{jinja.NewInt(0), args[0]}
	}
	for i, arg := range args {
		bounds[i] = arg.AsInt()
	}
	var items []jinja.Value
	for i := bounds[0]; bounds[2] >= 0 && i < bounds[1] || bounds[2] < 0 && i > bounds[1]; i += bounds[2] {
		if _, err := b.step(nil, nil); err != nil {
			return jinja.None(), err
		}
		items = append(items, jinja.NewInt(i))
	}
	return jinja.NewList(items), nil
}
