package video

import (
	"encoding/binary"
	"io"
	"math"
	"os"

	"cosmos/internal/video/mp4"
)

// shorterThanDeclared reports whether an MP4 or AVI file stops inside its media data, as an
// unfinished download does. ffmpeg takes that for the end, often with no warning.
func (f file) shorterThanDeclared(info probe) bool {
	r, err := os.Open(f.path)
	if err != nil {
		return false
	}
	defer r.Close()
	if info.isMP4() {
		return mp4.New(r).CutShort()
	}
	return info.Format.Name == "avi" && aviIsCut(r)
}

// aviIsCut walks an AVI file's chunks, each of which starts with its kind and its length.
func aviIsCut(r *os.File) bool {
	size, _ := r.Seek(0, io.SeekEnd)
	var head [8]byte
	for offset := int64(0); ; {
		if n, _ := r.ReadAt(head[:], offset); n < len(head) {
			return false
		}
		declared := binary.LittleEndian.Uint32(head[4:]) // all ones if written to a pipe
		offset += 8 + int64(declared)
		if offset > size {
			return string(head[:4]) == "RIFF" && declared != math.MaxUint32
		}
	}
}
