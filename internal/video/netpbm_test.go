package video

import (
	"image/color"
	"testing"
)

func TestNetpbm(t *testing.T) {
	grey := func(level uint8) color.NRGBA { return color.NRGBA{level, level, level, 255} }
	const pam = "P7\nWIDTH 1\n# a note\nHEIGHT 2\n"
	// Each picture has two rows. want has the last pixel of each.
	for name, c := range map[string]struct {
		data string
		want [2]color.NRGBA
	}{
		"plain PBM":                 {"P1\n2 2\n0 1\n1 0\n", [2]color.NRGBA{black, white}},
		"plain PBM with no spaces":  {"P1\n3 2\n001\n110", [2]color.NRGBA{black, white}},
		"PBM with padded rows":      {"P4\n9 2\n\x00\x80\xff\x7f", [2]color.NRGBA{black, white}},
		"plain PGM on one line":     {"P2 1 2 15 5 15", [2]color.NRGBA{grey(85), white}},
		"plain PGM with CRLF":       {"P2\r\n# made by hand\r\n1 2 # size\r\n255\r\n7\r\n9\r\n", [2]color.NRGBA{grey(7), grey(9)}},
		"PGM that begins as spaces": {"P5\n1 2\n255\n\n ", [2]color.NRGBA{grey(10), grey(32)}},
		"PGM that begins as a #":    {"P5 1 2 255 #\x01", [2]color.NRGBA{grey(35), grey(1)}},
		"12-bit PGM":                {"P5\n1 2\n4095\n\x08\x00\x0f\xff", [2]color.NRGBA{grey(128), white}},
		"plain 16-bit PPM":          {"P3\n1 2\n65535\n51400 10280 7710\n0 0 0\n", [2]color.NRGBA{red, black}},
		"PPM":                       {"P6\n1 2\n255\n\xc8\x28\x1e\x28\xb4\x3c", [2]color.NRGBA{red, green}},
		"PAM, in which 1 is white":  {pam + "DEPTH 1\nMAXVAL 1\nTUPLTYPE BLACKANDWHITE\nENDHDR\n\x01\x00", [2]color.NRGBA{white, black}},
		"16-bit PAM with alpha":     {pam + "DEPTH 2\nMAXVAL 65535\nENDHDR\n\x40\x00\xff\xff\x40\x00\x00\x00", [2]color.NRGBA{grey(64), white}},
	} {
		t.Run(name, func(t *testing.T) {
			frame := lastFrame(t, save(t, "picture", []byte(c.data)))
			for y, want := range c.want {
				expectColour(t, frame, frame.Rect.Dx()-1, y, want, 0)
			}
		})
	}
}

func TestBadNetpbmIsRefused(t *testing.T) {
	for data, cause := range map[string]string{
		"P1\n2 2\n0 1 1":         "cut short",
		"P1\n2 2\n0 1 2 1":       "in place of 0 or 1",
		"P2\n2 2\n255\n1 2 3":    "cut short",
		"P2\n1 1\n255\nx":        "in place of a number",
		"P5\n1 1\n0\n\x00":       "largest value is 0",
		"P6\n2 2\n255\n123":      "cut short",
		"P5\n60000 60000\n255\n": "60000x60000",
	} {
		_, err := tail(t, save(t, "bad.pnm", []byte(data)), 1, 0)
		expectRefusal(t, err, "bad.pnm", cause)
	}
}
