package cli

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

// otherValues has, for each key that is no switch and no choice, some values of which at least one is not a job's own.
var otherValues = map[string][]string{
	"negative-prompt": {"fog"}, "prompt-prefix": {"Rain. "}, "max-sequence-length": {"2"}, "refined-prompt": {"A wet road"},
	"cond-frames": {"9", "1", "5"}, "video-start": {"0.1", "9"}, "video-end": {"0.01"}, "time-window": {"0/2"}, "brightness": {"0.5"},
	"strength": {"0.3"}, "mask-offset": {"0.1"},
	"domain": {"5"}, "action-width": {"3"}, "horizon": {"8"}, "view-point": {"wrist_view"},
	"control": {"depth"}, "control-weight": {"0"}, "control-offset": {"0.1"}, "control-guidance": {"4"},
	"width": {"48"}, "height": {"48"}, "num-frames": {"9", "3"}, "chunk-frames": {"9"}, "fps": {"5"},
	"steps": {"3"}, "guidance-scale": {"9"}, "seed": {"5"}, "flow-shift": {"2"},
	"revision": {"v2"}, "lora-scale": {"0.5"}, "lora-alpha": {"3"},
	"image-width": {"64"}, "image-height": {"48"}, "image-guidance-scale": {"9"}, "image-negative-prompt": {"fog"},
	"sigmas": {"0.5"}, "guidance-threshold": {"100"}, "sigma-max": {"30"}, "sigma-min": {"1"}, "sigma-data": {"0.5"}, "rho": {"2"},
	"canvas-width": {"16"}, "canvas-height": {"16"}, "sigma-conditioning": {"2"},
}

var everyJob = flag.Bool("every-job", false, "try each flag on every kind of job, and not on the first alone")

// readButIdle has the keys that every job of their tasks reads, though they change only some results. The values say which.
var readButIdle = map[string]string{
	"fast": "of many steps", "step-cache": "of many steps", "guidance-threshold": "with guidance",
	"reseed": "of several chunks", "chunk-frames": "of several chunks", "whole-chunks": "shorter than a chunk", "context-latents": "with a context",
	"resample": "at another frame rate", "every-frame": "of other lengths than 4k+1", "as-displayed": "of interlaced or tagged input",
	"bt601": "written as a video",
}

// Each key that shapes a result is given to each kind of job. It must change the result, or be refused.
func TestNoFlagIsPassedOver(t *testing.T) {
	t.Setenv("COSMOS_CACHE_DIR", t.TempDir())
	t.Setenv("HF_HUB_OFFLINE", "1")
	t.Chdir("../../testdata")
	const small, clip = " --width 32 --height 32", " --width 32 --height 32 --num-frames 5"
	jobs := []string{
		"txt2img --model models" + small,
		"txt2img --model models/anima --init-image frames/f4.png" + small,
		"txt2img --model cosmos3/nano" + small,
		"text2world --model models --image-width 48" + clip,
		"text2world --model cosmos3/nano" + clip,
		"text2world --model cosmos3/nano --init-video frames" + clip,
		"video2world --model models --image frames/f4.png" + clip,
		"video2world --model models/predict25 --video frames --cond-frames 1 --context-first=false" + clip,
		"action --model cosmos3/edge --mode policy --domain pusht --horizon 4 --image frames/f4.png --canvas-width 32 --canvas-height 32",
		"transfer --model cosmos3/nano --control depth=cosmos3/depth --chunk-frames 5" + clip,
	}
	if !*everyJob {
		jobs = jobs[:1]
	}
	for _, job := range jobs {
		args := append(strings.Fields("gen "+job+" --steps 2 --precision fp32 --threads 1"), "A (red:1.5) bus")
		plain, err := resultOf(t, args)
		if err != nil {
			t.Fatal(job, err)
		}
		for _, key := range new(settings.Settings).Keys() {
			exempt := key.Is(settings.Local) || key.Value.Kind == "PATH" || key.Is(settings.PerJob) && otherValues[key.Name] == nil
			if exempt || readButIdle[key.Name] != "" || !key.Applies(settings.Task(args[1])) {
				continue
			}
			values := slices.Concat(otherValues[key.Name], key.Value.Choices)
			if key.Value.Switch {
				values = []string{"true", "false"}
			}
			if !slices.ContainsFunc(values, func(value string) bool {
				got, err := resultOf(t, append(slices.Clip(args), "--"+key.Name+"="+value))
				if err != nil && !usage.Is(err) {
					t.Errorf("%s --%s=%s: %v", job, key.Name, value, err)
				}
				return got != plain
			}) {
				t.Errorf("gen %s passes over --%s %v", job, key.Name, values)
			}
		}
	}
}

// resultOf runs gen, and returns a digest of its latents, its frames and their times.
func resultOf(t *testing.T, args []string) (string, error) {
	folder := t.TempDir()
	output, latents := filepath.Join(folder, "out.apng"), filepath.Join(folder, "latents.safetensors")
	if args[1] == string(settings.Txt2Img) {
		output = filepath.Join(folder, "out.png")
	}
	if err := runWords(t, "", append(slices.Clip(args), "-o", output, "--save-latents", latents)...); err != nil {
		return "", err
	}
	png, pngErr := os.ReadFile(output)
	tensors, err := os.ReadFile(latents)
	if err = errors.Join(err, pngErr); err != nil {
		t.Fatal(err)
	}
	h := sha256.New()
	h.Write(tensors[8+binary.LittleEndian.Uint64(tensors):])
	for at := 8; at < len(png); {
		chunk := png[at:][:12+binary.BigEndian.Uint32(png[at:])]
		if at += len(chunk); !strings.HasSuffix(string(chunk[4:8]), "Xt") { // which holds the settings
			h.Write(chunk)
		}
	}
	return fmt.Sprintf("%x", h.Sum(nil)), nil
}
