package weights

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"strings"
)

func isTorchZip(data []byte) bool { return bytes.HasPrefix(data, []byte("PK\x03\x04")) }

// parseTorchZip reads the format of PyTorch 1.6 and later: an uncompressed zip of
// one folder, with the pickle in data.pkl and each storage in data/KEY.
func parseTorchZip(data []byte) (*Archive, error) {
	directory, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // no name is used as a path
		return nil, cutShort(data, 0) // the directory is the last thing in a zip
	}
	var pickle []byte
	storages := map[string][]byte{}
	for _, f := range directory.File {
		_, name, _ := strings.Cut(f.Name, "/")
		key, isStorage := strings.CutPrefix(name, "data/")
		if !isStorage && name != "data.pkl" && name != "byteorder" {
			continue
		}
		content, err := zipContent(data, f)
		switch {
		case err != nil:
			return nil, err
		case isStorage:
			storages[key] = content
		case name == "data.pkl":
			pickle = content
		case string(content) != "little":
			return nil, errors.New("was saved on a big-endian machine; convert it to safetensors")
		}
	}
	if pickle == nil {
		return nil, errors.New("is a zip archive but not a PyTorch checkpoint; unpack it and give the weights inside")
	}
	root, err := newStateDict(pickle).load()
	if err != nil {
		return nil, damaged(err)
	}
	return torchArchive(root, storages)
}

func zipContent(data []byte, f *zip.File) ([]byte, error) {
	if f.Method != zip.Store {
		return nil, errors.New("is a compressed zip, which cannot be mapped; give the file as torch.save wrote it")
	}
	offset, err := f.DataOffset()
	if err != nil || offset > int64(len(data)) || f.UncompressedSize64 > uint64(int64(len(data))-offset) {
		return nil, damaged(fmt.Errorf("%.200q is not where the zip's directory puts it", f.Name))
	}
	return data[offset:][:f.UncompressedSize64], nil
}

// isTorchLegacy looks for a first pickle that holds torch.serialization.MAGIC_NUMBER.
func isTorchLegacy(data []byte) bool {
	const magic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
	return bytes.HasPrefix(data, []byte{0x80}) && bytes.Contains(data[:min(len(data), 32)], []byte(magic))
}

// parseTorchLegacy reads the format from before PyTorch 1.6, which the original T5
// dates from: five pickles, then each storage behind its length in elements.
func parseTorchLegacy(data []byte) (*Archive, error) {
	d := newStateDict(data)
	root, storages, err := readLegacy(d)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, cutShort(data, 0)
	} else if err != nil {
		return nil, damaged(err)
	}
	return torchArchive(root, storages)
}

func readLegacy(d *stateDict) (root any, storages map[string][]byte, err error) {
	var pickles [5]any // magic number, version, machine, root, the storages' keys
	for i := range pickles {
		if pickles[i], err = d.load(); err != nil {
			return nil, nil, err
		}
	}
	keys, ok := pickles[4].(*object)
	if !ok {
		return nil, nil, errors.New("it has no list of storages")
	}
	storages = map[string][]byte{}
	for _, item := range keys.items {
		key, _ := item.(string)
		size, known := elementSizes[d.elements[key]]
		high, length := bits.Mul64(d.uint(8), uint64(size))
		if !known || high != 0 {
			return nil, nil, fmt.Errorf("the size of its storage %q is unknown", key)
		}
		storages[key] = d.take(length)
		if d.err != nil {
			return nil, nil, d.err
		}
	}
	return pickles[3], storages, nil
}
