package resume

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"fmt"
	"io"
	"os"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/pipeline"
	"cosmos/internal/scheduler"
	"cosmos/internal/sys/cache"
)

// An entry of the state's log has one finished chunk, or the steps of an unfinished one.
// On the disk it is its length in 8 bytes, and then a sealed gob.
type entry struct {
	Picture, Clip entryStage
	Refined       string
}

type entryStage struct {
	Chunks, Actions []tensor.Tensor
	Sampler         scheduler.State
}

func (e entry) underWay() bool { return e.Picture.Sampler.Step > 0 || e.Clip.Sampler.Step > 0 }

// nextEntry returns the first finished chunk of p that a log lacks, and the log's count with it.
func nextEntry(p Progress, logged count) (e entry, _ count, _ error) {
	from, to, done := p.Clip, &e.Clip, &logged.clip
	if logged.picture < len(p.Picture.Chunks) {
		from, to, done = p.Picture, &e.Picture, &logged.picture
	}
	latents, err := from.Chunks[*done]()
	e.Refined, to.Chunks = p.Refined, []tensor.Tensor{latents}
	if len(from.Actions) > 0 {
		to.Actions = from.Actions[*done:][:1]
	}
	*done++
	return e, logged, err
}

// write returns the number of bytes that the entry takes.
func (e entry) write(w io.Writer, key cache.Key) (int64, error) {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(e); err != nil {
		return 0, err
	}
	seal := key.Sum(data.Bytes())
	size := binary.LittleEndian.AppendUint64(nil, uint64(data.Len()+len(seal)))
	return io.Copy(w, io.MultiReader(bytes.NewReader(size), &data, bytes.NewReader(seal)))
}

// A place is where an entry lies.
type place struct {
	file   *os.File
	offset int64
	key    cache.Key
}

// read returns the entry, and where it ends.
func (at place) read() (e entry, end int64, err error) {
	info, err := at.file.Stat()
	if err != nil {
		return e, 0, err
	}
	var size uint64
	rest := io.NewSectionReader(at.file, at.offset, info.Size()-at.offset)
	if binary.Read(rest, binary.LittleEndian, &size) != nil || size > uint64(rest.Size()) {
		return e, 0, io.ErrUnexpectedEOF
	}
	sealed := make([]byte, size)
	if _, err := io.ReadFull(rest, sealed); err != nil {
		return e, 0, err
	}
	err = gob.NewDecoder(bytes.NewReader(at.key.Unseal(sealed))).Decode(&e)
	return e, at.offset + 8 + int64(size), err
}

// chunk returns the clip's chunk that lies there.
func (at place) chunk() pipeline.Finished {
	return func() (tensor.Tensor, error) {
		e, _, err := at.read()
		if err != nil {
			return tensor.Tensor{}, fmt.Errorf("the finished chunks in %s were damaged while the job ran (%w); run it again", at.file.Name(), err)
		}
		return e.Clip.Chunks[0], nil
	}
}

// plus returns p with the entry from a place. The latents of a clip stay there.
func (p Progress) plus(e entry, at place) Progress {
	if len(e.Picture.Chunks) > 0 {
		p.Picture.Chunks = append(p.Picture.Chunks, pipeline.InMemory(e.Picture.Chunks[0]))
	}
	if len(e.Clip.Chunks) > 0 {
		p.Clip.Chunks, p.Clip.Actions = append(p.Clip.Chunks, at.chunk()), append(p.Clip.Actions, e.Clip.Actions...)
	}
	p.Picture.Sampler, p.Clip.Sampler, p.Refined = e.Picture.Sampler, e.Clip.Sampler, e.Refined
	return p
}
