package weights

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
)

// This file reads the binary protocols of Python's pickle, 2 to 5, as far as a state
// dict needs. Nothing is imported or called: a function is only its name.
// Reference: pickletools in Python's library.
//
// A value is an int, a string, one of the types below, a result of the unpickler's
// two hooks, or nil for all that is of no use here.
type (
	tuple  []any
	global struct{ module, name string }
	// An object is a list with its items, or a dict with its keys and values in turn.
	// Instances of unknown classes are objects too, so subclasses of dict just work.
	object struct {
		items  []any
		isDict bool
	}
)

// These limits make time and memory proportional to a pickle's size, however often
// it refers to one value. A tensor takes some 30 opcodes and a name under 100 bytes.
const (
	maxOpcodes = 4_000_000
	maxName    = 256
)

type unpickler struct {
	// persistent and call give the values of an outside reference and of a function
	// call. A call that they return nil for becomes an empty object.
	persistent func(id tuple) (any, error)
	call       func(function global, args tuple) (any, error)

	rest  []byte
	stack []any
	marks []int
	memo  map[uint64]any
	err   error // the first one; later steps see zeros
}

var errStack = errors.New("its pickle uses a value that it has not made")

// load reads the next pickle.
func (u *unpickler) load() (any, error) {
	u.stack, u.marks, u.memo = nil, nil, map[uint64]any{}
	for range maxOpcodes {
		op := byte(u.uint(1))
		if op == '.' { // STOP
			value := u.pop()
			return value, u.err
		}
		u.step(op)
		if u.err != nil {
			return nil, u.err
		}
	}
	return nil, fmt.Errorf("its pickle has more than %d opcodes", maxOpcodes)
}

// operandSizes gives the bytes of the number that follows an opcode.
var operandSizes = [256]uint64{
	0x80: 1, 'K': 1, 0x8a: 1, 0x8c: 1, 'U': 1, 'C': 1, 'q': 1, 'h': 1,
	'M': 2,
	'J': 4, 0x8b: 4, 'X': 4, 'T': 4, 'B': 4, 'r': 4, 'j': 4,
	0x95: 8, 'G': 8, 0x8d: 8, 0x8e: 8, 0x96: 8,
}

func (u *unpickler) step(op byte) {
	switch n := u.uint(operandSizes[op]); op {
	case 0x80, 0x95: // PROTO, FRAME
	case 'N', 0x88, 0x89, 'G': // NONE, NEWTRUE, NEWFALSE, BINFLOAT
		u.push(nil)
	case 'K', 'M', 'J': // BININT1, BININT2, BININT
		u.push(int(int32(n)))
	case 0x8a, 0x8b: // LONG1, LONG4
		u.push(long(u.take(n)))
	case 0x8c, 'X', 0x8d, 'U', 'T': // BINUNICODE in three sizes, BINSTRING in two
		u.push(text(u.take(n)))
	case 'C', 'B', 0x8e, 0x96: // BINBYTES in three sizes, BYTEARRAY8
		u.take(n)
		u.push(nil)

	case '(': // MARK
		u.marks = append(u.marks, len(u.stack))
	case '0', 'b': // POP, and BUILD, whose state is of no use
		u.pop()
	case '1', 0x90: // POP_MARK, ADDITEMS
		u.popMark()
	case 'q', 'r': // BINPUT, LONG_BINPUT
		u.memo[n] = u.top()
	case 0x94: // MEMOIZE
		u.memo[uint64(len(u.memo))] = u.top()
	case 'h', 'j': // BINGET, LONG_BINGET
		value, ok := u.memo[n]
		if !ok {
			u.fail(errStack)
		}
		u.push(value)

	case ')': // EMPTY_TUPLE
		u.push(tuple(nil))
	case 0x85, 0x86, 0x87: // TUPLE1, TUPLE2, TUPLE3
		u.push(u.popN(int(op - 0x84)))
	case 't', 0x91: // TUPLE, FROZENSET
		u.push(u.popMark())
	case ']', '}', 0x8f: // EMPTY_LIST, EMPTY_DICT, EMPTY_SET
		u.push(&object{})
	case 'a': // APPEND
		u.extend(u.popN(1), false)
	case 'e': // APPENDS
		u.extend(u.popMark(), false)
	case 's': // SETITEM
		u.extend(u.popN(2), true)
	case 'u': // SETITEMS
		u.extend(u.popMark(), true)

	case 'c': // GLOBAL
		u.pushGlobal(tuple{u.line(), u.line()})
	case 0x93: // STACK_GLOBAL
		u.pushGlobal(u.popN(2))
	case 'R', 0x81: // REDUCE, NEWOBJ
		u.pushCall(u.popN(2))
	case 0x92: // NEWOBJ_EX
		u.pushCall(u.popN(3))
	case 'Q': // BINPERSID
		id, _ := u.pop().(tuple)
		value, err := u.persistent(id)
		u.fail(err)
		u.push(value)
	default:
		u.fail(fmt.Errorf("its pickle has the opcode %#x, which torch.save does not write", op))
	}
}

func (u *unpickler) extend(items tuple, isDict bool) {
	if o, ok := u.top().(*object); ok {
		o.items, o.isDict = append(o.items, items...), isDict
	}
}

func (u *unpickler) pushGlobal(parts tuple) {
	module, _ := parts[0].(string)
	name, _ := parts[1].(string)
	u.push(global{module, name})
}

func (u *unpickler) pushCall(parts tuple) {
	function, _ := parts[0].(global)
	args, _ := parts[1].(tuple)
	value, err := u.call(function, args)
	u.fail(err)
	if value == nil {
		value = &object{}
	}
	u.push(value)
}

func (u *unpickler) fail(err error) {
	if u.err == nil {
		u.err = err
	}
}

func (u *unpickler) push(value any) { u.stack = append(u.stack, value) }

func (u *unpickler) top() any {
	if len(u.stack) == 0 {
		u.fail(errStack)
		return nil
	}
	return u.stack[len(u.stack)-1]
}

func (u *unpickler) pop() any { return u.popN(1)[0] }

func (u *unpickler) popN(n int) tuple {
	keep := len(u.stack) - n
	if keep < 0 {
		u.fail(errStack)
		return make(tuple, n)
	}
	values := slices.Clone(u.stack[keep:])
	u.stack = u.stack[:keep]
	return values
}

func (u *unpickler) popMark() tuple {
	last := len(u.marks) - 1
	if last < 0 || u.marks[last] > len(u.stack) {
		u.fail(errStack)
		return nil
	}
	n := len(u.stack) - u.marks[last]
	u.marks = u.marks[:last]
	return u.popN(n)
}

func (u *unpickler) take(n uint64) []byte {
	if n > uint64(len(u.rest)) {
		u.fail(io.ErrUnexpectedEOF)
		return nil
	}
	taken := u.rest[:n:n]
	u.rest = u.rest[n:]
	return taken
}

func (u *unpickler) uint(size uint64) uint64 {
	var n uint64
	for i, b := range u.take(size) {
		n |= uint64(b) << (8 * i)
	}
	return n
}

func (u *unpickler) line() any {
	line, rest, ok := bytes.Cut(u.rest, []byte("\n"))
	if !ok {
		u.fail(io.ErrUnexpectedEOF)
	}
	u.rest = rest
	return text(line)
}

// text returns a string, or nil for one that is too long to be a name.
func text(b []byte) any {
	if len(b) > maxName {
		return nil
	}
	return string(b)
}

// long returns a little-endian integer in two's complement, or nil for one past 64 bits.
func long(b []byte) any {
	if len(b) > 8 {
		return nil
	}
	n := 0
	for i, digit := range b {
		n |= int(digit) << (8 * i)
	}
	unused := 64 - 8*len(b)
	return n << unused >> unused
}
