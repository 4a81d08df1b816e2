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

// A Gallery is the page on which a folder's clips are watched and rejected.
type Gallery struct {
	Title string `json:"title"`
	// Snapshot is nil for a page that asks its server for the folder as it is now.
	Snapshot *Snapshot `json:"snapshot"`
}

// A Snapshot is a folder as it was when its page was written.
type Snapshot struct {
	State
	// Key and Written tell the choices that a browser keeps for this folder and this page from those for others.
	Key     string `json:"key"`
	Written int64  `json:"written"` // in milliseconds
	// Link leads to rejected.txt, and Lines are what that held. The page saves them again.
	Link  string `json:"link"`
	Lines []Line `json:"lines,omitempty"`
}

// A Line is one of rejected.txt, with the ids of the cards that it names.
type Line struct {
	Text  string   `json:"text"`
	Cards []string `json:"cards,omitempty"`
}

// A State brings a page up to date.
type State struct {
	Version  int      `json:"version"`
	Cards    []Card   `json:"cards,omitempty"`    // that are new or changed since the version that the page has
	Removed  []string `json:"removed,omitempty"`  // the ids of those that have gone since
	Rejected []string `json:"rejected,omitempty"` // the ids of all that are
	Critic   string   `json:"critic,omitempty"`
	Run      []string `json:"run,omitempty"` // how far the batch is
	Warnings []string `json:"warnings,omitempty"`
}

// A Card is a clip, or a job that has none.
type Card struct {
	ID   string `json:"id"` // the name, escaped for a URL's query
	Name string `json:"name"`
	Line string `json:"line,omitempty"` // that rejects it, unless that is the name

	Episode string `json:"episode,omitempty"`
	Camera  string `json:"camera,omitempty"`
	// Cards of one Recording have the same files as their references. Those of one Moment also follow
	// the same frames of them, and so play together. Those of one Variant differ in their seed alone.
	Recording string `json:"recording"`
	Moment    string `json:"moment,omitempty"`
	Variant   string `json:"variant,omitempty"`

	View       *View   `json:"view,omitempty"`
	Seconds    float64 `json:"seconds,omitempty"`
	References []View  `json:"references,omitempty"` // its source and its controls

	Status      string        `json:"status"`
	Error       string        `json:"error,omitempty"`
	Prompt      string        `json:"prompt"`
	Seed        int           `json:"seed"`
	Notes       []ledger.Note `json:"notes,omitempty"`
	Score       *float64      `json:"score,omitempty"`
	Fidelity    *float64      `json:"fidelity,omitempty"`
	Reason      string        `json:"reason,omitempty"`
	Flags       []string      `json:"flags,omitempty"`
	DuplicateOf string        `json:"duplicateOf,omitempty"`
	// RejectedBy has the other lists that name it, which a page with no server cannot change.
	RejectedBy []string `json:"rejectedBy,omitempty"`
}

// A View is a picture or a clip. The page shows the first of its forms that the browser can.
type View struct {
	Label string `json:"label,omitempty"`
	Forms []Form `json:"forms,omitempty"`
}

// A Form is a file, or a preview that the server makes of it.
type Form struct {
	URL     string `json:"url"`
	Picture bool   `json:"picture,omitempty"`
	Preview bool   `json:"preview,omitempty"`
	// Start is the time in a video of the clip's first frame. End, unless it is 0, is where another episode begins.
	Start float64 `json:"start,omitempty"`
	End   float64 `json:"end,omitempty"`
	Speed float64 `json:"speed,omitempty"` // its seconds for each of the clip's, if that is not 1
}

var (
	//go:embed gallery.html
	gallerySource string
	//go:embed gallery.css
	galleryStyle string
	//go:embed player.js
	playerScript string
	//go:embed choices.js
	choicesScript string
	//go:embed gallery.js
	galleryScript string

	galleryLayout = template.Must(template.New("gallery").Parse(gallerySource))
)

// Render writes the page.
func (g Gallery) Render(w io.Writer) error {
	script := `"use strict";` + "\n" + playerScript + choicesScript + galleryScript
	digest := sha256.Sum256([]byte(script)) // the page lets no other script run
	return galleryLayout.Execute(w, map[string]any{
		"Gallery": g, "Style": template.CSS(galleryStyle), "Script": template.JS(script), "ScriptDigest": base64.StdEncoding.EncodeToString(digest[:]),
	})
}

// Write publishes the page of a snapshot at path.
func (g Gallery) Write(path string) error {
	if err := Check("-o", path); err != nil {
		return err
	}
	for i := range g.Snapshot.Cards {
		g.Snapshot.Cards[i].Error = hideHome(g.Snapshot.Cards[i].Error)
	}
	for i, warning := range g.Snapshot.Warnings {
		g.Snapshot.Warnings[i] = hideHome(warning)
	}
	return atomicfile.Save(path, g.Render)
}
