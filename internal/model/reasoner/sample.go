package reasoner

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
)

// Sampling says how each token is drawn. The steps are vLLM's, in its order.
type Sampling struct {
	// PresencePenalty is taken from the logit of each token that the answer has already.
	PresencePenalty float64
	// Temperature divides the logits. At 0 the likeliest token is taken, with no penalty.
	Temperature float64
	TopK        int     // keeps so many tokens; 0 is all
	TopP        float64 // then keeps the fewest that have this probability
}

// Advised returns the sampling of Cosmos 3's model card.
func Advised(think bool) Sampling {
	if think {
		return Sampling{Temperature: 0.6, TopK: 20, TopP: 0.95}
	}
	return Sampling{PresencePenalty: 1.5, Temperature: 0.7, TopK: 20, TopP: 0.8}
}

type sampler struct {
	Sampling
	random  *rand.Rand
	present map[int]bool
}

func newSampler(s Sampling, seed uint64) *sampler {
	if s.Temperature == 0 {
		s = Sampling{Temperature: 1, TopK: 1}
	}
	return &sampler{s, rand.New(rand.NewPCG(seed, 0)), map[int]bool{}}
}

// draw returns one of the tokens that are allowed, or -1 if none is. It applies the penalty to the logits.
func (s *sampler) draw(logits []float32, allowed func(token int) bool) int {
	for token := range s.present {
		logits[token] -= float32(s.PresencePenalty)
	}
	best := likeliest(logits, min(cmp.Or(s.TopK, len(logits)), len(logits)), allowed)
	if len(best) == 0 {
		return -1
	}
	sums, total := make([]float64, len(best)), 0.0
	for i, token := range best {
		total += math.Exp(float64(logits[token]-logits[best[0]]) / s.Temperature)
		sums[i] = total
	}
	last, _ := slices.BinarySearch(sums, s.TopP*total)
	drawn, _ := slices.BinarySearch(sums, s.random.Float64()*sums[last])
	return best[drawn]
}

// likeliest returns up to k allowed tokens, the best first. It asks about few that could not be among them.
func likeliest(logits []float32, k int, allowed func(token int) bool) (best []int) {
	floor := float32(math.Inf(-1))
	trim := func() {
		slices.SortStableFunc(best, func(a, b int) int { return cmp.Compare(logits[b], logits[a]) })
		best = best[:min(k, len(best))]
	}
	for token, logit := range logits {
		if logit > floor && allowed(token) {
			if best = append(best, token); len(best) == 2*k {
				trim()
				floor = logits[best[k-1]]
			}
		}
	}
	trim()
	return best
}

// openings returns the first tokens of each choice, with or without a capital and a space before it, less those that several share.
func (c *Checkpoint) openings(choices []string) [][]int {
	all, owners := make([][]int, len(choices)), map[int]int{}
	for i, choice := range choices {
		capital := strings.ToUpper(choice[:1]) + choice[1:]
		for _, spelling := range []string{choice, capital, " " + choice, " " + capital} {
			if first := c.tokenizer.Encode(spelling)[0]; !slices.Contains(all[i], first) && strings.TrimSpace(c.tokenizer.Decode([]int{first})) != "" {
				all[i] = append(all[i], first)
				owners[first]++
			}
		}
	}
	for i := range all {
		all[i] = slices.DeleteFunc(all[i], func(token int) bool { return owners[token] > 1 })
	}
	return all
}
