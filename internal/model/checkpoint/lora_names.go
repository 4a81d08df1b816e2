package checkpoint

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"cosmos/internal/model/weights"
	"cosmos/internal/sys/usage"
)

// LoRANames says how a LoRA's keys map onto a network. It sees them as kohya's
// trainers spell them, with underscores for dots, since that spelling loses the most.
type LoRANames struct {
	// Prefix matches what trainers put before a layer. If it is nil, the network takes no LoRA.
	Prefix *regexp.Regexp
	// Layer, if set, gives the network's own name for a layer, in either spelling, or "".
	Layer func(layer string) string
	// Sign, if set, matches keys that only a LoRA of this family has.
	Sign *regexp.Regexp
	// TrainedOn, if set, matches what trainers write in the header of such a LoRA.
	TrainedOn *regexp.Regexp
}

// flat spells a layer as kohya's trainers do.
func flat(layer string) string { return strings.ReplaceAll(layer, ".", "_") }

// LoRAPrefix matches the names of trainers' wrappers, and then a pattern.
func LoRAPrefix(then string) *regexp.Regexp {
	const wrappers = `base_model|diffusion_model|model|module|state_dict|net_ema|net|transformer|lora_transformer|lora_unet|unet|lycoris`
	return regexp.MustCompile(`^((` + wrappers + `)_)*` + then)
}

// TextEncoderPrefix matches what trainers put before a text encoder's layer in a LoRA.
var TextEncoderPrefix = LoRAPrefix(`((lora_te\d?|te|text_encoders?|t5xxl|qwen3(_06b)?|transformer|language_model|model)_)*`)

// A role is what a tensor is to its layer. It has the name that kohya's trainers and LyCORIS give it.
type role string

const (
	alpha     role = "alpha"
	magnitude role = "dora_scale"
	biasDiff  role = "diff_b"
)

// synonyms has other trainers' names for roles.
var synonyms = map[role]role{
	"lora_A": "lora_down", "lora.down": "lora_down", "lora_B": "lora_up", "lora.up": "lora_up",
	"lora_magnitude_vector": magnitude, "w_norm": "diff", "b_norm": biasDiff,
}

var (
	// loraMark matches names that only an adapter has.
	loraMark = regexp.MustCompile(`\.(lora_[AB]|lora[._](down|up)|hada_w1_a|lokr_w1\w*|diff|w_norm)(\.|$)`)
	// adapterTensor tells an adapter's tensors from those of the base that it was saved with.
	adapterTensor = regexp.MustCompile(`\.(lora[._]|dora_|hada_|lokr_|alpha$)`)
	// loraKey splits a key into its layer and its role. PEFT may add the adapter's name.
	loraKey = regexp.MustCompile(`^(.+)\.(?:` +
		`(lora_[AB]|lora[._](?:down|up))(?:(?:\.[\w-]+)?\.weight)?|` +
		`(hada_w[12]_[ab]|lokr_w[12](?:_[ab])?|lora_magnitude_vector)(?:\.[\w-]+)?(?:\.weight)?|` +
		`(alpha|dora_scale|diff|diff_b|w_norm|b_norm))$`)
)

// splitLoRAKey returns no role for a name that is not an adapter's.
func splitLoRAKey(name string) (layer string, r role) {
	m := loraKey.FindStringSubmatch(name)
	if m == nil {
		return "", ""
	}
	r = role(strings.Join(m[2:], ""))
	return m[1], cmp.Or(synonyms[r], r)
}

// A loraLayer holds the archive's keys for one adapted layer.
type loraLayer map[role]string

func (l loraLayer) keys() []string { return slices.Sorted(maps.Values(l)) }

// factor returns the keys of a factor in whichever form the layer has it, or none.
func (l loraLayer) factor(whole, up, down role) weights.Factor {
	if l[up] != "" && l[down] != "" {
		return weights.Factor{Up: l[up], Down: l[down]}
	}
	return weights.Factor{Whole: l[whole]}
}

// update arranges the layer's keys as the update of its weight, and names the method.
// Both are empty if the layer has all the tensors of no method.
func (l loraLayer) update() (u weights.Update, method string) {
	var none weights.Factor
	hada1, hada2 := l.factor("", "hada_w1_a", "hada_w1_b"), l.factor("", "hada_w2_a", "hada_w2_b")
	kron1, kron2 := l.factor("lokr_w1", "lokr_w1_a", "lokr_w1_b"), l.factor("lokr_w2", "lokr_w2_a", "lokr_w2_b")
	switch plain := l.factor("diff", "lora_up", "lora_down"); {
	case plain != none:
		u, method = weights.Update{Factor: plain}, "LoRA"
	case hada1 != none && hada2 != none:
		u, method = weights.Update{Factor: hada1, Hadamard: hada2}, "LoHa"
	case kron1 != none && kron2 != none:
		u, method = weights.Update{Factor: kron1, Kronecker: kron2}, "LoKr"
	default:
		return u, ""
	}
	if u.Magnitude = l[magnitude]; u.Magnitude != "" {
		method = strings.Replace(method, "Lo", "Do", 1) // DoRA, DoHa and DoKr
	}
	return u, method
}

// checkLayer refuses a layer that has a tensor which its update leaves out.
func (f *file) checkLayer(l loraLayer) error {
	u, method := l.update()
	used := []string{l[biasDiff], u.Magnitude}
	for _, factor := range []weights.Factor{u.Factor, u.Hadamard, u.Kronecker} {
		used = append(used, factor.Whole, factor.Up, factor.Down)
	}
	if method != "" {
		used = append(used, l[alpha])
	}
	switch left := slices.DeleteFunc(l.keys(), func(key string) bool { return slices.Contains(used, key) }); {
	case len(left) == 0:
		return nil
	case method == "":
		return usage.Errorf("%s has %s but not all of that layer's matrices; export the LoRA again", f.Path, left[0])
	default:
		return f.twice(cmp.Or(u.Down, u.Whole), left[0])
	}
}

// rank returns the inner extent of an update's factors, or 0 if they are all whole.
func (f *file) rank(u weights.Update) int {
	if _, shape := f.archive.Stored(cmp.Or(u.Down, u.Kronecker.Down)); len(shape) > 0 {
		return shape[0]
	}
	return 0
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

// loraLayers groups an adapter's keys by their layer, as the file spells it.
func (f *file) loraLayers(keys map[string]string) (layers map[string]loraLayer, others []string, err error) {
	layers = map[string]loraLayer{}
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		switch spelled, r := splitLoRAKey(name); {
		case r == "":
			others = append(others, keys[name])
		case layers[spelled] == nil:
			layers[spelled] = loraLayer{r: keys[name]}
		case layers[spelled][r] != "":
			return nil, nil, f.twice(layers[spelled][r], keys[name])
		default:
			layers[spelled][r] = keys[name]
		}
	}
	for _, spelled := range slices.Sorted(maps.Keys(layers)) {
		if err := f.checkLayer(layers[spelled]); err != nil {
			return nil, nil, err
		}
	}
	return layers, others, nil
}

func (f *file) twice(first, second string) error {
	return usage.Errorf("%s has both %s and %s for one layer; save one adapter to a file", f.Path, first, second)
}

// find returns the network's own flat name for a layer that a LoRA spells, or "".
func (n LoRANames) find(spelled string) string {
	if n.Prefix == nil {
		return ""
	}
	layer := flat(spelled)
	at := n.Prefix.FindStringIndex(layer)
	switch {
	case at == nil:
		return ""
	case n.Layer == nil:
		return layer[at[1]:]
	}
	return flat(n.Layer(layer[at[1]:]))
}

// A target is a layer of one of a model's parts.
type target struct {
	part  *Part
	layer string
}

// targets returns a function that finds the layer that a LoRA spells. Its part is nil if there is none.
func targets(parts []*Part) func(spelled string) target {
	layers := make([]map[string]string, len(parts))
	for i, part := range parts {
		layers[i] = map[string]string{}
		for _, name := range part.Weights.Names() {
			if layer, ok := strings.CutSuffix(name, ".weight"); ok {
				layers[i][flat(layer)] = layer
			}
		}
	}
	return func(spelled string) target {
		for i, part := range parts {
			if layer, ok := layers[i][part.Format.LoRA.find(spelled)]; ok {
				return target{part, layer}
			}
		}
		return target{}
	}
}

// trainedOn returns what a LoRA's header says about its base model.
func (f *file) trainedOn() string {
	header := f.archive.Metadata
	return strings.Join([]string{header["ss_network_module"], header["ss_base_model_version"], header["modelspec.architecture"]}, " ")
}

// signed returns a format of the family that some keys or a header show a LoRA to be for, or nil.
func (c Catalog) signed(keys []string, trainedOn string) *Format {
	for _, format := range c {
		n := format.LoRA
		signs := func(key string) bool { return n.Sign != nil && n.Sign.MatchString(flat(key)) }
		if n.TrainedOn != nil && n.TrainedOn.MatchString(trainedOn) || slices.ContainsFunc(keys, signs) {
			return format
		}
	}
	return nil
}

// foreign returns the error for a LoRA that its header or its unmatched keys show to be of another family than own, or nil.
func (c Catalog) foreign(f *file, own *Format, unmatched []string, trainedOn string) error {
	if format := c.signed(unmatched, trainedOn); format != nil && format.Family != own.Family {
		return usage.Errorf("%s is a LoRA for %s; use --model %s, or else a LoRA that was trained on %s", f.Path, format.Family, format.Model, own.Family)
	}
	// Several families have the same transformer, and then only that much can be told.
	var families []string
	for _, format := range c {
		knows := func(key string) bool {
			layer, _ := splitLoRAKey(key)
			return format.LoRA.Layer != nil && format.LoRA.find(layer) != ""
		}
		if format.Mark != own.Mark && slices.ContainsFunc(unmatched, knows) {
			families = append(families, format.Family)
		}
	}
	if len(families) > 1 {
		return usage.Errorf("%s is a LoRA for %s; use one that was trained on %s", f.Path, strings.Join(families, " or "), own.Family)
	}
	return nil
}
