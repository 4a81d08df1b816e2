package resume

import (
	"io"
	"os"
	"strconv"

	"cosmos/internal/sys/atomicfile"
)

// A job with a random seed that has saved progress keeps that seed in a hidden file beside its state.
const seedEnding = ".seed"

// SaveSeed keeps the seed that the progress was made with. If that fails, the job starts afresh.
func (f *State) SaveSeed(seed int) {
	_ = atomicfile.Write(f.path+seedEnding, func(w io.Writer) error {
		_, err := io.WriteString(w, strconv.Itoa(seed))
		return err
	})
}

// SavedSeed returns the seed of the unfinished job with an output, if it has saved one.
func SavedSeed(output string) (seed int, ok bool) {
	text, _ := os.ReadFile(Path(output) + seedEnding)
	saved, err := strconv.ParseUint(string(text), 10, 32)
	return int(saved), err == nil
}
