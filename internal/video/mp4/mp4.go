// Package mp4 looks up a few facts in the boxes of an MP4 or QuickTime file (ISO/IEC 14496-12).
// It is for commands that visit 100,000 files, and so cannot start ffprobe for each.
package mp4

import (
	"encoding/binary"
	"image"
	"io"
	"iter"
	"os"
)

// A box is the content of one, or a whole file.
type box struct{ *io.SectionReader }

// children yields the boxes inside b with their types. The last may claim to be longer than what is left.
func (b box) children() iter.Seq2[string, box] {
	return func(yield func(string, box) bool) {
		var head [16]byte
		for at := int64(0); at < b.Size(); {
			n, _ := b.ReadAt(head[:], at)
			length, headLength := int64(binary.BigEndian.Uint32(head[:])), int64(8)
			switch length {
			case 0:
				length = b.Size() - at
			case 1:
				length, headLength = int64(binary.BigEndian.Uint64(head[8:])), 16
			}
			if int64(n) < headLength || length < headLength {
				return
			}
			if !yield(string(head[4:8]), box{io.NewSectionReader(b, at+headLength, length-headLength)}) || length > b.Size()-at {
				return
			}
			at += length
		}
	}
}

// find returns the box that a series of types leads to, or an empty one.
func (b box) find(path ...string) box {
	if len(path) == 0 {
		return b
	}
	for kind, child := range b.children() {
		if kind == "meta" { // its children follow a version and flags
			child = child.after(4)
		}
		if kind == path[0] {
			return child.find(path[1:]...)
		}
	}
	return box{io.NewSectionReader(b, 0, 0)}
}

// after returns a box without the fields that come before its children.
func (b box) after(bytes int64) box {
	return box{io.NewSectionReader(b, bytes, max(b.Size()-bytes, 0))}
}

// words returns the first 32-bit numbers of a box. Those that it lacks are 0.
func (b box) words() (words [24]uint32) {
	var data [4 * len(words)]byte
	_, _ = b.ReadAt(data[:], 0)
	for i := range words {
		words[i] = binary.BigEndian.Uint32(data[4*i:])
	}
	return words
}

// A File is an open file that may be an MP4. One that is not has none of the facts.
type File struct{ root box }

// New returns the boxes of a file, which the caller keeps open.
func New(file *os.File) File {
	size, _ := file.Seek(0, io.SeekEnd)
	return File{box{io.NewSectionReader(&blockReader{file: io.NewSectionReader(file, 0, size)}, 0, size)}}
}

// A blockReader serves many small reads from few system calls.
type blockReader struct {
	file   io.ReaderAt
	at     int64
	block  []byte
	buffer [4096]byte
}

func (r *blockReader) ReadAt(p []byte, at int64) (int, error) {
	if at < r.at || at+int64(len(p)) > r.at+int64(len(r.block)) {
		r.at = at - at%int64(len(r.buffer))
		n, _ := r.file.ReadAt(r.buffer[:], r.at)
		r.block = r.buffer[:n]
		if at+int64(len(p)) > r.at+int64(n) {
			return r.file.ReadAt(p, at)
		}
	}
	return copy(p, r.block[at-r.at:]), nil
}

// CutShort reports whether the file stops inside its media data, as an unfinished copy does.
func (f File) CutShort() bool {
	for kind, child := range f.root.children() {
		if _, at, length := child.Outer(); length > f.root.Size()-at {
			return kind == "mdat" || kind == "moof"
		}
	}
	return false
}

// Comment returns the comment tag, where ffmpeg writes it in an MP4. It is nil if that is missing, cut short or longer than limit.
func (f File) Comment(limit int64) []byte {
	const typeAndLocale = 8
	data := f.root.find("moov", "udta", "meta", "ilst", "\xa9cmt", "data")
	if data.Size() <= typeAndLocale || data.Size() > limit {
		return nil
	}
	text := make([]byte, data.Size()-typeAndLocale)
	if n, _ := data.ReadAt(text, typeAndLocale); n < len(text) {
		return nil
	}
	return text
}

// A Track is what the headers say of a video.
type Track struct {
	Size    image.Point // as it is shown, after any turn
	Seconds float64
	Frames  int // 0 in a fragmented file
}

// Video returns the first video track, if there is one.
func (f File) Video() (Track, bool) {
	for kind, track := range f.root.find("moov").children() {
		const videoHandler = 'v'<<24 | 'i'<<16 | 'd'<<8 | 'e'
		if kind != "trak" {
			continue
		}
		media := track.find("mdia")
		if media.find("hdlr").words()[2] != videoHandler {
			continue
		}
		// In version 1 of either header, the dates and the duration have 64 bits.
		header, times := track.find("tkhd").words(), media.find("mdhd").words()
		matrix, timescale, duration := header[10:], times[3], uint64(times[4])
		if header[0]>>24 == 1 {
			matrix = header[13:]
		}
		if times[0]>>24 == 1 {
			timescale, duration = times[5], uint64(times[6])<<32|uint64(times[7])
		}
		size := image.Pt(int(matrix[9]>>16), int(matrix[10]>>16))
		samples := media.find("minf", "stbl")
		if stretched := samples.find("stsd").stretchedSize(); stretched.X > 0 { // QuickTime's track header leaves this out
			size = stretched
		}
		if a, b := int64(int32(matrix[0])), int64(int32(matrix[1])); a*a < b*b {
			size.X, size.Y = size.Y, size.X
		}
		frames := samples.find("stsz").words()[2]
		return Track{size, float64(duration) / float64(max(timescale, 1)), int(frames)}, size.X > 0 && size.Y > 0
	}
	return Track{}, false
}

// stretchedSize returns the size with square pixels of a sample description that has a pixel aspect ratio, or else zero.
func (b box) stretchedSize() image.Point {
	const descriptionFields, visualEntryFields = 8, 78
	for _, entry := range b.after(descriptionFields).children() {
		size, spacing := entry.words()[6], entry.after(visualEntryFields).find("pasp").words()
		if spacing[0] > 0 && spacing[1] > 0 {
			aspect := float64(spacing[0]) / float64(spacing[1])
			return image.Pt(int(float64(size>>16)*max(aspect, 1)), int(float64(size&0xffff)/min(aspect, 1)))
		}
	}
	return image.Point{}
}
