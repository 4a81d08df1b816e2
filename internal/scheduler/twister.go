package scheduler

// A twister is MT19937 (Matsumoto and Nishimura 1998), with its seeding of 2002.
type twister struct {
	state [twisterWords]uint32
	index int
}

const twisterWords = 624

func newTwister(seed, stream uint32) *twister {
	if stream == 0 {
		return seeded(seed)
	}
	return keyed(seed, stream)
}

func seeded(seed uint32) *twister {
	mt := &twister{}
	for i := range mt.state {
		mt.state[i] = seed
		seed = 1812433253*(seed^seed>>30) + uint32(i+1)
	}
	return mt
}

// keyed starts from several words, as NumPy's RandomState does when given a list.
func keyed(key ...uint32) *twister {
	mt, i := seeded(19650218), 1
	stir := func(multiplier, addend uint32) {
		before := mt.state[i-1]
		mt.state[i] = (mt.state[i] ^ (before^before>>30)*multiplier) + addend
		i++
		if i == twisterWords {
			mt.state[0], i = mt.state[twisterWords-1], 1
		}
	}
	for n := range twisterWords {
		stir(1664525, key[n%len(key)]+uint32(n%len(key)))
	}
	for range twisterWords - 1 {
		stir(1566083941, -uint32(i))
	}
	mt.state[0] = 1 << 31
	return mt
}

func (mt *twister) next() uint32 {
	i, s := mt.index, &mt.state
	mt.index = (i + 1) % twisterWords
	joined := s[i]&(1<<31) | s[mt.index]&(1<<31-1)
	s[i] = s[(i+397)%twisterWords] ^ joined>>1 ^ joined&1*0x9908b0df

	y := s[i]
	y ^= y >> 11
	y ^= y << 7 & 0x9d2c5680
	y ^= y << 15 & 0xefc60000
	return y ^ y>>18
}
