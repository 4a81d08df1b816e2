//go:build !cuda && !onnxruntime

package machine

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"cosmos/internal/job"
	"cosmos/internal/sys/usage"
)

type warnings struct {
	job.Observer
	list []string
}

func (w *warnings) Warn(message string) { w.list = append(w.list, message) }

func onBus(vendor, class string) fstest.MapFS {
	const slot = "sys/bus/pci/devices/0000:01:00.0/"
	return fstest.MapFS{slot + "vendor": {Data: []byte(vendor + "\n")}, slot + "class": {Data: []byte(class + "\n")}}
}

func TestAutoGivesNoLongJobToTheCPUBesideACard(t *testing.T) {
	card := onBus("0x10de", "0x030200")
	for name, c := range map[string]struct {
		files           fstest.MapFS
		options         Options
		hidden, refused bool
		warnings        int
	}{
		"a card":          {files: card, refused: true},
		"a device file":   {files: fstest.MapFS{"dev/nvidia3": {}}, refused: true},
		"the VAE on auto": {files: card, options: Options{Device: "cpu", VAEDevice: "auto"}, refused: true},
		"a short job":     {files: card, options: Options{ShortJob: true}, warnings: 1},
		"--device cpu":    {files: card, options: Options{Device: "cpu"}},
		"a hidden card":   {files: card, hidden: true},
		"another maker's": {files: onBus("0x1002", "0x030000")},
		"NVIDIA's bridge": {files: onBus("0x10de", "0x060400")},
		"only the driver": {files: fstest.MapFS{"dev/nvidiactl": {}}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("CUDA_VISIBLE_DEVICES", "")
			if !c.hidden {
				os.Unsetenv("CUDA_VISIBLE_DEVICES")
			}
			root = c.files
			var warned warnings
			c.options.Observer = &warned
			m, err := Open(t.Context(), c.options)
			if c.refused {
				if !usage.Is(err) || !strings.Contains(err.Error(), "`make") || !strings.Contains(err.Error(), "device cpu") {
					t.Fatalf("got %v, want a refusal with both remedies", err)
				}
				return
			}
			if err != nil {
				t.Fatal(err)
			}
			defer m.Close()
			if len(warned.list) != c.warnings || !strings.HasPrefix(m.Placement.Name(), "cpu") {
				t.Errorf("got %s, with the warnings %q", m.Placement.Name(), warned.list)
			}
		})
	}
}
