package dataset

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"cosmos/internal/sys/usage"
	"cosmos/internal/video/output"
)

// The layouts of an export.
const (
	HuggingFace = "huggingface" // the clips under their own names
	NVIDIA      = "nvidia"      // videos/NAME.mp4, and its caption in metas/NAME.txt
)

// checkLayout returns a usage error if a layout cannot hold a clip.
func (s *Set) checkLayout(c *Clip, layout string) error {
	switch {
	case !output.HasKnownEnding(c.Name):
		return usage.Errorf("%s is a folder of frames, and an export holds one file for each clip; run the batch with --extension mp4", s.Path(c.Name))
	case layout == NVIDIA && !strings.EqualFold(path.Ext(c.Name), ".mp4"):
		return usage.Errorf("NVIDIA's layout holds only MP4 files, and %s is none; run the batch with --extension mp4", s.Path(c.Name))
	}
	return nil
}

// namesFor returns the names of a clip and of its actions inside one side of an export. If another
// clip has taken either, as one from another folder may have, they get a part of this one's stamp.
func namesFor(c *Clip, layout string, taken func(name string) bool) (clip, actions string) {
	for name := c.Name; ; name = strings.TrimSuffix(name, path.Ext(name)) + "-" + c.made.stamp[:8] + path.Ext(name) {
		ending := strings.ToLower(path.Ext(name))
		switch clip = name; {
		case layout == NVIDIA:
			clip = "videos/" + plainStem(name) + ending
		case misread.MatchString(name):
			clip = plainStem(name) + ending
		}
		if file := c.described().Actions; file != "" {
			actions = strings.TrimSuffix(clip, path.Ext(clip)) + "-actions" + path.Ext(file)
			if layout == NVIDIA {
				actions = "actions/" + plainStem(name) + path.Ext(file)
			}
		}
		if !taken(clip) && (actions == "" || !taken(actions)) {
			return clip, actions
		}
	}
}

// captionName returns where NVIDIA's layout has a clip's caption.
func captionName(side, clip string) string {
	return path.Join(side, "metas", strings.TrimSuffix(path.Base(clip), path.Ext(clip))+".txt")
}

// splitWords are those by which datasets sorts files into splits, wherever they stand in a path.
const splitWords = `train|training|validation|valid|val|dev|test|testing|eval|evaluation`

var (
	// misread matches a path that datasets would put in a split of its own, pass over, or take for a pattern or a URL.
	misread   = regexp.MustCompile(`(^|[-._ 0-9/])(` + splitWords + `)[-._ 0-9/]|(^|/)(\.|__)|[\\:*?\[\]]`)
	splitWord = regexp.MustCompile(splitWords)
	notPlain  = regexp.MustCompile(`[^A-Za-z0-9-]+`)
)

// plainStem returns a name for a clip that every loader takes as it is, and that no other clip has.
func plainStem(name string) string {
	words := strings.Trim(notPlain.ReplaceAllString(strings.TrimSuffix(name, path.Ext(name)), "_"), "_-")
	words = splitWord.ReplaceAllStringFunc(words[max(len(words)-100, 0):], strings.ToUpper)
	return fmt.Sprintf("%s-%.6x", cmp.Or(words, "clip"), sha256.Sum256([]byte(name)))
}

// alignColumns gives every line the same columns. datasets refuses splits whose columns differ in name or type, and a column
// of nulls has no type. So a missing text is empty, and any other column that a whole split lacks is left out, unless it is the user's.
func (s *Set) alignColumns(entries []*entry) {
	var blanks line
	sides, sidesWith, edited := map[string]bool{}, map[string]map[string]bool{}, map[string]bool{}
	for _, e := range entries {
		sides[e.Side] = true
		for _, c := range e.Line {
			if c.value == nil {
				continue
			}
			if sidesWith[c.name] == nil {
				sidesWith[c.name], blanks = map[string]bool{}, append(blanks, column{name: c.name})
				if _, isText := c.value.(string); isText {
					blanks[len(blanks)-1].value = ""
				}
			}
			sidesWith[c.name][e.Side] = true
			edited[c.name] = edited[c.name] || slices.Contains(e.Edited, c.name)
		}
	}
	blanks = slices.DeleteFunc(blanks, func(c column) bool {
		lacking := c.value == nil && len(sidesWith[c.name]) < len(sides) && !edited[c.name]
		if lacking {
			s.warn("the export has no column %q, because no clip of one split has it", c.name)
		}
		return lacking
	})
	for _, e := range entries {
		aligned := slices.Clone(blanks)
		for _, c := range e.Line {
			if at := blanks.index(c.name); at >= 0 && c.value != nil {
				aligned[at] = c
			}
		}
		e.Line = aligned
	}
}
