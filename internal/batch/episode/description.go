package episode

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"cosmos/internal/settings"
	"cosmos/internal/sys/atomicfile"
)

// descriptionEnding follows the name of an episode's file, or in a data set's folder captions, that of the episode.
const descriptionEnding = ".model-caption.json"

// A Description is a caption that a model wrote. It has a file of its own, so it replaces nothing of the user's.
type Description struct {
	Format int    `json:"format"`
	Origin string `json:"origin"`
	Model  string `json:"model"`
	// Follows is the episode's own caption when this was written. It counts only while that is so.
	Follows string `json:"follows,omitempty"`
	Text    string `json:"text"`
}

const descriptionFormat = 1

// DescriptionFile returns the path of an episode's [Description] in the folder. The cameras of an episode share one.
func (e Episode) DescriptionFile() string {
	if e.Set != nil {
		return path.Join(e.setFolder, "captions", e.Row.Name()+descriptionEnding)
	}
	return e.File + descriptionEnding
}

// WriteDescription publishes what a model wrote of an episode below a folder. An earlier one that the user has edited is moved aside.
func (e Episode) WriteDescription(root, model, text string) error {
	return atomicfile.Save(Path(root, e.DescriptionFile()), func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(Description{descriptionFormat, "model-written", model, e.Caption, text})
	})
}

// described returns the episode with its description after its own caption, if it has one for that.
func (e Episode) described(root string) Episode {
	file := Path(root, e.DescriptionFile())
	e.Captioned = e.Caption != "" || e.CaptionErr != nil
	if _, err := os.Stat(file); err != nil || e.CaptionErr != nil {
		return e
	}
	var d Description
	text, err := settings.ReadPrompt(file)
	if err == nil && json.Unmarshal([]byte(text), &d) != nil || errors.Is(err, settings.ErrEmptyPrompt) {
		err = fmt.Errorf("%s is not the JSON that cosmos caption writes; mend it, or delete it", file)
	} else if d.Format > descriptionFormat {
		err = fmt.Errorf("%s has format %d, but this version of cosmos reads format %d; upgrade it", file, d.Format, descriptionFormat)
	}
	switch d.Text = strings.TrimSpace(d.Text); {
	case err != nil:
		e.Caption, e.CaptionErr = "", err
	case d.Follows != e.Caption || d.Text == "":
	case e.Caption == "" || strings.ContainsAny(e.Caption[len(e.Caption)-1:], ".!?"):
		e.Caption, e.Described = strings.TrimSpace(e.Caption+" "+d.Text), true
	default:
		e.Caption, e.Described = e.Caption+". "+d.Text, true
	}
	return e
}
