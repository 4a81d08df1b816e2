package checkpoint

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"cosmos/internal/usage"
	"cosmos/internal/weights"
)

var (
	// adapterTensor tells an adapter's tensors from those of the base that it was saved with.
	adapterTensor = regexp.MustCompile(`\.(lora[._]|dora_|hada_|lokr_|alpha$)`)
	// loraKey splits a key into its layer and its role. PEFT may add the adapter's name.
	loraKey = regexp.MustCompile(`^(.+)\.(?:(?:lora_(A|B)|lora[._](down|up))(?:(?:\.[\w-]+)?\.weight)?|(alpha))$`)
	// loraPrefix matches, in flat spelling, what trainers put before a layer.
	loraPrefix = regexp.MustCompile(`^((base_model|diffusion_model|model|module|state_dict|net_ema|net|transformer|lora_transformer|lora_unet|unet)_)*`)
)

// ApplyLoRA returns a transformer's weights with an adapter merged in, and the number
// of layers that the adapter has. An alpha of 0 means the file's, or else the rank.
// Closing merged closes base; after an error base is still open.
//
// See [weights.Merge] for when the work is done, and in which precision.
func ApplyLoRA(base weights.Source, path string, scale, alpha float64) (merged weights.Source, layers int, err error) {
	f, err := openFile(path)
	if err != nil {
		return nil, 0, err
	}
	if err = f.expect(LoRA); err == nil {
		merged, layers, err = f.merge(base, f.adapterKeys(), scale, alpha)
	}
	if err != nil {
		return nil, 0, errors.Join(err, f.Close())
	}
	return merged, layers, nil
}

// adapterKeys returns the keys of a file that holds only an adapter, without its EMA copy.
func (f *file) adapterKeys() map[string]string {
	keys := maps.Clone(f.key)
	maps.DeleteFunc(keys, func(name, _ string) bool { return emaPrefix.MatchString(name) })
	if len(keys) == 0 {
		return f.key
	}
	return keys
}

// loraPart is Open's result for a LoRA: its factors under PEFT's names for diffusers' layers.
func (f *file) loraPart() (*Part, error) {
	layers, err := f.loraLayers(f.adapterKeys(), func(string) bool { return true })
	if err != nil {
		return nil, err
	}
	old := map[string]string{}
	for name, layer := range layers {
		old[name+".lora_A.weight"], old[name+".lora_B.weight"] = layer.down, layer.up
	}
	return &Part{Kind: LoRA, Path: f.path, Weights: weights.Rename(f.Archive, old), LoRALayers: len(layers), keys: old}, nil
}

// A loraLayer holds the archive's keys for one adapted layer.
type loraLayer struct {
	name            string // as the file spells it
	down, up, alpha string
}

// loraLayers groups an adapter's keys by diffusers' name for their layer.
func (f *file) loraLayers(keys map[string]string, exists func(layer string) bool) (map[string]*loraLayer, error) {
	names := slices.Sorted(maps.Keys(keys))
	if what := unsupported(LoRA, f.path, names); what != "" {
		return nil, usage.Errorf("%s is %s", f.path, what)
	}
	layers := map[string]*loraLayer{}
	var unmatched []string
	for _, name := range names {
		var ours string
		m := loraKey.FindStringSubmatch(name)
		if m != nil {
			ours = transformerLayer(loraPrefix.ReplaceAllString(flat(m[1]), ""))
		}
		if ours == "" || !exists(ours) {
			unmatched = append(unmatched, keys[name])
			continue
		}
		if layers[ours] == nil {
			layers[ours] = &loraLayer{name: m[1]}
		}
		slot := layers[ours].slot(strings.Join(m[2:], ""))
		if *slot != "" {
			return nil, usage.Errorf("%s has both %s and %s for one layer; save one adapter to a file", f.path, *slot, keys[name])
		}
		*slot = keys[name]
	}
	if len(unmatched) > 0 {
		return nil, usage.Errorf("%s has keys that match no layer of the transformer: %s; use a LoRA that was made for this model",
			f.path, some(unmatched))
	}
	for _, ours := range slices.Sorted(maps.Keys(layers)) {
		if l := layers[ours]; l.down == "" || l.up == "" {
			return nil, usage.Errorf("%s has %s but not both of that layer's matrices; export the LoRA again", f.path, cmp.Or(l.down, l.up, l.alpha))
		}
	}
	return layers, nil
}

func (l *loraLayer) slot(role string) *string {
	switch role {
	case "A", "down":
		return &l.down
	case "B", "up":
		return &l.up
	}
	return &l.alpha
}

// merge adds to base the adapter that has these keys.
func (f *file) merge(base weights.Source, keys map[string]string, scale, alpha float64) (weights.Source, int, error) {
	if !isFinite(scale) {
		return nil, 0, usage.Errorf("--lora-scale is %v; give a finite number, such as 1", scale)
	}
	if !isFinite(alpha) || alpha < 0 {
		return nil, 0, usage.Errorf("--lora-alpha is %v; give the positive number that the LoRA was trained with", alpha)
	}
	layers, err := f.loraLayers(keys, func(layer string) bool {
		_, err := base.Info(layer + ".weight")
		return !errors.Is(err, weights.ErrMissing)
	})
	if err != nil {
		return nil, 0, err
	}
	config, err := f.peftConfig()
	if err != nil {
		return nil, 0, err
	}
	updates := map[string]weights.Update{}
	for _, name := range slices.Sorted(maps.Keys(layers)) {
		layer := layers[name]
		strength, err := f.strength(layer, alpha, config)
		if err != nil {
			return nil, 0, err
		}
		updates[name+".weight"] = weights.Update{Up: layer.up, Down: layer.down, Scale: scale * strength}
	}
	merged, err := weights.Merge(base, f.Archive, updates)
	if err != nil && !usage.Is(err) {
		err = usage.Errorf("%s: %w; use a LoRA that was made for this size of model", f.path, err)
	}
	return merged, len(layers), err
}

// strength returns alpha / rank, the factor that a layer was trained with.
func (f *file) strength(layer *loraLayer, alpha float64, config peftConfig) (float64, error) {
	if alpha == 0 && layer.alpha != "" {
		var err error
		if alpha, err = f.Number(layer.alpha); err != nil {
			return 0, err
		}
		if !isFinite(alpha) {
			return 0, usage.Errorf("%s has %v as %s; set --lora-alpha", f.path, alpha, layer.alpha)
		}
	}
	rank := float64(f.rank(layer.down))
	alpha = cmp.Or(alpha, config.alpha(layer.name), rank)
	if config.RankStabilised {
		return alpha / math.Sqrt(rank), nil
	}
	return alpha / rank, nil
}

// rank returns the rows of a down matrix. weights.Merge refuses what is no matrix.
func (f *file) rank(down string) int {
	if _, shape := f.Stored(down); len(shape) > 0 {
		return shape[0]
	}
	return 0
}

func isFinite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }
