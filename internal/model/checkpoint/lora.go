package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/weights"
	"cosmos/internal/sys/mapped"
	"cosmos/internal/sys/usage"
)

// ApplyLoRA merges an adapter into the Weights of a model's parts, the transformer first,
// and returns the number of layers that it has. After an error the parts are as they were.
// The adapter's file stays open until the first of them is closed.
//
// See [weights.Merge] for when the work is done, and in which precision.
func (c Catalog) ApplyLoRA(path string, opt Options, parts ...*Part) (layers int, err error) {
	f, err := openFile(path, weights.Options{})
	if err != nil {
		return 0, err
	}
	if kind, _ := c.identify(f.Header); kind != LoRA {
		err = wrongKind(f.Header, kind, LoRA, "check the path")
	} else {
		layers, err = c.merge(f, f.adapterKeys(), opt, parts)
	}
	if err != nil {
		return 0, errors.Join(err, f.Close())
	}
	return layers, nil
}

// merge adds to the parts the adapter that has these keys in f.
func (c Catalog) merge(f *file, keys map[string]string, opt Options, parts []*Part) (int, error) {
	scale := *cmp.Or(opt.LoRAScale, new(1.0))
	if !isFinite(scale) {
		return 0, usage.Errorf("--lora-scale is %v; give a finite number, such as 1", scale)
	}
	if !isFinite(opt.LoRAAlpha) || opt.LoRAAlpha < 0 {
		return 0, usage.Errorf("--lora-alpha is %v; give the positive number that the LoRA was trained with", opt.LoRAAlpha)
	}
	layers, err := c.matchLayers(f, keys, opt, parts)
	if err != nil {
		return 0, err
	}
	updates, err := f.updates(layers, scale, opt)
	if err != nil {
		return 0, err
	}

	merged := map[*Part]weights.Source{}
	for _, part := range parts {
		if updates[part] == nil {
			continue
		}
		merged[part], err = weights.Merge(part.Weights, f.archive, updates[part], opt.Threads)
		if err != nil && !usage.Is(err) {
			err = usage.Errorf("%s does not fit the %s: %w; use a LoRA that was made for this size of model", f.Path, part.Format.Kind, err)
		}
		if err != nil {
			return 0, err
		}
	}
	if opt.StrictLoRA && scale != 0 {
		if err := checkEffect(f.Path, parts, merged, updates, opt.Precision); err != nil {
			return 0, err
		}
	}
	config, _ := f.beside("adapter_config.json") // updates has read it
	for part, src := range merged {
		part.Weights, part.Files, part.LoRAConfigs = src, append(part.Files, f.archive.Files()...), append(part.LoRAConfigs, config...)
		part.LoRASettings += fmt.Sprintln(scale, opt.LoRAAlpha, opt.StrictLoRA)
	}
	return len(layers), nil
}

// A matchedLayer is a layer of a LoRA, and where it goes.
type matchedLayer struct {
	target
	spelled string
	key     loraLayer
}

func (c Catalog) matchLayers(f *file, keys map[string]string, opt Options, parts []*Part) (matched []matchedLayer, err error) {
	layers, unmatched, err := f.loraLayers(keys)
	if err != nil {
		return nil, err
	}
	find, taken := targets(parts), map[target]string{}
	for _, spelled := range slices.Sorted(maps.Keys(layers)) {
		at, keys := find(spelled), layers[spelled].keys()
		switch {
		case at.part == nil:
			unmatched = append(unmatched, keys...)
		case taken[at] != "":
			return nil, f.twice(taken[at], keys[0])
		default:
			taken[at], matched = keys[0], append(matched, matchedLayer{at, spelled, layers[spelled]})
		}
	}
	trainedOn := ""
	if opt.StrictLoRA {
		trainedOn = f.trainedOn()
	}
	if err := c.foreign(f, parts[0].Format, unmatched, trainedOn); err != nil {
		return nil, err
	}
	if len(unmatched) > 0 {
		return nil, usage.Errorf("%s has keys that match no layer of the model: %s; use a LoRA that was made for this model",
			f.Path, some(unmatched))
	}
	return matched, nil
}

// updates returns what to add to each part's tensors.
func (f *file) updates(layers []matchedLayer, scale float64, opt Options) (map[*Part]map[string]weights.Update, error) {
	config, err := f.peftConfig()
	if err != nil {
		return nil, err
	}
	updates := map[*Part]map[string]weights.Update{}
	for _, l := range layers {
		if updates[l.part] == nil {
			updates[l.part] = map[string]weights.Update{}
		}
		if u, method := l.key.update(); method != "" {
			if u.Gain, err = f.gain(l, u, config, opt); err != nil {
				return nil, err
			}
			u.Scale = scale
			updates[l.part][l.layer+".weight"] = u
		}
		if l.key[biasDiff] != "" {
			updates[l.part][l.layer+".bias"] = weights.Update{Factor: weights.Factor{Whole: l.key[biasDiff]}, Scale: scale}
		}
	}
	return updates, nil
}

// gain returns alpha / rank, the factor that a layer was trained with.
func (f *file) gain(l matchedLayer, u weights.Update, config peftConfig, opt Options) (_ float64, err error) {
	// A LoKr of two whole factors shows no rank. LyCORIS then applies no alpha, and PEFT takes the rank from its config.
	rank := float64(f.rank(u))
	if rank == 0 && u.Kronecker.Whole != "" {
		rank = config.rank(l.spelled)
	}
	if rank == 0 {
		return 1, nil
	}
	a := opt.LoRAAlpha
	if a == 0 && l.key[alpha] != "" {
		if a, err = f.archive.Number(l.key[alpha]); err != nil {
			return 0, err
		}
		if !isFinite(a) {
			return 0, usage.Errorf("%s has %v as %s; set --lora-alpha", f.Path, a, l.key[alpha])
		}
	}
	a = cmp.Or(a, config.alpha(l.spelled))
	if a == 0 && opt.StrictLoRA {
		if a, err = f.headerAlpha(); err != nil {
			return 0, err
		}
	}
	if config.RankStabilised {
		return cmp.Or(a, rank) / math.Sqrt(rank), nil
	}
	return cmp.Or(a, rank) / rank, nil
}

// headerAlpha returns the alpha that a safetensors header gives for all layers, or 0.
func (f *file) headerAlpha() (float64, error) {
	for _, key := range []string{"lora_alpha", "alpha", "network_alpha", "ss_network_alpha"} {
		text := strings.TrimSpace(f.archive.Metadata[key])
		if text == "" || text == "None" { // Python's word for a value that was not set
			continue
		}
		a, err := strconv.ParseFloat(text, 64)
		if err != nil || !isFinite(a) || a < 0 {
			return 0, usage.Errorf("%s has %.40q as the %s in its header; set --lora-alpha", f.Path, text, key)
		}
		return a, nil
	}
	return 0, nil
}

func isFinite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

// leastKept is the share of an update that must outlast rounding. Some of it
// always does, since the weights that are nearly zero have very fine steps.
const leastKept = 0.05

// checkEffect refuses an adapter that changes nothing. It stops at the first tensor that is changed.
func checkEffect(path string, parts []*Part, merged map[*Part]weights.Source, updates map[*Part]map[string]weights.Update, precision tensor.DType) (err error) {
	defer mapped.Guard(&err)()
	blank := true
	for _, part := range parts {
		for _, name := range slices.Sorted(maps.Keys(updates[part])) {
			before, err1 := part.Weights.Tensor(name)
			after, err2 := merged[part].Tensor(name)
			if err := errors.Join(err1, err2); err != nil {
				return err
			}
			switch whole, kept := measureUpdate(before, after, precision); {
			case !isFinite(whole):
				return usage.Errorf("%s makes %s infinite or NaN; its training may have diverged", path, name)
			case kept > leastKept*whole:
				return nil
			case whole > 0:
				blank = false
			}
		}
	}
	if blank {
		return usage.Errorf("%s changes no weight: the LoRA is blank, or too weak to show even in fp32; "+
			"check that it was saved after training, or give it --lora-scale 0", path)
	}
	return usage.Errorf("%s changes next to nothing: the LoRA rounds away in %v; use --precision fp32 or a larger --lora-scale", path, precision)
}

// measureUpdate returns an update's squared length, and its product with what is left of it after rounding.
func measureUpdate(before, after tensor.Tensor, precision tensor.DType) (whole, kept float64) {
	if len(before.Shape) < 2 {
		precision = tensor.F32 // norms and biases are not rounded
	}
	exactBefore, exactAfter := before.Floats(), after.Floats()
	roundBefore, roundAfter := before.To(precision).Floats(), after.To(precision).Floats()
	for i := range exactBefore {
		update := float64(exactAfter[i] - exactBefore[i])
		whole += update * update
		kept += update * float64(roundAfter[i]-roundBefore[i])
	}
	return whole, kept
}
