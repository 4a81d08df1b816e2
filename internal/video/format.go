package video

import (
	"bytes"
	"io"
	"os"
	"strings"

	"github.com/gabriel-vasile/mimetype"

	"cosmos/internal/sys/usage"
)

// A format is a kind of picture file, by its usual extension in capitals.
type format string

// The formats that are read. Any other picture is refused by its name.
const (
	formatOther  format = "" // not a picture, so perhaps a video
	formatPNG    format = "PNG"
	formatAPNG   format = "APNG"
	formatJPEG   format = "JPG"
	formatGIF    format = "GIF"
	formatWebP   format = "WEBP"
	formatBMP    format = "BMP"
	formatTIFF   format = "TIFF"
	formatAVIF   format = "AVIF"
	formatNetpbm format = "PNM" // PBM, PGM, PPM or PAM
)

// head returns the file's first bytes, which are enough to tell its format.
func (f file) head() ([]byte, error) {
	r, err := os.Open(f.path)
	if err != nil {
		return nil, unreadable(f.name, err)
	}
	defer r.Close()
	head, err := io.ReadAll(io.LimitReader(r, 16<<10))
	if err != nil {
		return nil, unreadable(f.name, err)
	}
	if len(head) == 0 {
		return nil, usage.Errorf("%s is empty; copy or export it again", f.name)
	}
	return head, nil
}

func formatOf(head []byte) format {
	kind := mimetype.Detect(head)
	switch {
	case netpbmStart.Match(head): // mimetype knows only some of the layouts that a header may have
		return formatNetpbm
	case strings.HasPrefix(kind.String(), "image/"):
		return format(strings.ToUpper(strings.TrimPrefix(kind.Extension(), ".")))
	// These two are unknown to mimetype.
	case bytes.HasPrefix(head, []byte("BM")) && bytes.HasPrefix(head[min(6, len(head)):], make([]byte, 4)):
		return formatBMP // of OS/2
	case bytes.HasPrefix(head, []byte("II+\x00")), bytes.HasPrefix(head, []byte("MM\x00+")):
		return "BigTIFF"
	}
	return formatOther
}
