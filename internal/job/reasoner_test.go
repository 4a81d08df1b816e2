package job

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"cosmos/internal/guard"
	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/optest"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
	"cosmos/internal/sys/chat"
)

// A localGuard has the engine's reasoner answer a short question at each check, and then gives a verdict of its own.
type localGuard struct {
	guard.Local
	verdict guardFunc
}

func newLocalGuard(verdict guardFunc) localGuard {
	return localGuard{guard.NewLocal(must(filepath.Abs(nntest.Testdata("reasoner/qwen"))), "test", ""), verdict}
}

func (g localGuard) With(m chat.Model) guard.Guard {
	return guardFunc(func(r guard.Request) error {
		_, err := m.Ask(context.Background(), chat.Question{Parts: []chat.Part{{Text: "Well?"}}, MaxTokens: 1})
		return errors.Join(err, g.verdict(r))
	})
}

type phases struct {
	Observer
	begin func(pipeline.Phase)
}

func (p phases) Begin(phase pipeline.Phase) { p.begin(phase) }

func TestAReasonerAndTheModelTakeTurnsOnACard(t *testing.T) {
	var events []string // with no lock, so that the race detector sees any two at once
	card := &optest.Card{Capacity: 1 << 30}
	g := newLocalGuard(func(r guard.Request) error {
		if events = append(events, fmt.Sprint(r.Stage, ":", r.Prompts[0])); r.Prompts[0] == "bad" {
			return &guard.Blocked{}
		}
		return nil
	})
	b := newBench(t)
	used := map[bool][]int64{}
	b.env.Observer = phases{b, func(phase pipeline.Phase) {
		if phase.Stage == pipeline.DenoiseStage {
			events, used[b.env.Guard != nil] = append(events, "denoise"), append(used[b.env.Guard != nil], card.Used)
		}
	}}
	b.env.Device = must(nn.NewSharedCard(card))
	b.env.Guard = g
	for i, o := range runOn(t.Context(), b.engine(), pictures("out", "rain", "bad", "fog")...) {
		if o.Status != []Status{Done, Blocked, Done}[i] {
			t.Errorf("job %d is %s (%v)", i, o.Status, o.Err)
		}
	}
	if got, want := strings.Join(events, " "), "input:rain input:bad input:fog denoise output:rain denoise output:fog"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	*card = optest.Card{Capacity: card.Capacity}
	b.env.Guard, b.env.Device = nil, must(nn.NewSharedCard(card))
	if must(b.statuses(pictures("bare", "rain", "fog")...)); fmt.Sprint(used[true]) != fmt.Sprint(used[false]) {
		t.Errorf("the card held %v bytes at each job's start, and %v with no reasoner", used[true], used[false])
	}
}

func TestADeviceThatIsLostUnderItsGuardFailsNoJob(t *testing.T) {
	for _, stage := range []guard.Stage{guard.Input, guard.Output} {
		t.Run(string(stage), func(t *testing.T) {
			g := newLocalGuard(func(r guard.Request) error { return map[guard.Stage]error{stage: backend.ErrLost}[r.Stage] })
			b := newBench(t)
			b.env.Guard = g
			if got, err := b.statuses(pictures("out", "rain", "fog")...); got != "pending pending" || !errors.Is(err, backend.ErrLost) || names("out/*.png") != "[]" {
				t.Errorf("%s (%v), with the files %s", got, err, names("out/*.png"))
			}
		})
	}
}

func TestEachFamilysKeysAreAForm(t *testing.T) {
	for _, name := range settings.Presets() {
		for task, keys := range settings.FamilyOf(name).PromptKeys {
			if form, err := chat.ParseForm(keys); err != nil || len(form.Keys) == 0 {
				t.Errorf("%s, %s: %v", name, task, err)
			}
		}
	}
}
