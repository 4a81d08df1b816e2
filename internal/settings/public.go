package settings

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// PublicPath returns the last part of a key's path. A model's id on the hub stays whole.
func PublicPath(key, path string, p Provenance) string {
	if key == "model" && p.Commit != "" && strings.Count(path, "/") == 1 && !strings.ContainsAny(path[:1], "./~") || !strings.Contains(path, "/") {
		return path
	}
	return filepath.Base(path)
}

// PublicRecord returns a record that names no folder. It still replays, with its files beside it.
func PublicRecord(record []byte) ([]byte, error) {
	file, err := Parse("its settings", record)
	if err != nil {
		return nil, err
	}
	root, _ := parseDocument(record) // Parse has read it
	for pair := range slices.Chunk(root.Content, 2) {
		name, value := Canonical(pair[0].Value), pair[1]
		if name == provenanceKey {
			p := file.Provenance
			p.Output, p.Guard = "", PublicGuard(p.Guard)
			if err := value.Encode(p); err != nil {
				return nil, err
			}
		}
		key, _ := Find(name)
		for _, node := range append([]*yaml.Node{value}, value.Content...) {
			if node.Kind != yaml.ScalarNode || !key.Value.hasPath() {
				continue
			}
			label := 0
			if key.Value.Kind == controlKind {
				label = strings.IndexByte(node.Value, '=') + 1
			}
			*node = *scalar(node.Value[:label] + PublicPath(name, node.Value[label:], file.Provenance))
		}
	}
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err = encoder.Encode(root)
	return text.Bytes(), err
}

// PublicGuard returns a guard's name without a folder. A server may know its model by a path.
func PublicGuard(name string) string {
	if model, ok := strings.CutPrefix(name, "model "); ok && strings.IndexAny(model, "./~") == 0 {
		return "model " + filepath.Base(model)
	}
	return name
}
