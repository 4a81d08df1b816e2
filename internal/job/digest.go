package job

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"cosmos/internal/model"
	"cosmos/internal/model/checkpoint"
	"cosmos/internal/model/family"
	"cosmos/internal/settings"
	"cosmos/internal/sys/cores"
)

// A modelID identifies a job's models by their content, so a copy on another machine has the same one.
// It is zero if a model is not on this machine.
type modelID struct {
	hash    string // of all the bytes that the model reads
	sampled string // see digestFiles
}

// matches reports whether an output was made with these models. An older output has only the sampled digest.
func (id modelID) matches(p settings.Provenance) bool {
	if p.ModelHash != "" {
		return p.ModelHash == id.hash
	}
	return p.Weights != "" && p.Weights == id.sampled
}

// joinIDs returns the id of the models of a job's stages.
func joinIDs(ids []modelID) modelID {
	if slices.Contains(ids, modelID{}) {
		return modelID{}
	}
	var hashes, sampled []string
	for _, id := range ids {
		hashes, sampled = append(hashes, id.hash), append(sampled, id.sampled)
	}
	return modelID{strings.Join(hashes, " "), strings.Join(sampled, " ")}
}

// identify returns a model's id, and a key for all that a prompt's conditioning depends on.
// Outputs record the id, so what goes into it must be the same in every release.
func identify(ctx context.Context, m *model.Model, s settings.Settings, note func(string)) (id modelID, textKey string, err error) {
	hashes, err := hashWeights(ctx, m, note)
	if err != nil {
		return id, "", err
	}
	all := sha256.New()
	for _, c := range m.Checkpoints {
		var part strings.Builder
		for _, file := range c.Files {
			part.WriteString(hashes[file.Name()])
		}
		part.Write(c.LoRAConfigs)
		fmt.Fprintf(all, "%q", part.String())
		if !c.KnownConfig {
			fmt.Fprintf(all, "%q", c.Config)
		}
		if c.Text {
			textKey += fmt.Sprintln(string(c.Config), part.String(), c.LoRASettings, s.EMA && c.Format.Kind != checkpoint.TextEncoder)
		}
	}
	small, err := hashSmallFiles(ctx, m, s)
	fmt.Fprint(all, small)
	return modelID{fmt.Sprintf("sha256:%x", all.Sum(nil)[:16]), digestFiles(weightFiles(m, s))}, textKey, err
}

// hashWeights returns the hash of each of a model's checkpoints and LoRAs, by its path.
func hashWeights(ctx context.Context, m *model.Model, note func(string)) (map[string]string, error) {
	var files []*os.File
	for _, c := range m.Checkpoints {
		for _, file := range c.Files {
			if !slices.ContainsFunc(files, func(f *os.File) bool { return f.Name() == file.Name() }) {
				files = append(files, file)
			}
		}
	}
	reading := sync.OnceFunc(func() { note("hashing the weights, which is done once for each new or changed file") })
	sums := make([]string, len(files))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(cores.Allowed)
	for i, file := range files {
		group.Go(func() (err error) {
			sums[i], err = hashFile(ctx, file, reading)
			return err
		})
	}
	err := group.Wait()
	hashes := map[string]string{}
	for i, file := range files {
		hashes[file.Name()] = sums[i]
	}
	return hashes, err
}

// tokenizerFiles are those that a tokenizer may read beside its vocabulary.
var tokenizerFiles = []string{"tokenizer_config.json", "chat_template.jinja", "chat_template.json"}

// hashSmallFiles returns the sorted hashes of the tokenizers, the chat templates and the pipeline's configs.
// It goes by a list of names, so that another file in the model's folder changes nothing.
func hashSmallFiles(ctx context.Context, m *model.Model, s settings.Settings) (hashes []string, err error) {
	names := slices.Concat(tokenizerFiles, family.IndexFiles, []string{
		"tokenizer.json", "spiece.model", "vocab.json", "merges.txt", filepath.Base(family.SchedulerFile),
	})
	paths := slices.DeleteFunc(slices.Clone(m.Others), func(path string) bool { return !slices.Contains(names, filepath.Base(path)) })
	if info, err := os.Stat(s.Tokenizer); err == nil && !info.IsDir() {
		paths = append(paths, s.Tokenizer)
		for _, name := range append([]string{"merges.txt"}, tokenizerFiles...) {
			paths = append(paths, filepath.Join(filepath.Dir(s.Tokenizer), name))
		}
	}
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil { // the model has opened those that it needs
			continue
		}
		hash, err := hashFile(ctx, file, func() {})
		if err = cmp.Or(err, file.Close()); err != nil {
			return nil, err
		}
		hashes = append(hashes, hash)
	}
	slices.Sort(hashes)
	return slices.Compact(hashes), nil
}
