package settings

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// MaxPromptBytes bounds a prompt, wherever it comes from. One of 512 tokens is about 2 KB.
	MaxPromptBytes = 1 << 20
	// maxFileBytes bounds a config or a prompt file. It holds a record of three prompts in which YAML escapes every byte.
	maxFileBytes = 16 * MaxPromptBytes
)

var errLongText = fmt.Errorf("is past the limit of %d MiB; shorten it", MaxPromptBytes>>20)

// ErrEmptyPrompt is in the error for a prompt's file that has no text.
var ErrEmptyPrompt = errors.New("is empty; write the prompt in it")

// ReadPrompt returns the prompt in a file. Its errors begin with the name of the file.
func ReadPrompt(name string) (string, error) {
	data, err := readSmall(name)
	if err != nil {
		return "", err
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	prompt := strings.TrimSpace(strings.ReplaceAll(string(data), "\r\n", "\n"))
	switch {
	case err != nil || !utf8.ValidString(prompt) || strings.ContainsRune(prompt, 0):
		return "", fmt.Errorf("%s is not UTF-8 text; save it as UTF-8", name)
	case len(prompt) > MaxPromptBytes:
		return "", fmt.Errorf("%s %w", name, errLongText)
	case prompt == "":
		return "", fmt.Errorf("%s %w", name, ErrEmptyPrompt)
	}
	return prompt, nil
}

func readSmall(name string) (data []byte, err error) {
	file, err := os.Open(name)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("%s cannot be read: %w; check the path", name, failure.Err)
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB; is it the right file?", name, maxFileBytes>>20)
	}
	return data, err
}
