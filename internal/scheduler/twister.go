package scheduler

// A twister is MT19937 (Matsumoto and Nishimura 1998), with its seeding of 2002.
type twister struct {
	state, words [twisterWords]uint32
	unread       int // of the words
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
	if mt.unread == 0 {
		mt.twist()
	}
	mt.unread--
	return mt.words[twisterWords-1-mt.unread]
}

// twist renews the whole state, and tempers it into words.
func (mt *twister) twist() {
	s := &mt.state
	renew := func(i, following, far int) {
		joined := s[i]&(1<<31) | s[following]&(1<<31-1)
		s[i] = s[far] ^ joined>>1 ^ joined&1*0x9908b0df
	}
	const shift, last = 397, twisterWords - 1
	for i := range twisterWords - shift {
		renew(i, i+1, i+shift)
	}
	for i := twisterWords - shift; i < last; i++ {
		renew(i, i+1, i+shift-twisterWords)
	}
	renew(last, 0, shift-1)

	for i, y := range s {
		y ^= y >> 11
		y ^= y << 7 & 0x9d2c5680
		y ^= y << 15 & 0xefc60000
		mt.words[i] = y ^ y>>18
	}
	mt.unread = twisterWords
}
