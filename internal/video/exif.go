package video

import (
	"bytes"
	"encoding/binary"
	"image"

	"github.com/disintegration/imaging"
)

// An orientation is EXIF's code for the turn and flip that make a picture upright.
type orientation int

var uprights = map[orientation]func(image.Image) *image.NRGBA{
	2: imaging.FlipH, 3: imaging.Rotate180, 4: imaging.FlipV,
	5: imaging.Transpose, 6: imaging.Rotate270, 7: imaging.Transverse, 8: imaging.Rotate90,
}

func (o orientation) apply(frame *image.NRGBA) *image.NRGBA {
	if upright, ok := uprights[o]; ok {
		return upright(frame)
	}
	return frame
}

// exifOrientation finds a picture file's orientation, or 0. imaging's own reader
// knows only JPEG, and gives up there if XMP comes before EXIF.
func exifOrientation(f format, data []byte) orientation {
	switch f {
	case formatJPEG:
		return tiffOrientation(jpegEXIF(data))
	case formatPNG:
		return tiffOrientation(pngChunk(data, "eXIf"))
	case formatWebP:
		return tiffOrientation(webpChunk(data, "EXIF"))
	case formatTIFF:
		return tiffOrientation(data)
	}
	return 0
}

const exifPrefix = "Exif\x00\x00"

// tiffOrientation reads the first directory of a TIFF file, which is also what EXIF data is.
func tiffOrientation(data []byte) orientation {
	const orientationTag, entrySize = 0x0112, 12
	data = bytes.TrimPrefix(data, []byte(exifPrefix))
	if len(data) < 8 {
		return 0
	}
	var order binary.ByteOrder = binary.BigEndian
	if data[0] == 'I' {
		order = binary.LittleEndian
	}
	_, directory := split(data, int(order.Uint32(data[4:])))
	if len(directory) < 2 {
		return 0
	}
	entries, _ := split(directory[2:], entrySize*int(order.Uint16(directory)))
	for ; len(entries) >= entrySize; entries = entries[entrySize:] {
		if order.Uint16(entries) == orientationTag {
			return orientation(order.Uint16(entries[8:]))
		}
	}
	return 0
}

func jpegEXIF(data []byte) []byte {
	const app1, startOfScan = 0xe1, 0xda
	for _, rest := split(data, 2); len(rest) >= 4 && rest[0] == 0xff && rest[1] != startOfScan; {
		if rest[1] == 0xff { // padding
			rest = rest[1:]
			continue
		}
		segment, next := split(rest[4:], int(binary.BigEndian.Uint16(rest[2:]))-2)
		if rest[1] == app1 && bytes.HasPrefix(segment, []byte(exifPrefix)) {
			return segment
		}
		rest = next
	}
	return nil
}

func pngChunk(data []byte, name string) []byte {
	for _, rest := split(data, 8); len(rest) >= 8; {
		chunk, next := split(rest[8:], int(binary.BigEndian.Uint32(rest)))
		if string(rest[4:8]) == name {
			return chunk
		}
		_, rest = split(next, 4) // the checksum
	}
	return nil
}

func webpChunk(data []byte, name string) []byte {
	for _, rest := split(data, 12); len(rest) >= 8; {
		chunk, next := split(rest[8:], int(binary.LittleEndian.Uint32(rest[4:])))
		if string(rest[:4]) == name {
			return chunk
		}
		_, rest = split(next, len(chunk)%2) // padding
	}
	return nil
}

// split cuts data after n bytes, or as near to that as its length allows.
func split(data []byte, n int) (head, rest []byte) {
	n = min(max(n, 0), len(data))
	return data[:n], data[n:]
}
