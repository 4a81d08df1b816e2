package onnx

import (
	"encoding/binary"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"cosmos/internal/ml/tensor"
)

// A message is encoded protobuf. The numbers of its fields are those of onnx.proto.
type message []byte

func (m message) int(field protowire.Number, n int) message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(n))
}

func (m message) ints(field protowire.Number, list []int) message {
	for _, n := range list {
		m = m.int(field, n)
	}
	return m
}

func (m message) bytes(field protowire.Number, list ...[]byte) message {
	for _, data := range list {
		m = protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), data)
	}
	return m
}

func (m message) text(field protowire.Number, list ...string) message {
	for _, s := range list {
		m = m.bytes(field, []byte(s))
	}
	return m
}

// Opset 23 is the first with Attention, and came with version 11 of the format.
const (
	opset     = 23
	irVersion = 11
)

// The values of TensorProto.DataType.
var dataTypes = map[tensor.DType]int{tensor.F32: 1, tensor.F16: 10, tensor.BF16: 16}

const dataTypeInt64 = 7

func modelProto(name string, nodes, constants, inputs, outputs [][]byte) []byte {
	graph := message{}.bytes(1, nodes...).text(2, name).bytes(5, constants...).bytes(11, inputs...).bytes(12, outputs...)
	return message{}.int(1, irVersion).text(2, "cosmos").bytes(7, graph).bytes(8, message{}.text(1, "").int(2, opset))
}

func nodeProto(op, output string, inputs []string, attributes [][]byte) []byte {
	return message{}.text(1, inputs...).text(2, output).text(3, output).text(4, op).bytes(5, attributes...)
}

func valueInfoProto(name string, dtype tensor.DType, shape tensor.Shape) []byte {
	var dims message
	for _, extent := range shape {
		dims = dims.bytes(1, message{}.int(1, extent))
	}
	return message{}.text(1, name).bytes(2, message{}.bytes(1, message{}.int(1, dataTypes[dtype]).bytes(2, dims)))
}

func tensorProto(name string, dataType int, shape tensor.Shape, data []byte) []byte {
	return message{}.ints(1, shape).int(2, dataType).text(8, name).bytes(9, data)
}

func int64s(list []int) (data []byte) {
	for _, n := range list {
		data = binary.LittleEndian.AppendUint64(data, uint64(n))
	}
	return data
}

// An attribute is an AttributeProto, whose field 20 says which kind it is.
type attribute message

func floatAttribute(name string, x float32) attribute {
	m := protowire.AppendTag(message{}.text(1, name), 2, protowire.Fixed32Type)
	return attribute(message(protowire.AppendFixed32(m, math.Float32bits(x))).int(20, 1))
}

func intAttribute(name string, n int) attribute {
	return attribute(message{}.text(1, name).int(3, n).int(20, 2))
}

func textAttribute(name, text string) attribute {
	return attribute(message{}.text(1, name).text(4, text).int(20, 3))
}

func intsAttribute(name string, list ...int) attribute {
	return attribute(message{}.text(1, name).ints(8, list).int(20, 7))
}
