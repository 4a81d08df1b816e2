package video

import (
	"bytes"
	"image"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"cosmos/internal/video/mp4"
)

var movieExtensions = strings.Fields(".mp4 .m4v .mov .mkv .webm .avi .mpg .mpeg .ts .mts .m2ts .wmv .flv .ogv .3gp .mxf .y4m .h264 .h265 .hevc .mjpeg .gif .apng")

// NamesMovie reports whether a file's name ends like that of a video or an animation.
func NamesMovie(name string) bool {
	return slices.Contains(movieExtensions, strings.ToLower(filepath.Ext(name)))
}

// NamesPicture reports whether a file's name ends like that of a single picture.
func NamesPicture(name string) bool {
	return !NamesMovie(name) && file{path: name}.hasPictureExtension()
}

// A Header is what a file's header says. Only decoding shows whether it is true.
type Header struct {
	Size          image.Point // zero if the header is damaged
	Seconds, Rate float64     // zero if they are not known
}

// ReadHeader reads the header of an MP4, MOV, PNG or JPEG file, and starts no process. For a name of any other kind, ok is false.
func ReadHeader(path string) (h Header, ok bool) {
	extension := strings.ToLower(filepath.Ext(path))
	format, isPicture := map[string]format{".png": formatPNG, ".jpg": formatJPEG, ".jpeg": formatJPEG}[extension]
	if !isPicture && !slices.Contains([]string{".mp4", ".m4v", ".mov"}, extension) {
		return h, false
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return h, err != nil
	}
	r, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // which spares Go four calls of fcntl
	if err != nil {
		return h, true
	}
	defer r.Close()
	if isPicture {
		return Header{Size: pictureSize(r, format)}, true
	}
	track, _ := mp4.New(r).Video()
	h.Size = track.Size
	if track.Seconds > 0 {
		h.Seconds, h.Rate = track.Seconds, float64(track.Frames)/track.Seconds
	}
	return h, true
}

func pictureSize(r io.Reader, format format) image.Point {
	var head bytes.Buffer // the decoder reads as far as the size, which comes after a JPEG's EXIF
	config, _, err := image.DecodeConfig(io.TeeReader(io.LimitReader(r, 8*maxMetadata), &head))
	if err != nil {
		return image.Point{}
	}
	if orientation(readMetadata(bytes.NewReader(head.Bytes()), format).number("Orientation")).swapsSides() {
		return image.Pt(config.Height, config.Width)
	}
	return image.Pt(config.Width, config.Height)
}
