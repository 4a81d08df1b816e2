package tokenizer

import (
	"errors"
	"io"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// Field numbers and values from SentencePiece's sentencepiece_model.proto.
const (
	modelPiece, modelTrainer, modelNormalizer           = 1, 2, 3
	pieceText, pieceScore, pieceType                    = 1, 2, 3
	trainerAlgorithm, trainerByteFallback, trainerUnkID = 3, 35, 40
	normalizerCharsmap                                  = 2

	controlPiece     = 3
	unigramAlgorithm = 1
)

// isSentencePiece reports whether data starts with a piece, and that with its text.
func isSentencePiece(data []byte) bool {
	const tag = modelPiece<<3 | byte(protowire.BytesType) // and pieceText's
	return len(data) > 2 && data[0] == tag && data[2] == tag
}

// parseSentencePiece reads spiece.model.
func parseSentencePiece(data []byte) (vocabulary, error) {
	var (
		v                   = vocabulary{bare: true}
		algorithm           = uint64(unigramAlgorithm)
		byteFallback, whole bool
		r                   protoReader
	)
	for f := range r.fields(data) {
		switch f.number {
		case modelPiece:
			v.readPiece(&r, f.bytes)
		case modelTrainer:
			for f := range r.fields(f.bytes) {
				switch f.number {
				case trainerAlgorithm:
					algorithm = f.integer
				case trainerByteFallback:
					byteFallback = f.integer != 0
				case trainerUnkID:
					v.unknown = int(int32(f.integer))
				}
			}
		case modelNormalizer:
			whole = true // it comes last, so a file that was cut between fields lacks it
			for f := range r.fields(f.bytes) {
				if f.number == normalizerCharsmap {
					v.charsmap = f.bytes
				}
			}
		}
	}
	switch {
	case errors.Is(r.err, io.ErrUnexpectedEOF), r.err == nil && !whole:
		return v, errors.New("is cut short; download it again")
	case r.err != nil:
		return v, errors.New("is a damaged SentencePiece model; download it again")
	case algorithm != unigramAlgorithm:
		return v, unsupported("a %q model", map[uint64]string{2: "BPE", 3: "word", 4: "char"}[algorithm])
	case byteFallback:
		return v, unsupported("a byte_fallback")
	}
	return v, nil
}

func (v *vocabulary) readPiece(r *protoReader, message []byte) {
	var p piece
	control := false
	for f := range r.fields(message) {
		switch f.number {
		case pieceText:
			p.text = string(f.bytes)
		case pieceScore:
			p.score = float64(math.Float32frombits(uint32(f.integer)))
		case pieceType:
			control = f.integer == controlPiece
		}
	}
	v.pieces = append(v.pieces, p)
	if control {
		v.added = append(v.added, addedToken{Content: p.text})
	}
}
