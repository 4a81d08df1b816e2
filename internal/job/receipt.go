package job

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"cosmos/internal/job/input"
	"cosmos/internal/settings"
	"cosmos/internal/sys/paths"
)

// A receipt says what was true when a job was last seen to be finished. While that still holds, nothing needs decoding.
// It only saves work: without one, a review comes to the same answer.
type receipt struct {
	request         string // a digest of the settings, before the input has sized them
	inputs, outputs string // digests of the files' sizes and times
	guard           string // a digest of the one that passed those outputs
	warned          bool   // the job has warnings, which only tokenizing its prompts gives
	moved           string // if the inputs or the weights are not where the output's record says, their keys, as a URL's query
	folder          string // where those paths start, as seen from the output
}

const receiptFormat = "1"

func (r receipt) String() string {
	return strings.Join([]string{receiptFormat, r.request, r.inputs, r.outputs, r.guard, strconv.FormatBool(r.warned), r.moved, r.folder}, ":")
}

// parseReceipt returns an empty receipt for any text that it does not know.
func parseReceipt(text string) receipt {
	parts := strings.SplitN(text, ":", 8)
	if len(parts) < 8 || parts[0] != receiptFormat {
		return receipt{}
	}
	return receipt{parts[1], parts[2], parts[3], parts[4], parts[5] != "false", parts[6], parts[7]}
}

// digestRequest covers all that shapes the result, before the input has sized it.
func digestRequest(s settings.Settings) string {
	parts := []any{s.Key(), s.Aspect, s.Resolution}
	for _, key := range []string{"width", "height", "aspect", "num-frames", "fps"} { // the input decides those that are not given
		parts = append(parts, s.Given(key))
	}
	return shortDigest(parts...)
}

func shortDigest(parts ...any) string {
	return fmt.Sprintf("%.6x", sha256.Sum256(fmt.Appendln(nil, parts...)))
}

// vouchedFor reports whether the job's receipt is of this same request, and nothing has written to its files since.
// The outputs count too, since gen may have made them again from another input.
func (s Spec) vouchedFor() bool {
	earlier := parseReceipt(s.request.Receipt)
	return s.inputs != "" && s.inputs == earlier.inputs && earlier.outputs == stampOutputs(s.job) && earlier.request == digestRequest(s.request.Settings)
}

// receipt returns that of a job whose files are right, and which the guard of an id has passed.
func (t *turn) receipt(guardID string) string {
	r := parseReceipt(t.spec.request.Receipt)
	if !t.spec.vouched {
		r.request, r.inputs = digestRequest(t.spec.request.Settings), t.spec.inputs
	}
	r.outputs, r.guard, r.moved = stampOutputs(t.Job), guardID, ""
	r.warned = !t.tokenized || len(t.Result.Warnings) > 0
	r.folder, _ = filepath.Rel(folderOf(t.Output), paths.Real("."))
	if t.moved {
		record, _ := t.Record(settings.Provenance{}) // the job has been compared with one
		file, _ := settings.Parse("", record)
		query := url.Values{}
		for _, e := range file.Layer {
			if namesFiles(e) {
				query[e.Key] = e.Values
			}
		}
		r.moved = query.Encode()
	}
	return r.String()
}

func namesFiles(e settings.Entry) bool { return settings.Is(e.Key, settings.Input|settings.Weights) }

// locate returns an output's record with the paths at which its inputs and its weights were last seen.
func (r receipt) locate(record settings.File, output string) settings.File {
	if query, _ := url.ParseQuery(r.moved); len(query) > 0 {
		record.Layer = slices.DeleteFunc(slices.Clone(record.Layer), namesFiles)
		for key, values := range query {
			record.Layer = append(record.Layer, settings.Entry{Key: key, Values: values})
		}
	}
	return record.From(filepath.Join(folderOf(output), r.folder))
}

// folderOf returns the real path of the folder that holds an output.
func folderOf(output string) string { return paths.Real(filepath.Dir(filepath.Clean(output))) }

// stampInputs is empty for a pipe, whose size and times say nothing.
func stampInputs(s settings.Settings) string {
	if input.IsStream(s) {
		return ""
	}
	h := sha256.New()
	for _, f := range input.Files(s) {
		stampTree(h, f.Path, true)
	}
	return fmt.Sprintf("%.6x", h.Sum(nil))
}

func stampOutputs(j Job) string {
	h := sha256.New()
	for _, f := range j.Outputs() {
		stampTree(h, f.Path, false)
	}
	return fmt.Sprintf("%.6x", h.Sum(nil))
}

// stampTree writes the size and the time of a file, or of each in a folder. cp -p and rsync set that time, but nothing
// sets the inode's own. An output goes without the latter, because a hard link, as in an export, changes it.
func stampTree(w io.Writer, path string, inodeTime bool) {
	var info unix.Stat_t
	if unix.Stat(path, &info) != nil {
		fmt.Fprintln(w, "missing")
		return
	}
	if info.Mode&unix.S_IFMT != unix.S_IFDIR {
		if !inodeTime {
			info.Ctim = unix.Timespec{}
		}
		fmt.Fprintln(w, info.Size, info.Mtim, info.Ctim)
		return
	}
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		if !entry.IsDir() {
			fmt.Fprintf(w, "%q ", entry.Name())
			stampTree(w, path+"/"+entry.Name(), inodeTime)
		}
	}
}

// inputIsGone reports whether one of a job's inputs has been deleted.
func inputIsGone(s settings.Settings) bool {
	return slices.ContainsFunc(input.Files(s), func(f settings.Path) bool {
		_, err := os.Stat(f.Path)
		return errors.Is(err, fs.ErrNotExist)
	})
}

// sameInputPaths reports whether two jobs name the same files, in the same roles.
func sameInputPaths(a, b settings.Settings) bool {
	sameControl := func(a, b settings.Control) bool { return a.Kind == b.Kind }
	return slices.EqualFunc(a.Controls(), b.Controls(), sameControl) && slices.EqualFunc(input.Files(a), input.Files(b), func(a, b settings.Path) bool {
		x, _ := filepath.Abs(a.Path)
		y, _ := filepath.Abs(b.Path)
		return a.Key == b.Key && x == y
	})
}
