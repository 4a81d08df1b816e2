package video

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"cosmos/internal/sys/usage"
)

// Without these flags swscale repeats chroma and comes out up to three levels dark.
const accurately = "bicubic+accurate_rnd+full_chroma_int"

// toRGBA returns the filters that give a decoded frame square pixels and 8-bit RGBA, or 16-bit grey for [Clip.ReadGrey].
func (m *movie) toRGBA() string {
	w, h := m.size()
	scale := fmt.Sprintf("scale=%d:%d:flags=%s", w, h, accurately)
	// From version 8, swscale fails on primaries and transfer functions that it does not know, though it converts neither.
	scale = "setparams=color_primaries=unknown:color_trc=unknown" + m.matrixOverride() + "," + scale
	if !m.plain && strings.HasPrefix(m.PixelFormat, "gray") || m.packGrey {
		// Grey has the full range, as it does from ffmpeg 8 on. x265 tags it as limited, which would clip a depth map at both ends.
		scale = "setparams=range=full," + scale
	}
	switch {
	case m.packGrey:
		return scale + ",format=gray16be"
	case m.isHDR():
		// Diffuse white is 203 cd/m² (ITU-R BT.2408). Mobius leaves the shadows and mid-tones
		// as they are and compresses what is brighter.
		return fmt.Sprintf("%s:in_color_matrix=bt2020,format=gbrp16le,"+
			"zscale=min=gbr:rin=full:tin=%s:pin=%s:t=linear:p=bt709:npl=203,format=gbrpf32le,"+
			"tonemap=mobius:desat=0,zscale=t=bt709,format=gbrp,format=rgba",
			scale, m.Transfer, tagOr(m.Primaries, "bt2020"))
	case (tagOr(m.Matrix, "") == "" || !m.plain && m.matrixOverride() != "") && (m.Width >= 1280 || m.Height > 576):
		// Players take untagged HD for BT.709. ffmpeg takes everything untagged for BT.601.
		scale += ":in_color_matrix=bt709"
	}
	if !m.plain && m.isWideGamut() && m.built("libzimg") && !m.hasAlpha() {
		scale += fmt.Sprintf(",format=gbrp16le,zscale=min=gbr:rin=full:tin=bt709:pin=%s:t=bt709:p=bt709,format=gbrp", m.Primaries)
	}
	return scale + ",format=rgba"
}

// matrixOverride drops a matrix that cannot be meant: a reserved one, or RGB's on samples that are YCbCr.
func (s stream) matrixOverride() string {
	if strings.HasPrefix(s.Matrix, "reserved") || s.Matrix == "gbr" && strings.HasPrefix(s.PixelFormat, "yuv") {
		return ":colorspace=unknown"
	}
	return ""
}

func (s stream) isWideGamut() bool { return s.Primaries == "bt2020" || s.Primaries == "smpte432" }

func (s stream) hasAlpha() bool {
	return s.Tags.Alpha == "1" || alphaFormats.MatchString(s.PixelFormat)
}

var alphaFormats = regexp.MustCompile(`^(yuva|gbrap|ya|pal8|a[rb]g|rgba|bgra)`)

// rareMatrices are those that swscale refuses, or takes for another.
var rareMatrices = []string{"ycgco", "ycgco-re", "ycgco-ro", "smpte2085", "chroma-derived-nc", "chroma-derived-c", "ictcp", "ipt-c2", "bt2020c"}

func tagOr(tag, otherwise string) string {
	if tag == "" || tag == "unknown" || strings.HasPrefix(tag, "reserved") {
		return otherwise
	}
	return tag
}

// isHDR reports whether the transfer function is PQ or HLG.
func (s stream) isHDR() bool { return s.Transfer == "smpte2084" || s.Transfer == "arib-std-b67" }

func (m *movie) checkColours() error {
	if !m.plain && slices.Contains(rareMatrices, m.Matrix) {
		return usage.Errorf("%s has the colour matrix %s, which cosmos cannot convert; export it as BT.709", m.name, m.Matrix)
	}
	if m.isHDR() && !m.built("libzimg") {
		return usage.Errorf("%s is HDR video, and this ffmpeg was built without libzimg to convert it; "+
			"install one with it (Debian's has it), or export the video as SDR", m.name)
	}
	return nil
}

// decoder names libvpx for transparent WebM, whose alpha ffmpeg's own decoders drop.
func (m *movie) decoder() []string {
	name := map[string]string{"vp8": "libvpx", "vp9": "libvpx-vp9"}[m.Codec]
	if m.Tags.Alpha != "1" || name == "" || !m.built("libvpx") {
		return nil
	}
	return []string{"-c:v", name}
}
