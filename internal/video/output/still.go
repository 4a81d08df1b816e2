package output

import (
	"context"
	"image"
	"io"

	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/usage"
)

type encodeFunc func(w io.Writer, picture *image.NRGBA, settings []byte) error

// still is the encoder of a format that holds one picture.
type still struct {
	draft    *atomicfile.Draft
	encode   encodeFunc
	settings []byte
	full     bool
}

func stillOf(encode encodeFunc) func(context.Context, *atomicfile.Draft, Options) (encoder, error) {
	return func(_ context.Context, draft *atomicfile.Draft, opt Options) (encoder, error) {
		return &still{draft: draft, encode: encode, settings: opt.Settings}, nil
	}
}

func (s *still) add(frame *image.NRGBA) error {
	if s.full {
		return usage.Errorf("a PNG or JPEG holds one picture, but there are more; end the output's name in / for a folder of frames")
	}
	s.full = true
	return s.draft.Write(func(w io.Writer) error { return s.encode(w, frame, s.settings) })
}

func (*still) finish() error { return nil }
func (*still) close()        {}
