// Package caption has a vision-language model describe the episodes in a folder.
package caption

import (
	"cmp"
	"context"
	"errors"
	"hash/crc32"
	"image"
	"math"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"cosmos/internal/batch/episode"
	"cosmos/internal/dataset/lerobot"
	"cosmos/internal/model/reasoner"
	"cosmos/internal/settings"
	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/chat"
	"cosmos/internal/sys/usage"
	"cosmos/internal/video"
)

// Instruction is the usual one.
const Instruction = "Describe this recording for someone who must recreate it without seeing it. Say where it is, how it is lit, " +
	"where the camera is and how it moves, which things are in view, and what happens, in order. Say only what can be seen. " +
	"Write one paragraph of plain English in the present tense, of 120 words at most, and do not call it a video or a picture."

// A question shows at most so many frames and pixels, which is about 4,000 tokens, and its answer has at most so many tokens.
const maxFrames, maxPixels, maxTokens = 32, 4 << 20, 384

// Options say which episodes are described, and how.
type Options struct {
	Camera      string // of a data set; empty for its first
	Shard       settings.Part
	Extend      bool // also those that have a caption of their own
	Instruction string
}

// A Task is one episode of a shard.
type Task struct {
	episode.Episode
	Wanted bool // it has yet to be described
}

// Find returns the episodes below a folder. Those that are done count too, so that each stays in its shard.
func Find(ctx context.Context, root string, opt Options) (tasks []Task, err error) {
	var last string
	var position int
	err = episode.Walk(ctx, root, episode.Options{Cameras: strings.Fields(opt.Camera)}, func(e episode.Episode) error {
		if e.Name != last {
			if position%max(opt.Shard.Count, 1) == opt.Shard.Index {
				tasks = append(tasks, Task{e, !e.Described && (e.Caption == "" || opt.Extend)})
			}
			last, position = e.Name, position+1
		}
		return nil
	})
	if err == nil && position == 0 {
		err = usage.Errorf("%s holds no pictures, videos or LeRobot episodes; is it the right folder?", root)
	}
	return tasks, err
}

// A Writer describes the episodes below a folder.
type Writer struct {
	Options
	Root  string
	Model chat.Model
	Name  string // the model's, for its files

	tables lerobot.Reader
}

// Close closes the tables that were read.
func (w *Writer) Close() { w.tables.Close() }

// Describe asks the model about an episode, publishes its answer and returns that.
func (w *Writer) Describe(ctx context.Context, e episode.Episode) (string, error) {
	if err := cmp.Or(e.Err, e.CaptionErr); err != nil { // a caption that cannot be read is still the user's
		return "", err
	}
	if err := atomicfile.Check(episode.Path(w.Root, e.DescriptionFile())); err != nil {
		return "", err
	}
	selection := video.Selection{Path: episode.Path(w.Root, e.File), Start: e.Start, End: e.End, FPS: 24}
	if e.Pictures {
		scratch, err := os.MkdirTemp("", "cosmos-caption-")
		if err != nil {
			return "", err
		}
		defer os.RemoveAll(scratch)
		selection = video.Selection{Path: filepath.Join(scratch, "episode.mkv"), FPS: e.Set.FPS}
		if err := w.tables.WritePictures(ctx, e.Set, e.Row, e.Camera, selection.Path); err != nil {
			return "", err
		}
	}
	frames, err := selection.Open(ctx)
	if err != nil {
		return "", err
	}
	defer frames.Close()
	sight, err := partOf(ctx, frames)
	if err != nil {
		return "", err
	}

	instruction := w.Instruction
	if e.Caption != "" {
		instruction += "\nIts own caption, which your words will follow, is " + chat.Quote(e.Caption)
	}
	answer, err := w.Model.Ask(ctx, chat.Question{
		Parts: []chat.Part{sight, {Text: instruction}}, MaxTokens: maxTokens, MaxPixels: maxPixels, Temperature: 0.7, Seed: uint64(crc32.ChecksumIEEE([]byte(e.Name))),
	})
	if err != nil {
		return "", err
	}
	text := tidy(answer)
	if text == "" {
		return "", errors.New("the model wrote nothing; write this caption yourself, or try another --model")
	}
	return text, e.WriteDescription(w.Root, w.Name, text)
}

// partOf returns a picture, or evenly spaced frames of a video with their true times.
func partOf(ctx context.Context, frames *video.Sequence) (part chat.Part, err error) {
	if frames.Len() == 1 {
		err = frames.Read(ctx, frames.Indices(0, 1), func(_ int, frame *image.NRGBA) error { part.Picture = frame; return nil })
		return part, err
	}
	whole, err := reasoner.VideoOf(ctx, frames)
	if err != nil || whole.Frames <= maxFrames {
		return chat.Part{Video: whole}, err
	}
	step := float64(whole.Frames-1) / (maxFrames - 1)
	read := func(ctx context.Context, indices []int, each func(int, *image.NRGBA) error) error {
		spread := make([]int, len(indices))
		for i, index := range indices {
			spread[i] = int(math.Round(float64(index) * step))
		}
		return whole.Read(ctx, spread, each)
	}
	return chat.Part{Video: &chat.Video{Size: whole.Size, Frames: maxFrames, FPS: cmp.Or(whole.FPS, 24) / step, Read: read}}, nil
}

// tidy returns an answer as one printable line. One that was cut off ends with its last whole sentence, if it has any.
func tidy(answer chat.Answer) string {
	text := strings.Join(strings.FieldsFunc(answer.Text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
	if end := strings.LastIndex(text, ". "); answer.CutOff && end > 0 {
		return text[:end+1]
	}
	return text
}
