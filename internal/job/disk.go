package job

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"cosmos/internal/video/output"
)

// bytesAPixel is a rough figure for camera footage in each format. Any other is lossless, and takes losslessBytes.
var bytesAPixel = map[string]float64{".mp4": 0.05, ".webm": 0.04, ".jpg": 0.4, ".jpeg": 0.4, ".gif": 0.6}

const (
	losslessBytes = 1.5
	latentBytes   = 0.25 // 16 channels of float32 for 4x8x8 pixels
	// enoughSamples is how many finished outputs of a format are measured.
	enoughSamples = 200
)

// A DiskForecast adds up the room that a run's jobs will take. It goes by the run's finished outputs where it has any.
type DiskForecast struct {
	formats map[string]*formatUse // by ending
	latents float64
}

type formatUse struct {
	wantedPixels          float64
	madePixels, madeBytes float64
	samples               int
}

// Add counts a job that a review has found.
func (d *DiskForecast) Add(o Outcome) {
	ending, pixels := strings.ToLower(filepath.Ext(o.Output)), float64(o.Width)*float64(o.Height)*float64(max(o.Frames, 1))
	if d.formats == nil {
		d.formats = map[string]*formatUse{}
	}
	use := cmp.Or(d.formats[ending], new(formatUse))
	d.formats[ending] = use
	switch {
	case o.Status.NeedsSampling():
		use.wantedPixels += pixels
		if o.SaveLatents != "" {
			d.latents += latentBytes * pixels
		}
	case o.Status == Finished && o.Result.Output == o.Output && use.samples < enoughSamples:
		use.samples, use.madePixels = use.samples+1, use.madePixels+pixels
		for _, file := range output.Files(o.Output) {
			if info, err := os.Stat(file); err == nil {
				use.madeBytes += float64(info.Size())
			}
		}
	}
}

// Bytes returns the room that the jobs which are left will take.
func (d *DiskForecast) Bytes() float64 {
	bytes := d.latents
	for ending, use := range d.formats {
		rate := cmp.Or(bytesAPixel[ending], losslessBytes)
		if use.samples > 0 {
			rate = use.madeBytes / use.madePixels
		}
		bytes += rate * use.wantedPixels
	}
	return bytes
}
