package nn_test

import (
	"errors"
	"slices"
	"testing"

	"cosmos/internal/ml/backend/optest"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/weights"
)

func TestIdleWeightsMakeWayOldestFirst(t *testing.T) {
	// A network has 16 bytes of weights, and a session takes 524 more.
	card := &optest.Card{Capacity: 524 + 2*16}
	shared, err := nn.NewSharedCard(card)
	if err != nil {
		t.Fatal(err)
	}
	identity := tensor.Of([]float32{1, 0, 0, 1}, 2, 2)
	networks := map[rune]*nn.Weights{}
	for _, name := range "abc" {
		networks[name] = &nn.Weights{Source: weights.Memory{"a.weight": identity, "b.weight": identity}, Device: shared}
	}
	run := func(name rune) error {
		s := nn.NewSession(networks[name])
		defer s.Close()
		_, err := s.Download(s.Call(t.Context(), s.Compile(t.Context(), twoLayers()), "", s.Upload(tensor.New(tensor.F32, 1, 2)))[0])
		return err
	}

	var loaded []rune
	for _, name := range "abacab" {
		before := card.Loads
		if err := run(name); err != nil {
			t.Fatal(err)
		}
		if card.Loads > before {
			loaded = append(loaded, name)
		}
	}
	if !slices.Equal(loaded, []rune("abcb")) {
		t.Errorf("loaded %q", string(loaded))
	}

	// A network's own weights are in use, so they stay even if its session then fails.
	card.Capacity = 524 + 15
	if err := run('b'); !errors.Is(err, optest.ErrFull) {
		t.Errorf("got %v", err)
	}
}

func TestDevicesOnOneCardShareItsRoom(t *testing.T) {
	card := &optest.Card{Capacity: 1 << 20}
	shared, _ := nn.NewSharedCard(card)
	identity := tensor.Of([]float32{1, 0, 0, 1}, 2, 2)
	s := nn.NewSession(&nn.Weights{Source: weights.Memory{"a.weight": identity, "b.weight": identity}, Device: shared.Through(shared)})
	s.Call(t.Context(), s.Compile(t.Context(), twoLayers()), "", s.Upload(tensor.New(tensor.F32, 1, 2)))
	if err := errors.Join(s.Err(), s.Close()); err != nil || card.Used == 0 {
		t.Fatalf("%d bytes stayed (%v)", card.Used, err)
	}
	if err := shared.EvictAll(); err != nil || card.Used != 0 {
		t.Errorf("%d bytes stayed (%v)", card.Used, err)
	}
}
