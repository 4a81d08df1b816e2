package output

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/usage"
)

// ErrNoSettings means that a file was not made by cosmos, or that its settings were stripped.
var ErrNoSettings = errors.New("no settings of cosmos are recorded in it")

// Every format stores the settings as a comment that starts with this line. It is a
// comment in YAML too, so what another tool extracts can be replayed as it is.
const (
	headerPrefix = "# cosmos settings, version "
	header       = headerPrefix + "1\n"
)

// maxComments bounds the text that is read from a file, in bytes.
const maxComments = 64 << 20

var errLongComments = fmt.Errorf("its comments are longer than %d MiB", maxComments>>20)

// comment returns the text that records settings, or nil if there are none.
func comment(settings []byte) []byte {
	if len(settings) == 0 {
		return nil
	}
	return append([]byte(header), settings...)
}

// Settings returns the [Options.Settings] of an output. It knows a file by its
// content, not its name. For any other file the error is [ErrNoSettings].
func Settings(path string) ([]byte, error) {
	file := path
	if atomicfile.IsFolder(path) {
		file = framePath(path, 0)
	}
	text, err := readComment(file)
	switch {
	case errors.Is(err, fs.ErrNotExist) && file != path:
		err = ErrNoSettings
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		err = errors.New("the file is cut short; copy it again")
	case err != nil:
		if e, ok := errors.AsType[*fs.PathError](err); ok {
			err = e.Err
		}
	case bytes.HasPrefix(text, []byte(header)):
		return text[len(header):], nil
	case bytes.HasPrefix(text, []byte(headerPrefix)):
		err = errors.New("its settings are in a newer format; update cosmos")
	default:
		err = ErrNoSettings
	}
	return nil, usage.Errorf("%s: %w", path, err)
}

func readComment(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, container, err := commentOf(f)
	if container.movie && text == nil { // another program may have put it elsewhere
		return probeMovieComment(path)
	}
	return text, err
}
