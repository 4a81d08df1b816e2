package report

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"io"

	"cosmos/internal/job/ledger"
	"cosmos/internal/sys/atomicfile"
)

// A Gallery is the page on which a folder's clips are watched and rejected. It links to the clips, and has all else inside.
type Gallery struct {
	Title   string   `json:"title"`
	Critic  string   `json:"critic"`
	Sources []Source `json:"sources"`
	Cards   []Card   `json:"cards"`
	// OtherRejects are the lines of rejected.txt that name no card. The page saves them again.
	OtherRejects []string `json:"otherRejects,omitempty"`
}

// A Source is the recording that some clips continue.
type Source struct {
	Name   string  `json:"name"` // empty for the clips that continue nothing
	Camera string  `json:"camera,omitempty"`
	Link   string  `json:"link,omitempty"`
	Start  float64 `json:"start,omitempty"`
	End    float64 `json:"end,omitempty"`
}

// A Card is a clip, or a job that has none.
type Card struct {
	Name         string        `json:"name"`
	Source       int           `json:"source"`
	Link         string        `json:"link,omitempty"`
	Status       string        `json:"status"`
	Error        string        `json:"error,omitempty"`
	Prompt       string        `json:"prompt"`
	Seed         int           `json:"seed"`
	ContextTimes []float64     `json:"context,omitempty"`
	Notes        []ledger.Note `json:"notes,omitempty"`
	Rejected     bool          `json:"rejected,omitempty"`
	Score        *float64      `json:"score,omitempty"`
	Reason       string        `json:"reason,omitempty"`
	Flags        []string      `json:"flags,omitempty"`
	DuplicateOf  string        `json:"duplicateOf,omitempty"`
}

var (
	//go:embed gallery.html
	gallerySource string
	//go:embed gallery.js
	galleryScript string

	galleryLayout = template.Must(template.New("gallery").Parse(gallerySource))
)

// Write publishes the page at path.
func (g Gallery) Write(path string) error {
	if err := Check("-o", path); err != nil {
		return err
	}
	for i := range g.Cards {
		g.Cards[i].Error = hideHome(g.Cards[i].Error)
	}
	digest := sha256.Sum256([]byte(galleryScript)) // the page lets no other script run
	data := map[string]any{"Gallery": g, "Script": template.JS(galleryScript), "ScriptDigest": base64.StdEncoding.EncodeToString(digest[:])}
	return atomicfile.Save(path, func(w io.Writer) error { return galleryLayout.Execute(w, data) })
}
