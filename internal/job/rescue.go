package job

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"cosmos/internal/sys/atomicfile"
)

// rescue keeps the latents, which are nearly all of a job's cost, after a
// failure that came later. It returns cause, with the command that decodes them.
func (f *files) rescue(cause error) error {
	if len(f.progress.Chunks) == 0 || f.result.Output != "" {
		return cause
	}
	// Not %w: whatever the cause, the job was well formed and it failed.
	path, err := f.keepLatents()
	if err != nil {
		return fmt.Errorf("%s\nThe latents could not be saved either: %s", cause.Error(), err.Error())
	}
	return fmt.Errorf("%s\nThe latents are saved. When the cause is mended, finish with:\n  cosmos decode %s -o %s",
		cause.Error(), shellQuote(path), shellQuote(f.job.Output))
}

// keepLatents tries beside the output, then places that may be on other disks.
func (f *files) keepLatents() (path string, err error) {
	if f.result.Latents != "" {
		return f.result.Latents, nil
	}
	beside, name := filepath.Split(filepath.Clean(f.job.Output))
	name = fmt.Sprintf("%.50s-latents.safetensors", strings.TrimSuffix(name, filepath.Ext(name)))
	for _, dir := range []string{beside, ".", os.TempDir()} {
		if path, err = writeNew(filepath.Join(dir, name), f.writeLatents); err == nil {
			break
		}
	}
	return path, err
}

// writeNew publishes a file under the first free name like path.
func writeNew(path string, write func(io.Writer) error) (string, error) {
	draft, err := atomicfile.NewFile(path, atomicfile.Number)
	if err != nil {
		return "", err
	}
	defer draft.Discard()
	if err := draft.Write(write); err != nil {
		return "", err
	}
	return draft.Publish()
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

// shellQuote makes a path one argument of a POSIX shell command, and never an option.
func shellQuote(path string) string {
	if strings.HasPrefix(path, "-") {
		path = "./" + path
	}
	if plainWord.MatchString(path) {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
