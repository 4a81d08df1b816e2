package reasoner

import (
	"math"
	"testing"
)

func TestSampling(t *testing.T) {
	probabilities := []float64{0.05, 0.4, 0.1, 0.25, 0.2}
	for name, c := range map[string]struct {
		Sampling
		want []float64
	}{
		"plain":       {Sampling{Temperature: 1, TopP: 1}, probabilities},
		"greedy":      {Sampling{PresencePenalty: 2, TopP: 1}, []float64{0, 1, 0, 0, 0}},
		"top-k":       {Sampling{Temperature: 1, TopK: 2, TopP: 1}, []float64{0, 40, 0, 25, 0}},
		"top-p":       {Sampling{Temperature: 1, TopP: 0.8}, []float64{0, 40, 0, 25, 20}},
		"both":        {Sampling{Temperature: 1, TopK: 3, TopP: 0.75}, []float64{0, 40, 0, 25, 0}},
		"temperature": {Sampling{Temperature: 0.5, TopP: 1}, []float64{25, 1600, 100, 625, 400}},
		"penalty":     {Sampling{PresencePenalty: math.Log(4), Temperature: 1, TopP: 1}, []float64{5, 10, 10, 25, 20}},
	} {
		const draws = 10_000
		s, counts, total := newSampler(c.Sampling, 1), make([]float64, len(probabilities)), 0.0
		s.present[1] = true
		for range draws {
			logits := make([]float32, len(probabilities))
			for i, p := range probabilities {
				logits[i] = float32(math.Log(p))
			}
			counts[s.draw(logits, func(int) bool { return true })]++
		}
		for _, weight := range c.want {
			total += weight
		}
		for i, weight := range c.want {
			if math.Abs(counts[i]/draws-weight/total) > 0.02 || weight == 0 && counts[i] > 0 {
				t.Errorf("%s: drew %v, want shares as in %v", name, counts, c.want)
			}
		}
	}
}
