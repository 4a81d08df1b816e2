package server

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/disintegration/imaging"

	"cosmos/internal/guard"
	"cosmos/internal/job"
	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/losttest"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

// A namedGuard passes everything, unless it is stuck.
type namedGuard struct {
	name  string
	stuck bool
}

func (g namedGuard) Name() string { return g.name }

func (g namedGuard) Check(ctx context.Context, _ guard.Request) error {
	if g.stuck {
		<-ctx.Done()
	}
	return ctx.Err()
}

func (r *rig) startingError() error {
	srv := must(Open(r.opt))
	defer srv.Close()
	srv.env = r.environment()
	srv.env.Observer = filteredObserver{r, srv.paths}
	srv.engine = job.New(srv.env)
	defer srv.engine.Close()
	return srv.openModels(r.Context())
}

func TestAJobKeepsTheFlagsAndTheGuardThatItWasAcceptedUnder(t *testing.T) {
	negative := filepath.Join(t.TempDir(), "negative.txt")
	_ = os.WriteFile(negative, []byte("blur"), 0o666)
	r := newRig(t, "models", "width=16", "height=16", "num-frames=9", "chunk-frames=9", "negative-prompt-file="+negative, "max-sequence-length=16", "hf-token=secret")
	r.guard = namedGuard{"strict", true}
	video := r.start().submit()
	r.stop()
	if stored := must(os.ReadFile(filepath.Join(r.opt.StateDir, path.Base(video), recordName))); bytes.Contains(stored, []byte("secret")) {
		t.Errorf("the token is stored: %s", stored)
	}
	os.Remove(negative)
	r.opt.Defaults = slices.Concat(tiny(t).opt.Defaults, settings.Layer{{Key: "guidance-scale", Values: []string{"1.5"}}})

	r.guard = nil
	if err := r.startingError(); !usage.Is(err) || !strings.Contains(err.Error(), "under a guard") {
		t.Errorf("a start with no guard got %v", err)
	}

	r.guard = namedGuard{"lax", false}
	r.start().await(r.submit(), completed)
	if got := r.ok("GET " + video); got.Status != queued || !strings.Contains(fmt.Sprint(got.Warnings), "another guard") {
		t.Errorf("under another guard: %s", got.body)
	}
	r.stop()

	r.guard = namedGuard{"strict", false}
	got := r.start().await(video, completed)
	if got.Frames != 9 || got.Warnings != nil {
		t.Errorf("under its own guard: %s", got.body)
	}
	expect(t, recorded(t, ".gif", r.ok("GET "+video+"/content").body), "num-frames=9", "negative-prompt=blur", "guidance-scale=7", fmt.Sprint("seed=", got.Seed))
}

func TestAJobWaitsForThePrecisionThatItWasAcceptedUnder(t *testing.T) {
	r := tiny(t)
	auto := slices.Clip(r.opt.Defaults)
	r.guard, r.opt.Defaults = namedGuard{"strict", true}, slices.Concat(auto, settings.Layer{{Key: "precision", Values: []string{"fp32"}}})
	video := r.start().submit()
	r.stop()

	r.guard, r.opt.Defaults = namedGuard{"strict", false}, slices.Concat(auto, settings.Layer{{Key: "precision", Values: []string{"bf16"}}})
	r.start().await(r.submit(), completed)
	if got := r.ok("GET " + video); got.Status != queued || !strings.Contains(fmt.Sprint(got.Warnings), "another --precision") {
		t.Errorf("in bf16: %s", got.body)
	}
	r.stop()

	r.opt.Defaults = auto // which is fp32 here
	r.start().await(video, completed)
}

func TestARequestWithNoSeedGetsANewOne(t *testing.T) {
	r := tiny(t).start()
	ask := func(fields ...string) reply {
		return r.ok("POST /v1/images/generations", append(fields, "prompt=a robot")...).Data[0]
	}
	first, second := ask(), ask()
	if first.Seed == second.Seed || !bytes.Equal(ask(fmt.Sprint("seed=", first.Seed)).Picture, first.Picture) {
		t.Errorf("the seeds are %d and %d, or the first does not give its picture again", first.Seed, second.Seed)
	}
	r.stop()
	r.opt.Defaults = append(r.opt.Defaults, settings.Entry{Key: "seed", Values: []string{"7"}})
	if r.start(); ask().Seed != 7 {
		t.Error("the server's own seed was passed over")
	}
}

func TestAJobTooLargeForTheDeviceIsRefusedAtOnce(t *testing.T) {
	r := tiny(t)
	r.wrap = func(d backend.Device) backend.Device {
		return pipeline.Placement{Device: d, T5: d, VAE: d, HostMemory: 100e6}
	}
	r.start().submit()
	if got := r.call("POST /v1/videos", "prompt=a robot", "output_format=gif", "size=2048x2048"); got.code != http.StatusBadRequest || !strings.Contains(got.Error.Message, "to spare") {
		t.Errorf("%d %s", got.code, got.body)
	}
}

func TestALostDeviceEndsTheServerAndFailsNoJob(t *testing.T) {
	r := tiny(t)
	jobs := []*entry{r.leaveTried(0), r.leaveTried(0), r.leaveTried(0)}
	r.wrap, r.fails = func(d backend.Device) backend.Device { return losttest.Device{Device: d} }, backend.ErrLost
	<-r.start().ended
	if deaths := fmt.Sprint(jobs[0].countDeaths(), jobs[1].countDeaths(), jobs[2].countDeaths()); deaths != "1 0 0" {
		t.Errorf("the jobs have %s deaths against them", deaths)
	}
	r.wrap, r.fails = nil, nil
	r.start()
	for _, e := range jobs {
		r.await("/v1/videos/"+e.id, completed)
	}
}

// OpenAI's mask is transparent where it redraws, and ours is white.
func TestAMaskKeepsTheRestOfThePicture(t *testing.T) {
	r := newRig(t, "models", "max-sequence-length=16", "width=32", "height=16").start()
	upload := func(picture image.Image) string {
		path := filepath.Join(t.TempDir(), "a.png")
		must(0, imaging.Save(picture, path))
		return "@" + path
	}
	halves := func(left, right color.Color) string {
		return upload(imaging.Paste(imaging.New(32, 16, right), imaging.New(16, 16, left), image.Point{}))
	}
	kept := color.NRGBA{10, 200, 30, 255}
	var results [][]byte
	for _, mask := range []string{halves(color.White, color.Black), halves(color.Transparent, color.White)} {
		got := r.ok("POST /v1/images/edits", "prompt=a robot", "seed=1", "image="+halves(kept, kept), "mask="+mask)
		picture := imaging.Clone(must(png.Decode(bytes.NewReader(got.Data[0].Picture))))
		if results = append(results, picture.Pix); picture.NRGBAAt(16, 8) != kept || picture.NRGBAAt(15, 8) == kept {
			t.Errorf("the pixels at the mask's edge are %v and %v", picture.NRGBAAt(15, 8), picture.NRGBAAt(16, 8))
		}
	}
	if !bytes.Equal(results[0], results[1]) {
		t.Error("the two kinds of mask differ")
	}
	if got := r.call("POST /v1/images/generations", "prompt=a robot", "mask="+halves(color.White, color.Black)); got.Error.Param != maskField {
		t.Errorf("a mask with no picture: %s", got.body)
	}
}
