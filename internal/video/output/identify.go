package output

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/video/mp4"
)

// An Identity tells one output from another without reading its pictures.
type Identity struct {
	Settings []byte // as [Settings] returns them
	Stamp    string // a digest of those, of the size and of the last bytes; ledgers store it
	CutShort bool
}

// Identify returns the identity of an output, or [ErrNoSettings]. It starts no process, and so
// does not find the settings in a video that another program has put into another container.
func Identify(path string) (Identity, error) {
	isFolder := atomicfile.IsFolder(path)
	if isFolder {
		path = framePath(path, 0)
	}
	file, err := os.Open(path)
	if isFolder && errors.Is(err, fs.ErrNotExist) {
		err = ErrNoSettings
	}
	if err != nil {
		return Identity{}, err
	}
	defer file.Close()
	text, container, _ := commentOf(file)
	settings, ours := bytes.CutPrefix(text, []byte(header))
	if !ours {
		return Identity{}, ErrNoSettings
	}
	size, _ := file.Seek(0, io.SeekEnd)
	end := make([]byte, min(size, 4096))
	if _, err := file.ReadAt(end, size-int64(len(end))); err != nil {
		return Identity{}, err
	}
	stamp := sha256.Sum256(fmt.Appendf(nil, "%d\n%s%s", size, text, end))
	return Identity{settings, fmt.Sprintf("%.10x", stamp), !bytes.HasSuffix(end, container.ending) || container.movie && mp4.New(file).CutShort()}, nil
}

// A container is how one kind of file holds a comment.
type container struct {
	movie  bool
	ending []byte                       // the last bytes of every whole file
	store  func(settings []byte) []byte // the bytes that stand in the file for a comment with these settings
}

// commentOf returns the comment from the place where cosmos writes it, or nil.
func commentOf(file *os.File) (text []byte, c container, err error) {
	r := bufio.NewReader(file)
	start, _ := r.Peek(12) // a shorter file is of no known kind
	switch {
	case bytes.HasPrefix(start, []byte(pngSignature)):
		c = container{ending: appendChunk(nil, "IEND", nil), store: settingsChunk}
		text, err = readPNGText(r, settingsKeyword)
	case bytes.HasPrefix(start, []byte(jpegStart)):
		c = container{ending: []byte(jpegEnd), store: commentSegments}
		text, err = readJPEGComment(r)
	case bytes.HasPrefix(start, []byte(gifSignature)):
		c = container{ending: []byte{gifTrailer}, store: func(settings []byte) []byte { return appendBlocks(nil, comment(settings)) }}
		text, err = readGIFComment(r)
	case bytes.HasPrefix(start, []byte(webmSignature)):
		c, text = container{movie: true, store: comment}, readWebMComment(r)
	case len(start) >= 8 && string(start[4:8]) == "ftyp":
		c, text = container{movie: true, store: comment}, mp4.New(file).Comment(maxComments)
	}
	return text, c, err
}

// Copy writes an output to w with other settings inside, and its pictures as they are. The new settings are padded to
// the length of the old, which keeps the offsets in a video true. If they are longer, the copy has none.
func Copy(w io.Writer, path string, edit func(settings []byte) ([]byte, error)) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	text, container, _ := commentOf(file)
	old, ours := bytes.CutPrefix(text, []byte(header))
	if !ours {
		return fmt.Errorf("%s: %w", path, ErrNoSettings)
	}
	edited, err := edit(old)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	padded := bytes.Repeat([]byte("\n"), len(old))
	if len(edited) <= len(old) {
		copy(padded, edited)
	}

	// Our own videos have the comment before their frames, but one that was remuxed may not.
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	data, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	before, after, found := bytes.Cut(data, container.store(old))
	if !found {
		return fmt.Errorf("%s has been rewritten by another program, so its settings cannot be replaced", path)
	}
	_, err = io.Copy(w, io.MultiReader(bytes.NewReader(before), bytes.NewReader(container.store(padded)), bytes.NewReader(after)))
	return err
}
