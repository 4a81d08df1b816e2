package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"image"
	"io"
	"math"
	"math/big"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cosmos/internal/sys/usage"
	"cosmos/internal/video"
	"cosmos/internal/video/output"
	"cosmos/internal/video/resize"
)

type framesOptions struct {
	input, dir string
	size       image.Point // zero to keep each frame's own
	json       bool

	selector             string // the flag that chooses the frames, or "" for all
	indices              []int
	times                []*big.Rat
	count                int
	fps                  float64
	minFrames, maxFrames int
}

func newFramesCommand() *cobra.Command {
	var o framesOptions
	cmd := &cobra.Command{
		Use:   "frames INPUT -o DIR",
		Short: "Write frames of a video, GIF, picture or folder as PNG files",
		Long: `Write frames of INPUT to DIR as 000000.png, 000001.png and so on, as a player shows them.
INPUT is a video, a GIF, a picture, a folder of pictures, or - for standard input.
One of --indices, --times, --count and --fps chooses the frames; with none, all are written.`,
		Example: `  cosmos frames clip.mp4 -o all
  cosmos frames clip.mp4 -o two --times 0.1,1.25 --json
  cosmos frames clip.mp4 -o context --fps 16 --max-frames 93 --size 1280x704`,
		Args: arguments(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			o.input = args[0]
			if err := o.validate(cmd.Flags()); err != nil {
				return err
			}
			return o.run(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout())
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVarP(&o.dir, "output", "o", "", "write to the folder `DIR`")
	f.Func("indices", "the frames in this `LIST`, counted from 0, such as 5,0,5", appendEach(&o.indices, parseIndex))
	f.Func("times", "the frames nearest to this `LIST` of seconds, such as 0.1,1.25", appendEach(&o.times, parseSeconds))
	f.IntVar(&o.count, "count", 0, "`N` frames, evenly spread from the first to the last")
	f.Float64Var(&o.fps, "fps", 0, "4k+1 frames that span the clip at about this `RATE`")
	f.IntVar(&o.minFrames, "min-frames", 0, "with --fps: repeat the last frame up to 4k+1, where 4k is at least `M`")
	f.IntVar(&o.maxFrames, "max-frames", 0, "with --fps: keep the first 4k+1, where 4k is at most `M`")
	f.Func("size", "stretch the frames to `WxH`", func(text string) (err error) {
		o.size, err = parseFrameSize(text)
		return err
	})
	f.BoolVar(&o.json, "json", false, "list each frame's path, index and time")
	return cmd
}

func (o *framesOptions) validate(flags *pflag.FlagSet) error {
	given := slices.DeleteFunc([]string{"indices", "times", "count", "fps"}, func(name string) bool { return !flags.Changed(name) })
	o.selector = strings.Join(given, " and --")
	switch {
	case o.dir == "":
		return usage.Errorf("frames needs a folder to write to; add -o DIR")
	case output.IsStill(o.dir):
		return usage.Errorf("frames writes a folder, and %s looks like a picture; name a folder, or end the name with /", o.dir)
	case len(given) > 1:
		return usage.Errorf("--%s cannot be used together; choose one", o.selector)
	case o.selector == "count" && o.count < 1:
		return usage.Errorf("--count is %d; it must be at least 1", o.count)
	case o.selector == "fps" && (!(o.fps > 0) || math.IsInf(o.fps, 0)):
		return usage.Errorf("--fps is %g; it must be a positive number", o.fps)
	}
	for _, bound := range []string{"min-frames", "max-frames"} {
		if value, _ := flags.GetInt(bound); flags.Changed(bound) && value < 1 {
			return usage.Errorf("--%s is %d; it must be at least 1", bound, value)
		}
		if flags.Changed(bound) && o.selector != "fps" {
			return usage.Errorf("--%s works only with --fps; add that, or use --count", bound)
		}
	}
	if flags.Changed("size") {
		return video.CheckSize("--size", o.size.X, o.size.Y)
	}
	return nil
}

func (o *framesOptions) run(ctx context.Context, stdin io.Reader, stdout io.Writer) error {
	folder, err := output.Create(ctx, strings.TrimRight(o.dir, "/")+"/", output.Options{})
	if err != nil {
		return err
	}
	defer folder.Abort()
	clip, err := o.open(ctx, stdin)
	if err != nil {
		return err
	}
	defer clip.Close()
	indices, err := o.choose(clip)
	if err != nil {
		return err
	}
	err = clip.Read(ctx, indices, func(_ int, frame *image.NRGBA) error {
		if o.size != (image.Point{}) {
			frame = resize.Stretch(frame, o.size.X, o.size.Y)
		}
		return folder.Add(frame)
	})
	if err != nil {
		return err
	}
	dir, err := folder.Commit()
	if err != nil {
		return err
	}
	return o.report(stdout, dir, clip, indices)
}

func (o *framesOptions) open(ctx context.Context, stdin io.Reader) (*video.Clip, error) {
	if o.input == "-" {
		if isTerminal(stdin) {
			return nil, usage.Errorf("standard input is a terminal; pipe a video in, or name a file in place of -")
		}
		return video.OpenStream(ctx, "standard input", stdin)
	}
	in, _ := os.Stat(o.input)
	if out, _ := os.Stat(o.dir); os.SameFile(in, out) {
		return nil, usage.Errorf("%s is both the input and the output; give -o another folder", o.input)
	} else if output.Replaces(o.dir, o.input) {
		return nil, usage.Errorf("%s is one of the frames that would be replaced; give -o another folder", o.input)
	}
	return video.Open(ctx, o.input)
}

func (o *framesOptions) choose(clip *video.Clip) ([]int, error) {
	switch o.selector {
	case "indices":
		return o.indices, nil
	case "times":
		return clip.AtTimes(o.times)
	case "count":
		return clip.Uniform(o.count)
	case "fps":
		return clip.AtRate(o.fps, o.minFrames, o.maxFrames)
	}
	return clip.All()
}

func (o *framesOptions) report(stdout io.Writer, dir string, clip *video.Clip, indices []int) error {
	if !o.json {
		_, err := fmt.Fprintln(stdout, dir)
		return err
	}
	type frame struct {
		Path  string   `json:"path"`
		Index int      `json:"index"`
		Time  *float64 `json:"time"` // null for stills and folders
	}
	frames := make([]frame, len(indices))
	for position, index := range indices {
		frames[position] = frame{Path: fmt.Sprintf("%s%06d.png", dir, position), Index: index}
		if clip.Timed() {
			frames[position].Time = new(clip.Time(index))
		}
	}
	encoder := json.NewEncoder(stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(map[string]any{"frames": frames})
}

// appendEach makes the parser of a flag that is a list with commas, and may be repeated.
func appendEach[T any](list *[]T, parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		for item := range strings.SplitSeq(text, ",") {
			value, err := parse(strings.TrimSpace(item))
			if err != nil {
				return err
			}
			*list = append(*list, value)
		}
		return nil
	}
}

func parseIndex(text string) (int, error) {
	index, err := strconv.Atoi(text)
	if err != nil || index < 0 {
		return 0, fmt.Errorf("%q is not a frame's index, which is a whole number from 0", text)
	}
	return index, nil
}

var decimalSeconds = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?$`)

// parseSeconds is exact, so that a time halfway between two frames is a tie.
func parseSeconds(text string) (*big.Rat, error) {
	if !decimalSeconds.MatchString(text) {
		return nil, fmt.Errorf("%q is not a time, which is a number of seconds from 0, such as 1.25", text)
	}
	seconds, _ := new(big.Rat).SetString(text)
	return seconds, nil
}

func parseFrameSize(text string) (image.Point, error) {
	width, height, _ := strings.Cut(strings.NewReplacer("X", "x", "×", "x", " ", "").Replace(text), "x")
	w, errW := strconv.Atoi(width)
	h, errH := strconv.Atoi(height)
	if errW != nil || errH != nil {
		return image.Point{}, fmt.Errorf("%q is not a width and a height, such as 1280x704", text)
	}
	return image.Pt(w, h), nil
}
