package cli

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"cosmos/configs"
	"cosmos/internal/dataset/prep"
	"cosmos/internal/sys/usage"
)

func FuzzPrepPreset(f *testing.F) {
	for _, name := range prep.Presets() {
		text, _ := fs.ReadFile(configs.Prep, "prep/"+name+".yaml")
		f.Add(text)
	}
	path := filepath.Join(f.TempDir(), "preset.yaml")
	f.Fuzz(func(t *testing.T, text []byte) {
		if err := os.WriteFile(path, text, 0o666); err != nil {
			t.Fatal(err)
		}
		o := prepOptions{preset: path, job: prep.Job{Settings: prep.Defaults()}}
		o.presettable = prepSettingFlags(&o.job.Settings)
		err := o.applyPreset()
		if err == nil {
			err = o.job.Settings.Check()
		}
		if err != nil && !usage.Is(err) {
			t.Error(err)
		}
	})
}
