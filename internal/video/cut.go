package video

import (
	"encoding/binary"
	"io"
	"math"
	"os"
)

// shorterThanDeclared reports whether an MP4 or AVI file stops inside its media data, as an
// unfinished download does. ffmpeg takes that for the end, often without a word.
func (f file) shorterThanDeclared(info probe) bool {
	r, err := os.Open(f.path)
	if err != nil {
		return false
	}
	defer r.Close()
	size, _ := r.Seek(0, io.SeekEnd)

	// Both are a series of boxes, each starting with its length and kind.
	var head [16]byte
	for offset := int64(0); ; {
		if n, _ := r.ReadAt(head[:], offset); n < 8 {
			return false
		}
		var length int64
		var media bool
		switch {
		case info.isMP4():
			length, media = int64(binary.BigEndian.Uint32(head[:])), string(head[4:8]) == "mdat" || string(head[4:8]) == "moof"
			if length == 1 {
				length = int64(binary.BigEndian.Uint64(head[8:]))
			}
		case info.Format.Name == "avi":
			declared := binary.LittleEndian.Uint32(head[4:]) // all ones if written to a pipe
			length, media = 8+int64(declared), string(head[:4]) == "RIFF" && declared != math.MaxUint32
		}
		if length < 8 || length > size-offset {
			return media && length >= 8
		}
		offset += length
	}
}
