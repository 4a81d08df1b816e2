package output

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
)

// Files returns what writing an output would replace: the file of that name, or the frames in that folder, in order.
func Files(path string) (files []string) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil
	case info.Mode().IsRegular():
		return []string{path}
	}
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		if isFrameName(entry.Name()) {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	return files
}

// IsOurs reports whether cosmos wrote a file, or whether it is one that was truncated before its pixels, and so has none to lose.
func IsOurs(path string) bool {
	text, err := readComment(path)
	return bytes.HasPrefix(text, []byte(headerPrefix)) || isFrame(path) || err != nil && beginsWithSettings(path)
}

// beginsWithSettings recognises an output that is too damaged to parse. Every format has its settings before its pictures.
func beginsWithSettings(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, 1<<20))
	return bytes.Contains(start, []byte(headerPrefix))
}

// isFrame reports whether cosmos wrote a frame under this name. A PNG that ends before its pixels begin counts too.
func isFrame(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	r := bufio.NewReader(file)
	if start, _ := r.Peek(len(pngSignature)); !bytes.HasPrefix([]byte(pngSignature), start) {
		return false
	}
	name, err := readPNGText(r, frameKeyword)
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || err == nil && string(name) == filepath.Base(path)
}

// HasFrames reports whether a folder has so many frames of one run, none of them cut short.
func HasFrames(folder string, frames int) bool {
	first, _ := readComment(framePath(folder, 0))
	for i := range frames {
		text, err := readComment(framePath(folder, i))
		if err != nil || !slices.Equal(text, first) || !endsAsPNG(framePath(folder, i)) {
			return false
		}
	}
	return true
}

func endsAsPNG(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	want := appendChunk(nil, "IEND", nil)
	if _, err := file.Seek(-int64(len(want)), io.SeekEnd); err != nil {
		return false
	}
	end, _ := io.ReadAll(file)
	return bytes.Equal(end, want)
}

// HoldsFrames reports whether a folder is an output, and so has a first frame that cosmos wrote.
func HoldsFrames(folder string) bool { return isFrame(framePath(folder, 0)) }
