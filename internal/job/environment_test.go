package job

import (
	"testing"

	"cosmos/internal/ml/backend"
	"cosmos/internal/pipeline"
)

type namedDevice struct {
	backend.Device
	name string
}

func (d *namedDevice) Name() string { return d.name }

func TestASecondCardOfTheSameKindSharesTheFirstsResults(t *testing.T) {
	first := &namedDevice{name: "cuda (H100)"}
	with := func(second backend.Device) Environment {
		return Environment{Device: pipeline.Placement{Device: first, Second: second, T5: first, VAE: first}}
	}
	for name, want := range map[string]bool{"cuda (H100)": true, "cuda (A100)": false} {
		if same := with(&namedDevice{name: name}).key("1") == with(nil).key("1"); same != want {
			t.Errorf("with %s as the second, the key is the same: %t", name, same)
		}
	}
}
