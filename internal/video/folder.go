package video

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cosmos/internal/usage"
)

// A file with one of these extensions is a frame even if it cannot be read, so that a
// damaged frame is an error and not a gap.
var pictureExtensions = []string{".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff"}

func openFolder(ctx context.Context, dir string) (*Clip, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, unreadable(dir, err)
	}
	var frames stills
	for _, entry := range entries {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		// filepath.Join would resolve the .. of link/.. by its spelling.
		path := strings.TrimSuffix(dir, "/") + "/" + entry.Name()
		if f := (file{path, path}); !strings.HasPrefix(entry.Name(), ".") && f.isPicture() {
			frames = append(frames, f)
		}
	}
	switch {
	case len(frames) == 0:
		return nil, usage.Errorf("the folder %s has no pictures; it needs PNG, JPEG, GIF, WebP, BMP or TIFF files", dir)
	case len(frames) > MaxFrames:
		return nil, tooLong(dir)
	}
	slices.SortStableFunc(frames, func(a, b file) int {
		return naturalOrder(stem(a.path), stem(b.path))
	})
	return &Clip{name: dir, source: frames, count: len(frames)}, nil
}

func (f file) isPicture() bool {
	if info, err := os.Stat(f.path); err == nil && !info.Mode().IsRegular() {
		return false
	}
	if slices.Contains(pictureExtensions, strings.ToLower(filepath.Ext(f.path))) {
		return true
	}
	format, _ := f.sniff()
	return format != formatOther
}

// stem returns a file's name in lower case, without an extension that would put "a 2.png" before "a.png".
func stem(path string) string {
	name := strings.ToLower(filepath.Base(path))
	if extension := filepath.Ext(name); slices.Contains(pictureExtensions, extension) {
		return strings.TrimSuffix(name, extension)
	}
	return name
}

// naturalOrder compares names with each run of digits taken as one number: f2 before f10.
func naturalOrder(a, b string) int {
	const digits = "0123456789"
	for a != "" && b != "" {
		restA, restB := strings.TrimLeft(a, digits), strings.TrimLeft(b, digits)
		var order int
		if restA == a || restB == b {
			order, restA, restB = cmp.Compare(a[0], b[0]), a[1:], b[1:]
		} else {
			x, y := strings.TrimLeft(a[:len(a)-len(restA)], "0"), strings.TrimLeft(b[:len(b)-len(restB)], "0")
			order = cmp.Or(cmp.Compare(len(x), len(y)), cmp.Compare(x, y))
		}
		if order != 0 {
			return order
		}
		a, b = restA, restB
	}
	return cmp.Compare(len(a), len(b))
}
