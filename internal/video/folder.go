package video

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"cosmos/internal/sys/usage"
)

// A file with one of these extensions is a frame even if it cannot be read, so that it is an error and not a gap.
var (
	plainExtensions   = []string{".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff"}
	pictureExtensions = append(strings.Fields(".apng .avif .heic .heif .jfif .jpe .jxl .jp2 .j2k .pbm .pgm .ppm .pnm .pam .pfm "+
		".exr .hdr .dpx .tga .qoi .pcx .sgi .dds .psd .dng .cr2 .cr3 .nef .arw .raf .orf .rw2"), plainExtensions...)
)

func openFolder(ctx context.Context, folder file) (*Clip, error) {
	dir := folder.path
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
		f := folder
		f.path = strings.TrimSuffix(dir, "/") + "/" + entry.Name()
		f.name = f.path
		if !strings.HasPrefix(entry.Name(), ".") && f.isPicture() {
			frames = append(frames, f)
		}
	}
	switch {
	case len(frames) == 0:
		return nil, usage.Errorf("the folder %s has no pictures; it needs files such as PNG or JPEG", dir)
	case len(frames) > MaxFrames:
		return nil, tooLong(dir)
	}
	frames.sort(folder.plain)
	return &Clip{name: dir, source: frames, count: len(frames)}, nil
}

func (f file) hasPictureExtension() bool {
	extension := strings.ToLower(filepath.Ext(f.path))
	return slices.Contains(plainExtensions, extension) || !f.plain && slices.Contains(pictureExtensions, extension)
}

func (f file) isPicture() bool {
	if info, err := os.Stat(f.path); err == nil && !info.Mode().IsRegular() {
		return false
	}
	if f.hasPictureExtension() {
		return true
	}
	head, _ := f.head()
	format := formatOf(head)
	if f.plain {
		return format == formatAPNG || format == "HEIC" || slices.Contains(plainExtensions, "."+strings.ToLower(string(format)))
	}
	return format != formatOther
}

// stem returns a file's name in lower case, without an extension that would put "a 2.png" before "a.png".
func (f file) stem() string {
	name := strings.ToLower(filepath.Base(f.path))
	if f.hasPictureExtension() {
		return strings.TrimSuffix(name, filepath.Ext(name))
	}
	return name
}

func (s stills) sort(plain bool) {
	stems := make([]string, len(s))
	for i, f := range s {
		stems[i] = f.stem()
	}
	if !plain {
		alignDecimals(stems)
	}
	keys := make(map[string]string, len(s))
	for i, f := range s {
		keys[f.path] = stems[i]
	}
	slices.SortStableFunc(s, func(a, b file) int { return naturalOrder(keys[a.path], keys[b.path]) })
}

var decimal = regexp.MustCompile(`\d+(?:\.(\d+))?`)

// alignDecimals gives all the numbers in names as many decimal places as the longest, so that 0.25 comes before 0.5.
// It leaves them alone if a frame's number follows the point, as in take1.9 and take1.10: a fraction that is
// written in as few digits as it needs does not end in 0, and a counter does not begin with one.
func alignDecimals(names []string) {
	var places int
	var endsInZero, beginsWithZero bool
	for _, name := range names {
		for _, match := range decimal.FindAllStringSubmatch(name, -1) {
			fraction := match[1]
			places = max(places, len(fraction))
			endsInZero = endsInZero || len(fraction) > 1 && strings.HasSuffix(fraction, "0")
			beginsWithZero = beginsWithZero || len(fraction) > 1 && fraction[0] == '0'
		}
	}
	if places == 0 || endsInZero && !beginsWithZero {
		return
	}
	for i, name := range names {
		names[i] = decimal.ReplaceAllStringFunc(name, func(number string) string {
			whole, fraction, _ := strings.Cut(number, ".")
			return whole + "." + fraction + strings.Repeat("0", places-len(fraction))
		})
	}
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
