package tokenizer

import (
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

// A protoField holds its value as an integer or as bytes, by its wire type.
type protoField struct {
	number  protowire.Number
	integer uint64
	bytes   []byte
}

// A protoReader walks protobuf messages, and stops for good at the first error.
type protoReader struct{ err error }

func (r *protoReader) fields(message []byte) iter.Seq[protoField] {
	return func(yield func(protoField) bool) {
		for len(message) > 0 && r.err == nil {
			number, wireType, size := protowire.ConsumeField(message)
			if r.err = protowire.ParseError(size); r.err != nil {
				return
			}
			_, _, tagSize := protowire.ConsumeTag(message)
			f, value := protoField{number: number}, message[tagSize:size]
			switch wireType {
			case protowire.VarintType:
				f.integer, _ = protowire.ConsumeVarint(value)
			case protowire.Fixed32Type:
				bits, _ := protowire.ConsumeFixed32(value)
				f.integer = uint64(bits)
			case protowire.BytesType:
				f.bytes, _ = protowire.ConsumeBytes(value)
			}
			message = message[size:]
			if !yield(f) {
				return
			}
		}
	}
}
