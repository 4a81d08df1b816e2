package machine

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/pipeline"
	"cosmos/internal/sys/usage"
)

// teraflops are a card's rates for dense products, as its data sheet gives them. Those of bf16 are with sums in float32.
type teraflops struct{ bf16, f32 float64 }

var dataSheets = map[string]teraflops{
	"a10": {125, 31}, "a100": {312, 19.5}, "l4": {121, 30}, "l40s": {362, 92},
	"h100": {989, 67}, "h100-pcie": {756, 51}, "h200": {989, 67}, "b200": {2250, 75},
	"rtx-a6000": {155, 39}, "rtx-pro-6000": {504, 125},
	"rtx-3060": {25.5, 12.7}, "rtx-3090": {71, 36}, "rtx-4090": {165, 83}, "rtx-5090": {210, 105},
}

// A namedCard stands for a GPU that is not here. It plans as the processor does, and has the card's speed.
type namedCard struct {
	backend.Device
	name  string
	rates teraflops
}

func (c namedCard) Name() string          { return c.name }
func (namedCard) Precision() tensor.DType { return tensor.BF16 }

func (c namedCard) FLOPS(precision tensor.DType) float64 {
	if precision == tensor.F32 {
		return c.rates.f32 * 1e12
	}
	return c.rates.bf16 * 1e12
}

// brandsAndMarks matches the parts of a card's name that people may leave out.
var brandsAndMarks = regexp.MustCompile(`nvidia|geforce|rtx|sxm\d?|\b\d+ ?gb|[^a-z0-9]`)

// NamedCard returns a device for forecasts alone. The name is a card's, or else its speed in TFLOPS, as in 400tflops.
func NamedCard(name string) (backend.Device, error) {
	processor, err := cpu.New(cpu.Options{Threads: 1})
	if err != nil {
		return nil, err
	}
	bare := func(name string) string { return brandsAndMarks.ReplaceAllString(strings.ToLower(name), "") }
	known := slices.Sorted(maps.Keys(dataSheets))
	if i := slices.IndexFunc(known, func(card string) bool { return bare(card) == bare(name) }); i >= 0 {
		return namedCard{processor, strings.ToUpper(known[i]), dataSheets[known[i]]}, nil
	}
	number, isRate := strings.CutSuffix(strings.ToLower(name), "tflops")
	if rate, err := strconv.ParseFloat(strings.TrimSpace(number), 64); isRate && err == nil && rate >= 1 && rate < 1e6 {
		return namedCard{processor, "a GPU of " + strings.TrimSpace(number) + " TFLOPS", teraflops{rate, rate}}, nil
	}
	return nil, usage.Errorf("--card %.40q is none of %s; for another, give its dense bf16 speed, as in 400tflops", name, strings.Join(known, ", "))
}

// IsGPU reports whether a machine's transformer runs on a GPU.
func IsGPU(device backend.Device) bool {
	if placement, ok := device.(pipeline.Placement); ok {
		device = placement.Device
	}
	_, isCard := device.(*nn.SharedCard)
	return isCard
}
