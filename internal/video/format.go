package video

import (
	"bytes"
	"io"
	"os"

	"cosmos/internal/usage"
)

// A format is a kind of picture file, by its name in messages.
type format string

const (
	formatOther        format = ""
	formatPNG          format = "PNG"
	formatAPNG         format = "animated PNG"
	formatJPEG         format = "JPEG"
	formatGIF          format = "GIF"
	formatWebP         format = "WebP"
	formatAnimatedWebP format = "animated WebP"
	formatBMP          format = "BMP"
	formatTIFF         format = "TIFF"
	formatHEIC         format = "HEIC"
)

// sniff returns the format that the file's first bytes show.
func (f file) sniff() (format, error) {
	r, err := os.Open(f.path)
	if err != nil {
		return formatOther, unreadable(f.name, err)
	}
	defer r.Close()
	head, err := io.ReadAll(io.LimitReader(r, 16<<10))
	if err != nil {
		return formatOther, unreadable(f.name, err)
	}
	if len(head) == 0 {
		return formatOther, usage.Errorf("%s is empty; copy or export it again", f.name)
	}
	return formatOf(head), nil
}

func formatOf(head []byte) format {
	at := func(offset int, magic string) bool {
		return offset < len(head) && bytes.HasPrefix(head[offset:], []byte(magic))
	}
	switch {
	case at(0, "\x89PNG\r\n\x1a\n") && pngChunk(head, "acTL") != nil:
		return formatAPNG
	case at(0, "\x89PNG\r\n\x1a\n"):
		return formatPNG
	case at(0, "\xff\xd8\xff"):
		return formatJPEG
	case at(0, "GIF87a"), at(0, "GIF89a"):
		return formatGIF
	case at(8, "WEBPVP8X") && len(head) > 20 && head[20]&2 != 0:
		return formatAnimatedWebP
	case at(8, "WEBPVP8"):
		return formatWebP
	case at(0, "BM") && at(6, "\x00\x00\x00\x00"):
		return formatBMP
	case at(0, "II*\x00"), at(0, "MM\x00*"):
		return formatTIFF
	case at(4, "ftypheic"), at(4, "ftypheix"), at(4, "ftypmif1"):
		return formatHEIC
	}
	return formatOther
}
