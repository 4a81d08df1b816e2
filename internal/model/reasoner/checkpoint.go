package reasoner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"cosmos/internal/ml/nn"
	"cosmos/internal/model/family"
	"cosmos/internal/model/hub"
	"cosmos/internal/model/llm"
	"cosmos/internal/model/llm/vision"
	"cosmos/internal/model/tokenizer"
	"cosmos/internal/model/weights"
	"cosmos/internal/sys/paths"
	"cosmos/internal/sys/usage"
)

// Cosmos 3 keeps its two networks in these folders. Other models have both at their top.
const textFolder, towerFolder = "transformer", "vision_encoder"

// SmallFiles selects what [ReadConfig] reads.
var SmallFiles = hub.All(
	hub.Optional("generation_config.json", "video_preprocessor_config.json", "processor_config.json"),
	hub.FirstOf("preprocessor_config.json", "processor_config.json"), hub.Files("config.json"),
)

// TextFiles selects all of a repository that a reasoner needs until it is shown a picture.
func TextFiles(files []string) []string {
	return hub.All(SmallFiles, hub.Tokenizer("."), hub.Network(folderFor(textFolder, files)))(files)
}

// TowerFiles selects the rest.
func TowerFiles(files []string) []string {
	return hub.Network(folderFor(towerFolder, files))(files)[1:] // Edge's folder has no config
}

func folderFor(component string, files []string) string {
	if slices.ContainsFunc(files, func(name string) bool { return path.Dir(name) == textFolder }) {
		return component
	}
	return "."
}

// ReadConfig reads the small files of a model's folder.
func ReadConfig(folder string) (Config, error) {
	files := family.Files{Folder: folder}
	var model json.RawMessage
	if err := files.ReadJSON("config.json", &model); err != nil {
		return Config{}, err
	} else if model == nil {
		return Config{}, usage.Errorf("%s has no config.json at its top, so it holds no reasoner; give the whole folder of Cosmos 3 or of Qwen3-VL", folder)
	}
	c, err := parseConfig(model)
	if err != nil {
		return c, usage.Errorf("%s: %w", filepath.Join(folder, "config.json"), err)
	}

	generation := struct {
		Stops *tokenIDs `json:"eos_token_id"`
	}{(*tokenIDs)(&c.stops)}
	both := struct {
		Picture *processor `json:"image_processor"`
		Video   *processor `json:"video_processor"`
	}{&c.picture, &c.video}
	videoFile := "video_preprocessor_config.json"
	if !exists(filepath.Join(folder, videoFile)) {
		videoFile = "preprocessor_config.json"
	}
	err = cmp.Or(
		files.ReadJSON("generation_config.json", &generation), files.ReadJSON("preprocessor_config.json", &c.picture),
		files.ReadJSON(videoFile, &c.video), files.ReadJSON("processor_config.json", &both),
	)
	if fault := cmp.Or(c.picture.check(), c.video.check()); err == nil && fault != nil {
		err = usage.Errorf("the preprocessor's config in %s %w; download it again", folder, fault)
	}
	return c, err
}

// A Checkpoint is a reasoner's open files. The tower's are opened when a picture first needs them.
type Checkpoint struct {
	Config
	// FetchTower, if set, brings the tower's files into the folder.
	FetchTower func(context.Context) error

	folder          string
	tokenizer       *tokenizer.BPE
	language, sight *network
}

// A network is the tensors of the text or of the tower.
type network struct {
	weights.Source
	identity string // differs if its files do
}

// Open reads a folder's configs and tokenizer, and the headers of the text's weights. The caller must close it.
func Open(folder string) (*Checkpoint, error) {
	config, err := ReadConfig(folder)
	if err != nil {
		return nil, err
	}
	c := &Checkpoint{Config: config, folder: folder}
	if c.tokenizer, err = tokenizer.OpenBPE(folder); err != nil {
		return nil, err
	} else if c.tokenizer.Size() > c.text.Vocabulary {
		return nil, family.Mismatch("the tokenizer in %s has %d tokens, but the model knows %d", folder, c.tokenizer.Size(), c.text.Vocabulary)
	}
	c.tokenizer.UseProcessorsTemplate(folder)
	if err := c.tokenizer.CheckChat([]tokenizer.Message{inParts("user", tokenizer.TrialText)}, chatVariables(false)); err != nil {
		return nil, err
	}
	if c.stops == nil {
		c.stops = []int{c.tokenizer.EOS}
	}
	c.language, err = c.open(textFolder, c.text.GenerateLayout(), textName)
	return c, err
}

// OpenTower makes the checkpoint ready for pictures, which may take a download. A question with a picture does it too.
func (c *Checkpoint) OpenTower(ctx context.Context) (err error) {
	if c.sight != nil {
		return nil
	}
	if c.FetchTower != nil {
		if err := c.FetchTower(ctx); err != nil {
			return err
		}
	}
	c.sight, err = c.open(towerFolder, c.tower.Layout(), towerName)
	return err
}

// Close unmaps the files.
func (c *Checkpoint) Close() error {
	if c.sight == nil {
		return c.language.Close()
	}
	return errors.Join(c.language.Close(), c.sight.Close())
}

var (
	textPrefix  = regexp.MustCompile(`^(model\.)?(language_model\.|text_model\.)?`)
	towerPrefix = regexp.MustCompile(`^(model\.)?(visual\.|vision_model\.)?`)
	// textLayers goes from diffusers' names, and those of Edge's class, to Qwen's.
	textLayers = strings.NewReplacer(
		".to_q.", ".q_proj.", ".to_k.", ".k_proj.", ".to_v.", ".v_proj.", ".to_out.", ".o_proj.",
		".norm_q.", ".q_norm.", ".norm_k.", ".k_norm.", ".fc1.", ".up_proj.", ".fc2.", ".down_proj.",
	)
)

func textName(stored string) string {
	return textLayers.Replace(textPrefix.ReplaceAllString(stored, ""))
}

func towerName(stored string) string { return towerPrefix.ReplaceAllString(stored, "") }

// open returns the tensors of a layout, of which rename gives the names.
func (c *Checkpoint) open(component string, layout nn.Layout, rename func(stored string) string) (*network, error) {
	folder := c.folder
	if exists(filepath.Join(folder, textFolder)) {
		if folder = filepath.Join(folder, component); !exists(folder) {
			return nil, usage.Errorf("%s has no %s folder, which the reasoner needs to see; download it too", c.folder, component)
		}
	}
	archive, err := weights.OpenArchive(folder, weights.Options{Unwanted: func(stored string) bool { return layout[rename(stored)] == nil }})
	if err != nil {
		return nil, err
	}
	stored := map[string]string{}
	for _, name := range archive.Names() {
		stored[rename(name)] = name
	}
	if c.tiedEmbeddings && stored[llm.HeadName] == "" {
		stored[llm.HeadName] = stored[llm.EmbeddingName]
	}
	n := &network{Source: weights.Rename(archive, stored)}
	if component == towerFolder {
		n.Source = vision.Adapt(n.Source)
	}
	if faults := layout.Faults(n); len(faults) > 0 {
		const shown = 10
		return nil, errors.Join(usage.Errorf("%s does not match the config.json of %s in %d tensors; download it again:\n  %s",
			folder, c.folder, len(faults), strings.Join(faults[:min(len(faults), shown)], "\n  ")), archive.Close())
	}
	for _, file := range archive.Files() {
		info, err := file.Stat()
		if err != nil {
			return nil, errors.Join(err, archive.Close())
		}
		n.identity += fmt.Sprintln(paths.Real(file.Name()), info.Size(), info.ModTime().UnixNano())
	}
	return n, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
