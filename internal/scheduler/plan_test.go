package scheduler_test

import (
	"bytes"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/scheduler"
)

func plan(t *testing.T, spec scheduler.Spec) scheduler.Plan {
	t.Helper()
	p, err := scheduler.New(spec)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// velocity is the network of tools/fixtures_scheduler.py.
func velocity(_ context.Context, out, in []float32, t float64) error {
	for i, x := range in {
		out[i] = float32(math.Sin(float64(x)+3*t) + t*float64(x))
	}
	return nil
}

func seeded(size int) scheduler.Start {
	start := scheduler.Start{Noise: make([]float32, size), More: scheduler.Torch(7, 0)}
	start.More(start.Noise)
	return start
}

func TestAgreesWithTheReferences(t *testing.T) {
	var cases []struct {
		Spec      scheduler.Spec
		Clean     []float32
		Timesteps []int
		Result    []float64
	}
	data, err := os.ReadFile("testdata/references.json")
	if err := errors.Join(err, json.Unmarshal(data, &cases)); err != nil || len(cases) == 0 {
		t.Fatal(err)
	}
	for _, c := range cases {
		p, start := plan(t, c.Spec), seeded(len(c.Result))
		start.Clean = c.Clean
		var s scheduler.State
		var timesteps []int
		denoise := scheduler.Precondition(func(ctx context.Context, out, in []float32, t float64) error {
			timesteps = append(timesteps, p.WholeTimestep(t))
			return velocity(ctx, out, in, t)
		})
		if err := p.Sample(t.Context(), denoise, &s, start); err != nil {
			t.Fatal(err)
		}
		if c.Timesteps != nil && !slices.Equal(timesteps, c.Timesteps) {
			t.Errorf("%+v: timesteps %v, want %v", c.Spec, timesteps, c.Timesteps)
		}
		var worst float64
		for i, want := range c.Result {
			worst = max(worst, math.Abs(float64(s.X[i])-want))
		}
		if !(worst < 5e-6) { // some roundings in float32 of values near 1
			t.Errorf("%+v: off by %.2g", c.Spec, worst)
		}
	}
}

func TestEveryPairResumesToTheSameBits(t *testing.T) {
	for _, sampler := range scheduler.Samplers() {
		for _, schedule := range scheduler.Schedules() {
			p := plan(t, scheduler.Spec{
				Sampler: sampler, Schedule: schedule, Steps: 5, SigmaMax: 80, SigmaMin: 0.002, Rho: 7, Shift: 3, Levels: []float64{1, 0.9, 0.6, 0.2},
			})
			var whole scheduler.State
			if err := p.Sample(t.Context(), scheduler.Precondition(velocity), &whole, seeded(20)); err != nil {
				t.Fatal(err)
			}
			// Each run does one step, and is stopped in the next.
			var saved bytes.Buffer
			var s scheduler.State
			for range p.Steps() {
				calls := 0
				_ = p.Sample(t.Context(), scheduler.Precondition(func(ctx context.Context, out, in []float32, t float64) error {
					calls++
					if calls > 1 {
						return context.Canceled
					}
					return velocity(ctx, out, in, t)
				}), &s, seeded(20))
				err := gob.NewEncoder(&saved).Encode(s)
				s = scheduler.State{}
				if err := errors.Join(err, gob.NewDecoder(&saved).Decode(&s)); err != nil {
					t.Fatal(err)
				}
			}
			if !slices.Equal(s.X, whole.X) {
				t.Errorf("%s on %s: %v, want %v", sampler, schedule, s.X, whole.X)
			}
		}
	}
}

// With the ideal denoiser of unit Gaussian data, a sampler that adds noise must still end at unit variance.
func TestStochasticSamplersKeepTheVariance(t *testing.T) {
	ideal := func(_ context.Context, x0, x []float32, sigma float64) error {
		for i := range x {
			x0[i] = float32(float64(x[i]) / (1 + sigma*sigma))
		}
		return nil
	}
	for _, sampler := range []string{"euler_a", "dpmpp_2m_sde", "er_sde"} {
		var s scheduler.State
		if err := plan(t, scheduler.Spec{Sampler: sampler, Schedule: "simple", Steps: 250}).Sample(t.Context(), ideal, &s, seeded(8192)); err != nil {
			t.Fatal(err)
		}
		var variance float64
		for _, x := range s.X {
			variance += float64(x*x) / float64(len(s.X))
		}
		if !(math.Abs(variance-1) < 0.06) { // the estimate's own deviation is 0.016
			t.Errorf("%s: variance %.3f", sampler, variance)
		}
	}
}

func TestFirstNoiseIsReused(t *testing.T) {
	p := plan(t, scheduler.Spec{Sampler: "renoise-first", Schedule: "flow-fixed", Levels: []float64{1, 0.75, 0.5}})
	var seen []float32
	two := func(_ context.Context, x0, x []float32, sigma float64) error {
		x0[0], seen = 2, append(seen, float32(float64(x[0])/(1+sigma)))
		return nil
	}
	err := p.Sample(t.Context(), two, &scheduler.State{}, scheduler.Start{Noise: []float32{-1}})
	if want := []float32{-1, 0.25*2 - 0.75, 0.5*2 - 0.5}; err != nil || !slices.Equal(seen, want) {
		t.Errorf("the flow samples were %v, want %v; %v", seen, want, err)
	}
}

func TestKarrasSchedulesStartFromSigmaMax(t *testing.T) {
	for schedule, levels := range map[string]int{"karras": 4, "karras-nvidia": 5} {
		p := plan(t, scheduler.Spec{Sampler: "euler", Schedule: schedule, Steps: 4, SigmaMax: 80, SigmaMin: 0.002, Rho: 7, StopAtMin: true})
		var s scheduler.State
		stop := func(context.Context, []float32, []float32, float64) error { return context.Canceled }
		_ = p.Sample(t.Context(), stop, &s, scheduler.Start{Noise: []float32{0.5}})
		if !slices.Equal(p.Sigmas, scheduler.Karras(levels, 80, 0.002, 7)) || s.X[0] != 40 {
			t.Errorf("%s: levels %v, start %v", schedule, p.Sigmas, s.X)
		}
	}
}

func TestBadSpecs(t *testing.T) {
	for want, spec := range map[string]scheduler.Spec{
		`sampler "heun"; choose from ab2, `: {Sampler: "heun"},
		`schedule "beta"; choose from `:     {Sampler: "euler", Schedule: "beta"},
		"has no steps":                      {Sampler: "euler", Schedule: "flow-unipc"},
		"strength 1.5":                      {Sampler: "euler", Schedule: "simple", Steps: 4, Strength: 1.5},
		"level 1 is 1.5":                    {Sampler: "euler", Schedule: "flow-fixed", Levels: []float64{1.5}},
		"level 2 is 3":                      {Sampler: "euler", Schedule: "fixed", Levels: []float64{2, 3}},
		"take fewer steps":                  {Sampler: "euler", Schedule: "simple", Steps: 1001},
	} {
		if _, err := scheduler.New(spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// A card does each sum as it is defined, and has velocity for its network.
type card struct {
	arrays [scheduler.Arrays][20]float32
	guided bool
	calls  int // that are left
}

func (c *card) Write(to scheduler.Array, values []float32) error {
	copy(c.arrays[to][:], values)
	return nil
}
func (c *card) Read(values []float32, from scheduler.Array) error {
	copy(values, c.arrays[from][:])
	return nil
}

func (c *card) Add(sums ...scheduler.Sum) error {
	for _, sum := range sums {
		for j := range c.arrays[sum.To] {
			total := 0.0
			for i, term := range sum.Terms {
				if total += term.Weight * float64(c.arrays[term.Array][j]); i == min(1, len(sum.Terms)-1) {
					total *= sum.Factor
				}
			}
			c.arrays[sum.To][j] = float32(total)
		}
	}
	return nil
}

func bothVelocities(ctx context.Context, cond, uncond, in []float32, t float64) error {
	return errors.Join(velocity(ctx, cond, in, t), velocity(ctx, uncond, in, t/2))
}

func (c *card) Denoise(ctx context.Context, sigma float64) error {
	if c.calls--; c.calls < 0 {
		return context.Canceled
	}
	return errors.Join(c.Add(scheduler.InputSum(sigma)),
		bothVelocities(ctx, c.arrays[scheduler.Cond][:], c.arrays[scheduler.Uncond][:], c.arrays[scheduler.Input][:], scheduler.Timestep(sigma)),
		c.Add(scheduler.EstimateSums(sigma, c.guided, 3.3)...))
}

func TestACardAndTheHostTakeOverFromEachOther(t *testing.T) {
	if !scheduler.CardIsExact() {
		t.Skip("this build fuses products with sums")
	}
	for _, sampler := range scheduler.Samplers() {
		for guided, denoise := range map[bool]scheduler.Denoiser{false: scheduler.Precondition(velocity), true: scheduler.Guide(bothVelocities, 3.3)} {
			p := plan(t, scheduler.Spec{Sampler: sampler, Schedule: "simple", Steps: 6, Shift: 3})
			var whole scheduler.State
			if err := p.Sample(t.Context(), denoise, &whole, seeded(20)); err != nil {
				t.Fatal(err)
			}
			// The card stops before some step, the host does that one, and the card does the rest.
			for stop := range p.Steps() + 1 {
				var s scheduler.State
				_ = p.SampleOn(t.Context(), &card{guided: guided, calls: stop}, &s, seeded(20))
				reached := s.Step
				_ = p.Sample(t.Context(), func(ctx context.Context, x0, x []float32, sigma float64) error {
					if s.Step > stop {
						return context.Canceled
					}
					return denoise(ctx, x0, x, sigma)
				}, &s, seeded(20))
				err := p.SampleOn(t.Context(), &card{guided: guided, calls: p.Steps()}, &s, seeded(20))
				if err != nil || reached != stop || !slices.Equal(s.X, whole.X) {
					t.Errorf("%s, stopped at step %d for %d: %v and %v, want %v", sampler, reached, stop, err, s.X, whole.X)
				}
			}
		}
	}
}
