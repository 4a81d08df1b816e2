package weights

import (
	"errors"
	"math/bits"

	"cosmos/internal/ml/tensor"
)

// torchElements maps PyTorch's storage classes and dtypes to safetensors' names.
var torchElements = map[string]string{
	"FloatStorage": "F32", "BFloat16Storage": "BF16", "HalfStorage": "F16", "DoubleStorage": "F64",
	"LongStorage": "I64", "IntStorage": "I32", "ShortStorage": "I16", "CharStorage": "I8",
	"ByteStorage": "U8", "UntypedStorage": "U8", "BoolStorage": "BOOL",
	"float8_e4m3fn": "F8_E4M3", "float8_e5m2": "F8_E5M2",
}

func torchElement(class global) string {
	if element, ok := torchElements[class.name]; ok {
		return element
	}
	return "torch." + class.name
}

// A storage is a run of elements that the pickle refers to by key.
type storage struct{ key, element string }

// A view is a tensor as the pickle has it. Offset and strides count elements.
type view struct {
	storage
	offset  int
	shape   tensor.Shape
	strides []int
}

var errView = errors.New("a tensor does not lie within its storage")

// A stateDict reads what torch.save pickled.
// Reference: torch/serialization.py and torch/_utils.py.
type stateDict struct {
	unpickler
	elements map[string]string // of each storage, by key
}

func newStateDict(pickle []byte) *stateDict {
	d := &stateDict{elements: map[string]string{}}
	d.unpickler = unpickler{rest: pickle, persistent: d.storage, call: rebuild}
	return d
}

// storage resolves ("storage", class, key, device, length).
func (d *stateDict) storage(id tuple) (any, error) {
	if len(id) < 5 || id[0] != "storage" {
		return nil, nil
	}
	class, _ := id[1].(global)
	key, _ := id[2].(string)
	d.elements[key] = torchElement(class)
	return storage{key, d.elements[key]}, nil
}

// rebuild stands in for the functions that make tensors, and returns nil for all others.
func rebuild(function global, args tuple) (any, error) {
	if function == (global{"torch._tensor", "_rebuild_from_type_v2"}) && len(args) >= 3 {
		// A tensor with attributes, or of a subclass: (function, class, args, state).
		function, _ = args[0].(global)
		args, _ = args[2].(tuple)
	}
	if function.module != "torch._utils" || len(args) == 0 {
		return nil, nil
	}
	switch function.name {
	case "_rebuild_parameter", "_rebuild_parameter_with_state":
		return args[0], nil
	case "_rebuild_tensor", "_rebuild_tensor_v2":
		return newView(args)
	case "_rebuild_tensor_v3": // for the dtypes that have no storage class
		v, err := newView(args)
		if err != nil || len(args) < 7 {
			return nil, errView
		}
		dtype, _ := args[6].(global)
		v.element = torchElement(dtype)
		return v, nil
	}
	return nil, nil
}

// newView takes (storage, offset, shape, strides, ...).
func newView(args tuple) (*view, error) {
	if len(args) < 4 {
		return nil, errView
	}
	s, ok1 := args[0].(storage)
	offset, ok2 := args[1].(int)
	shape, ok3 := naturals(args[2])
	strides, ok4 := naturals(args[3])
	_, ok5 := checkedLen(shape)
	if !ok1 || !ok2 || !ok3 || !ok4 || !ok5 || offset < 0 || len(shape) != len(strides) {
		return nil, errView
	}
	return &view{s, offset, shape, strides}, nil
}

func naturals(value any) ([]int, bool) {
	const maxRank = 16
	items, ok := value.(tuple)
	if !ok || len(items) > maxRank {
		return nil, false
	}
	numbers := make([]int, len(items))
	for i, item := range items {
		if numbers[i], ok = item.(int); !ok || numbers[i] < 0 {
			return nil, false
		}
	}
	return numbers, true
}

// in returns v's place in its storage's data.
func (v *view) in(data []byte) (stored, error) {
	s := stored{element: v.element, shape: v.shape}
	size, known := elementSizes[v.element]
	if !known || v.shape.Len() == 0 {
		return s, nil
	}
	length := uint64(len(data) / size)
	last, dense := uint64(v.offset), 1
	for i := len(v.shape) - 1; i >= 0 && last < length; i-- {
		high, reach := bits.Mul64(uint64(v.shape[i]-1), uint64(v.strides[i]))
		if high != 0 || reach >= length {
			return s, errView
		}
		if v.shape[i] > 1 && v.strides[i] != dense {
			s.strides = v.strides
		}
		last, dense = last+reach, dense*v.shape[i]
	}
	if last >= length {
		return s, errView
	}
	end := int(last+1) * size
	s.data = data[v.offset*size : end : end]
	return s, nil
}

// torchArchive lists the tensors of a pickled dict. Those of nested dicts get
// their keys joined with dots, as in "model.net.weight".
func torchArchive(root any, storages map[string][]byte) (*Archive, error) {
	a := &Archive{Format: "pytorch", tensors: map[string]stored{}}
	seen := map[*object]bool{}
	var walk func(value any, prefix string) error
	walk = func(value any, prefix string) error {
		dict, ok := value.(*object)
		if !ok || !dict.isDict || seen[dict] {
			return nil
		}
		seen[dict] = true
		for i := 0; i+1 < len(dict.items); i += 2 {
			key, ok := dict.items[i].(string)
			if !ok || len(prefix)+len(key) > maxName {
				continue
			}
			var err error
			if v, ok := dict.items[i+1].(*view); ok {
				a.tensors[prefix+key], err = v.in(storages[v.key])
			} else {
				err = walk(dict.items[i+1], prefix+key+".")
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	if err := walk(root, ""); err != nil {
		return nil, damaged(err)
	}
	if len(a.tensors) == 0 {
		return nil, errors.New("is a PyTorch file with no named tensors; give one that holds a state_dict()")
	}
	return a, nil
}
