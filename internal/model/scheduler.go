package model

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"cosmos/internal/settings"
	"cosmos/internal/usage"
)

// readScheduler returns the settings in a model folder's scheduler config, if it has one.
func readScheduler(folder string) (settings.Layer, error) {
	if folder == "" {
		return nil, nil
	}
	path := filepath.Join(folder, "scheduler", "scheduler_config.json")
	var config map[string]any
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err == nil {
		err = json.Unmarshal(data, &config)
	}
	if err != nil {
		return nil, usage.Errorf("%s cannot be read: %w; download it again", path, err)
	}

	var layer settings.Layer
	for _, key := range []string{"sigma_max", "sigma_min", "sigma_data", "final_sigmas_type"} {
		if value := config[key]; value != nil {
			layer = append(layer, settings.Entry{
				Key: settings.Canonical(key), Values: []string{fmt.Sprint(value)}, Origin: settings.Origin{File: path},
			})
		}
	}
	return layer, nil
}
