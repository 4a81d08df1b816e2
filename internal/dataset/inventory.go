package dataset

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"cosmos/internal/job/ledger"
	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/usage"
	"cosmos/internal/video/output"
)

// An inventory is the file [ledger.ExportName]: what exports wrote to a folder, and what its user has changed since.
type inventory struct {
	Format int      `json:"format"`
	Files  []string `json:"files"`
	Layout string   `json:"layout,omitempty"`
	// Digests has each file's digest as it was written. While an export is under way, the file may have either of two.
	Digests map[string][]string `json:"digests,omitempty"`
	Clips   []*entry            `json:"clips,omitempty"`
	// Added has the user's own lines in each manifest.
	Added map[string][]line `json:"added,omitempty"`
	// Episodes names each recorded episode whose rows a LeRobot export has, by the digest of those.
	Episodes map[string]string `json:"episodes,omitempty"`

	found map[string][]line // in each manifest that is there
}

// An entry is a clip in an export.
type entry struct {
	// Name and Stamp are those of the original, in the folder whose [ledger.Facts] have the ID From.
	From       string   `json:"from,omitempty"`
	Name       string   `json:"name,omitempty"`
	Stamp      string   `json:"stamp,omitempty"`
	Input      string   `json:"input,omitempty"`      // the digest of its input's frames
	Recordings []string `json:"recordings,omitempty"` // see [Set.recordingsOf]

	Side   string   `json:"side,omitempty"`
	Files  []string `json:"files"`            // the clip, then any caption and actions
	Line   line     `json:"line,omitempty"`   // as it was last written or found
	Edited []string `json:"edited,omitempty"` // the columns whose values are the user's
	// Unlisted says that the user has deleted its line.
	Unlisted bool `json:"unlisted,omitempty"`
}

func (e *entry) manifest() string { return path.Join(e.Side, ManifestName) }

func isExport(folder string) bool { return exists(filepath.Join(folder, ledger.ExportName)) }

// readInventory reads what is in an export's folder. It refuses a folder that is neither an export nor empty.
func (e Export) readInventory() (*inventory, error) {
	inv := &inventory{Format: 1, Layout: e.Layout, Digests: map[string][]string{}, Added: map[string][]line{}, found: map[string][]line{}}
	text, err := os.ReadFile(e.path(ledger.ExportName))
	if errors.Is(err, fs.ErrNotExist) {
		if entries, _ := os.ReadDir(e.Folder); slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name()[0] != '.' }) {
			return nil, usage.Errorf("--export %s holds files that no export wrote; choose a new or an empty folder", e.Folder)
		}
		return inv, nil
	}
	if inv.Layout = HuggingFace; err != nil || json.Unmarshal(text, inv) != nil || !inv.valid() {
		return nil, usage.Errorf("%s is damaged, or from a later version of cosmos; choose a new folder", e.path(ledger.ExportName))
	}
	if byClip := []string{HuggingFace, NVIDIA}; inv.Layout != e.Layout && (!slices.Contains(byClip, inv.Layout) || !slices.Contains(byClip, e.Layout)) {
		return nil, usage.Errorf("%s is an export with --layout %.40s; choose another folder", e.Folder, inv.Layout)
	}
	for _, name := range inv.Files {
		if path.Base(name) != ManifestName {
			continue
		}
		data, err := os.ReadFile(e.path(name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err == nil {
			inv.found[name], err = decodeLines(data)
		}
		if err != nil {
			return nil, usage.Errorf("cannot read %s, so your changes to it would be lost: %w; mend it, or choose another folder", e.path(name), err)
		}
		if digest := ledger.Digest(data); inv.Clips != nil && !slices.Contains(inv.Digests[name], digest) {
			inv.takeEdits(name)
			inv.Digests[name] = []string{digest}
		}
	}
	if len(inv.Digests) == 0 {
		inv.upgrade(e)
	}
	return inv, nil
}

func (inv *inventory) valid() bool {
	names := slices.AppendSeq(slices.Clone(inv.Files), maps.Keys(inv.Digests))
	for _, e := range inv.Clips {
		if e == nil || len(e.Files) == 0 {
			return false
		}
		names = append(append(names, e.Files...), e.manifest())
	}
	names = slices.AppendSeq(names, maps.Keys(inv.Added))
	return inv.Format == 1 && inv.Digests != nil && inv.Added != nil && !slices.ContainsFunc(names, func(name string) bool { return !filepath.IsLocal(name) })
}

// takeEdits compares a manifest that the user has changed with the lines that were written to it.
func (inv *inventory) takeEdits(manifest string) {
	entries := map[string]*entry{}
	for _, e := range inv.Clips {
		if e.manifest() == manifest {
			entries[e.Files[0]], e.Unlisted = e, true
		}
	}
	delete(inv.Added, manifest)
	for _, l := range inv.found[manifest] {
		e := entries[path.Join(path.Dir(manifest), l.text("file_name"))]
		if e == nil || !e.Unlisted { // a second line for a clip is a second caption
			inv.Added[manifest] = append(inv.Added[manifest], l)
			continue
		}
		if e.Line != nil {
			e.Edited = slices.Compact(slices.Sorted(slices.Values(append(e.Edited, l.differences(e.Line)...))))
		}
		e.Line, e.Unlisted = l, false
	}
}

// upgrade fills in an inventory that has only the names of its files, as the first release with
// exports wrote it. A clip holds its own prompt, which shows whether its caption has been corrected.
func (inv *inventory) upgrade(export Export) {
	prompts, listed := map[*entry]string{}, map[string]bool{}
	for _, name := range inv.Files {
		listed[name] = true
	}
	for _, name := range inv.Files {
		if !output.HasKnownEnding(name) || !output.IsOurs(export.path(name)) {
			continue
		}
		c, e := Clip{Name: name}, &entry{Files: []string{name}}
		if c.read(export.Folder, nil, nil); c.made != nil { // without it, any caption counts as the user's
			prompts[e] = c.made.prompt
		}
		if side, _, _ := strings.Cut(name, "/"); listed[side+"/"+ManifestName] {
			e.Side = side
		}
		digest, _ := ledger.DigestFile(export.path(name))
		inv.Clips, inv.Digests[name] = append(inv.Clips, e), []string{digest}
		if caption := captionName(e.Side, name); path.Dir(name) == path.Join(e.Side, "videos") && listed[caption] {
			inv.Layout, e.Files, inv.Digests[caption] = NVIDIA, append(e.Files, caption), []string{ledger.Digest([]byte(prompts[e]))}
		}
	}
	for manifest := range inv.found {
		inv.takeEdits(manifest)
		digest, _ := ledger.DigestFile(export.path(manifest))
		inv.Digests[manifest] = []string{digest}
	}
	for _, e := range inv.Clips {
		if e.Line != nil && e.Line.text("text") != prompts[e] {
			e.Edited = []string{"text"}
		}
	}
}

// writeInventory lists the files that have digests.
func (e Export) writeInventory(inv *inventory) error {
	inv.Files = slices.Sorted(maps.Keys(inv.Digests))
	return atomicfile.Write(e.path(ledger.ExportName), func(w io.Writer) error { return json.NewEncoder(w).Encode(inv) })
}

// standing returns the digest of what stands under a name in an export. It is empty if nothing does.
func (e Export) standing(name string) string {
	digest, err := ledger.DigestFile(e.path(name))
	if err != nil && exists(e.path(name)) {
		return "unreadable"
	}
	return digest
}

// remove deletes files of an earlier export, and the folders that they leave empty.
func (e Export) remove(names []string) error {
	for _, name := range names {
		if err := os.Remove(e.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
			_ = syscall.Rmdir(e.path(folder)) // a kill may have come after the one below it
		}
	}
	return nil
}
