package video

import (
	"context"
	"regexp"

	"cosmos/internal/sys/usage"
)

// ffmpeg decodes AVIF, but passes over these boxes of its header, in some versions or in all (ISO/IEC 23008-12).
var (
	avifTurn   = regexp.MustCompile(`\x00\tirot([\x00-\x03])`)
	avifMirror = regexp.MustCompile(`\x00\timir([\x00\x01])`)
	avifExtras = regexp.MustCompile(`\x00\(clap|auxiliary:alpha|colr(prof|rICC)|\x00\x00grid`)
)

// avifOrientations has a row for each quarter turn anticlockwise, and a column for no mirror and for each axis.
var avifOrientations = [4][3]orientation{{1, 4, 2}, {8, 5, 7}, {3, 2, 4}, {6, 7, 5}}

func openAVIF(ctx context.Context, f file, head []byte) (*Clip, error) {
	if !f.plain && avifExtras.Match(head) {
		return nil, usage.Errorf("%s is an AVIF picture with transparency, a crop, tiles or an ICC profile, "+
			"which cosmos cannot apply; export it as PNG or JPEG", f.name)
	}
	clip, err := openMovie(ctx, f, nil)
	if err != nil || f.plain {
		return clip, err
	}
	var turn, mirror byte
	if box := avifTurn.FindSubmatch(head); box != nil {
		turn = box[1][0]
	}
	if box := avifMirror.FindSubmatch(head); box != nil {
		mirror = 1 + box[1][0]
	}
	clip.source.(*movie).upright = avifOrientations[turn][mirror]
	return clip, nil
}
