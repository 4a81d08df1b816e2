package lerobot

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"math"
	"os"
	"slices"
)

// statNames are LeRobot's, besides the count. The last five are the quantiles.
var (
	statNames = [...]string{"min", "max", "mean", "std", "q01", "q10", "q50", "q90", "q99"}
	quantiles = []float64{0.01, 0.1, 0.5, 0.9, 0.99}
)

// stats describe a feature over some frames.
type stats struct {
	shape  []int
	frames int
	values [len(statNames)][]float64 // each has one for every element of the shape
}

// add describes one more element by its n samples. ranked gives them in ascending order.
func (s *stats) add(n int64, mean, variance float64, ranked func(rank int64) float64) {
	var all [len(statNames)]float64
	if n > 0 {
		all[0], all[1], all[2], all[3] = ranked(0), ranked(n-1), mean, math.Sqrt(variance)
		for i, q := range quantiles { // as numpy.quantile interpolates them
			rank, part := math.Modf(q * float64(n-1))
			low, high := ranked(int64(rank)), ranked(min(int64(rank)+1, n-1))
			all[4+i] = low + part*(high-low)
		}
	}
	for i, x := range all {
		s.values[i] = append(s.values[i], x)
	}
}

// addSamples sorts its argument. It leaves out what is not a finite number, which JSON could not hold.
func (s *stats) addSamples(samples []float64) {
	samples = slices.DeleteFunc(samples, func(x float64) bool { return math.IsNaN(x) || math.Abs(x) > 1e150 })
	slices.Sort(samples)
	var mean, variance float64
	for _, x := range samples {
		mean += x
	}
	mean /= float64(len(samples))
	for _, x := range samples {
		variance += (x - mean) * (x - mean)
	}
	s.add(int64(len(samples)), mean, variance/float64(len(samples)), func(rank int64) float64 { return samples[rank] })
}

// MarshalJSON gives each statistic the feature's shape.
func (s stats) MarshalJSON() ([]byte, error) {
	object := map[string]any{"count": []int{s.frames}}
	for i, name := range statNames {
		object[name] = nested(s.values[i], s.shape)
	}
	return json.Marshal(object)
}

func nested(values []float64, shape []int) any {
	if len(shape) == 1 {
		return values
	}
	var list []any
	for part := range slices.Chunk(values, len(values)/shape[0]) {
		list = append(list, nested(part, shape[1:]))
	}
	return list
}

// columns returns the statistics as a row of the table of episodes has them.
func (s stats) columns(feature string) columns {
	cs := columns{newColumn("stats/"+feature+"/count", []int64{int64(s.frames)}, 1)}
	for i, name := range statNames {
		cs = append(cs, newColumn("stats/"+feature+"/"+name, s.values[i], s.shape...))
	}
	return cs
}

// A histogram counts the levels of each colour in some frames, which gives their statistics exactly.
type histogram struct {
	frames int
	counts [3][256]int64
}

func (h *histogram) add(rgb []byte) {
	h.frames++
	for ; len(rgb) >= 3; rgb = rgb[3:] {
		h.counts[0][rgb[0]]++
		h.counts[1][rgb[1]]++
		h.counts[2][rgb[2]]++
	}
}

func (h *histogram) merge(other *histogram) {
	h.frames += other.frames
	for colour := range h.counts {
		for level, count := range other.counts[colour] {
			h.counts[colour][level] += count
		}
	}
}

// stats are for levels from 0 to 1, as LeRobot's are.
func (h *histogram) stats() stats {
	s := stats{shape: []int{3, 1, 1}, frames: h.frames}
	for _, counts := range h.counts {
		var upTo [256]int64
		var n int64
		var sum, squares float64
		for level, count := range counts {
			x := float64(level) / 255
			n, sum, squares = n+count, sum+x*float64(count), squares+x*x*float64(count)
			upTo[level] = n
		}
		mean := sum / float64(n)
		s.add(n, mean, max(squares/float64(n)-mean*mean, 0), func(rank int64) float64 {
			level, _ := slices.BinarySearch(upTo[:], rank+1)
			return float64(level) / 255
		})
	}
	return s
}

// A spool keeps features' values in a file, so that a data set's exact quantiles take the memory of one element's values.
type spool struct {
	file   *os.File
	size   int64
	blocks map[string][]block
}

// A block is one episode's values of a feature: all of the first element's, then all of the next one's.
type block struct {
	at     int64
	frames int
}

func newSpool(path string) (*spool, error) {
	file, err := os.Create(path)
	return &spool{file: file, blocks: map[string][]block{}}, err
}

func (sp *spool) close() {
	sp.file.Close()
	os.Remove(sp.file.Name())
}

func elements(shape []int) int {
	n := 1
	for _, side := range shape {
		n *= side
	}
	return n
}

// add keeps an episode's values, which come row after row, and returns their statistics.
func (sp *spool) add(feature string, shape []int, values []float64) (stats, error) {
	width := elements(shape)
	s := stats{shape: shape, frames: len(values) / width}
	samples, data := make([]float64, s.frames), make([]byte, 0, 8*len(values))
	for element := range width {
		for row := range samples {
			samples[row] = values[row*width+element]
			data = binary.LittleEndian.AppendUint64(data, math.Float64bits(samples[row]))
		}
		s.addSamples(samples)
	}
	sp.blocks[feature] = append(sp.blocks[feature], block{sp.size, s.frames})
	sp.size += int64(len(data))
	_, err := sp.file.Write(data)
	return s, err
}

// stats returns those of all the episodes together.
func (sp *spool) stats(feature string, shape []int) (stats, error) {
	s := stats{shape: shape}
	for _, b := range sp.blocks[feature] {
		s.frames += b.frames
	}
	samples := make([]float64, s.frames)
	for element := range elements(shape) {
		rest := samples
		for _, b := range sp.blocks[feature] {
			size := int64(8 * b.frames)
			if err := binary.Read(io.NewSectionReader(sp.file, b.at+int64(element)*size, size), binary.LittleEndian, rest[:b.frames]); err != nil {
				return s, err
			}
			rest = rest[b.frames:]
		}
		s.addSamples(samples)
	}
	return s, nil
}

// storedStats returns what the data set's own file says of a feature, if anything.
func (d *DataSet) storedStats(feature string) map[string]json.RawMessage {
	var all map[string]map[string]json.RawMessage
	text, _ := readFile(d.path(StatsPath), maxTextBytes)
	_ = json.Unmarshal(text, &all) // they can be computed
	return all[feature]
}

// WriteActionStats writes a JSON object with the q01 and q99 of a data set's actions. They are
// its own if it has them, and else come from its tables, for which scratch names a working file.
func (r *Reader) WriteActionStats(w io.Writer, d *DataSet, scratch string) error {
	if stored := d.storedStats(Action); stored["q01"] != nil && stored["q99"] != nil {
		return json.NewEncoder(w).Encode(stored)
	}
	sp, err := newSpool(scratch)
	if err != nil {
		return err
	}
	defer sp.close()
	feature, _ := d.Features.Find(Action)
	shape := []int{elements(feature.Shape)}
	for _, e := range d.Episodes {
		// An episode that cannot be read fails its own jobs.
		if actions, width, err := r.Actions(d, e); err == nil && width == shape[0] {
			if _, err := sp.add(Action, shape, actions); err != nil {
				return err
			}
		}
	}
	if sp.size == 0 {
		return d.Errorf("has no statistics, and no table with actions of its %d values; download all of it", shape[0])
	}
	s, err := sp.stats(Action, shape)
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(s)
}
