package settings

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
)

// IsRandom reports whether the text of a seed asks for a random one.
func IsRandom(seed string) bool { return strings.EqualFold(strings.TrimSpace(seed), "random") }

// seeds takes a number, a list of numbers, or the word random. A random seed has 31 bits, which leaves room for any count.
func seeds(s *Settings) Value {
	v := whole(&s.Seed, 0, math.MaxInt)
	one := v.set
	v.set = func(texts []string) error {
		s.Seeds, s.RandomSeed = nil, slices.ContainsFunc(texts, IsRandom)
		switch {
		case s.RandomSeed && len(texts) > 1:
			return errors.New("cannot have random in a list; for several random seeds, add --count")
		case s.RandomSeed:
			s.Seed = int(rand.Int32())
			return nil
		case len(texts) < 2:
			return one(texts)
		}
		seen := map[int]bool{}
		for _, text := range texts {
			if err := one([]string{text}); err != nil {
				return err
			} else if seen[s.Seed] {
				return fmt.Errorf("has %d twice; keep one", s.Seed)
			}
			s.Seeds, seen[s.Seed] = append(s.Seeds, s.Seed), true
		}
		s.Seed = s.Seeds[0]
		return nil
	}
	return v
}

// AllSeeds returns the seeds that were listed, or else the one.
func (s Settings) AllSeeds() []int {
	if s.Seeds == nil {
		return []int{s.Seed}
	}
	return s.Seeds
}
