package nn

import (
	"encoding/binary"
	"hash/crc32"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/sys/cache"
	"cosmos/internal/sys/mapped"
)

// An Int8Cache keeps one network's rounded weights on the disk, and they are used where they lie. So they are rounded
// only once, processes share them, and they can be paged out. No job fails for the lack of it. nil keeps nothing.
type Int8Cache struct {
	Folder  cache.Folder
	Network string // differs if any of the network's weights does

	grown  bool // since the folder was last trimmed
	broken bool // an entry could not be written or read back, as under a quota, so no more are tried
}

// An entry is the levels, the scales, and a checksum of the key and those. Only rotated weights are kept.
const int8Format = "cosmos int8 weight 1"

// spareDisk is the room that the cache leaves on its disk, for the outputs.
const spareDisk = 10 << 30

var castagnoli = crc32.MakeTable(crc32.Castagnoli) // which is many times as fast as SHA-256

func checksum(key cache.Key, parts ...[]byte) []byte {
	sum := crc32.Checksum(key[:], castagnoli)
	for _, part := range parts {
		sum = crc32.Update(sum, castagnoli, part)
	}
	return binary.LittleEndian.AppendUint32(nil, sum)
}

func (c *Int8Cache) key(name string, shape tensor.Shape, group int) cache.Key {
	return cache.NewKey(int8Format, c.Network, name, shape, group)
}

func (c *Int8Cache) get(name string, shape tensor.Shape, group int) (r rounded, found bool) {
	if c == nil || group == 0 {
		return r, false
	}
	key := c.key(name, shape, group)
	entry, err := mapped.Open(c.Folder.Use(key))
	if err != nil {
		if info, err := os.Stat(c.Folder.Use(key)); err == nil && info.Size() == 0 { // as a crash leaves it
			c.Folder.Remove(key)
		}
		return r, false
	}
	levels := shape.Len() // a whole number of words, as the group is
	data, end := entry.Data, levels+4*shape[0]
	if len(data) < end || !slices.Equal(data[end:], checksum(key, data[:end])) {
		_ = entry.Close()
		c.Folder.Remove(key)
		return r, false
	}
	return rounded{tensor.Tensor{DType: tensor.I8, Shape: shape, Data: data[:levels], Scales: tensor.Floats(data[levels:end]), Group: group}, entry}, true
}

// put returns the weight where it lies in the cache, or else t itself.
func (c *Int8Cache) put(name string, t tensor.Tensor) rounded {
	if c == nil || t.Group == 0 || c.broken || !c.hasRoom() {
		return rounded{Tensor: t}
	}
	key, scales := c.key(name, t.Shape, t.Group), tensor.Bytes(t.Scales)
	c.grown = true
	_ = c.Folder.WriteNew(key, func(w io.Writer) error { // get finds out
		if _, err := w.Write(t.Data); err != nil {
			return err
		}
		_, err := w.Write(slices.Concat(scales, checksum(key, t.Data, scales)))
		return err
	})
	if r, found := c.get(name, t.Shape, t.Group); found {
		return r
	}
	c.broken = true
	return rounded{Tensor: t}
}

func (c *Int8Cache) hasRoom() bool {
	var disk unix.Statfs_t
	return os.MkdirAll(c.Folder.Path, 0o777) == nil && unix.Statfs(c.Folder.Path, &disk) == nil && disk.Bavail*uint64(disk.Bsize) > spareDisk
}

// trim waits for the end of a session, so that a network that is larger than the cache still finds its last layers there.
func (c *Int8Cache) trim() {
	if c != nil && c.grown {
		c.Folder.Trim()
		c.grown = false
	}
}
