package cli

import "testing"

func TestTheDoctorsReportHoldsNoPath(t *testing.T) {
	for text, want := range map[string]string{
		"9.28.1, /home/jo/.local/lib/libcudnn.so.9":                            "9.28.1",
		"13.2, /mnt/c/Users/Jo Smith/my libs/libnvrtc.so.13":                   "13.2",
		"loading /home/jo/a.so: /home/jo/a.so: invalid ELF header":             "loading ...: invalid ELF header",
		"libcuda.so.1 is not in /home/jo/my libs, the loader's path; run make": "libcuda.so.1 was not found; run make",
		"could not be stored (mkdir secret/cache: read-only)\nagain":           "could not be stored (mkdir ...: read-only); again",
		`exec: "~/bin/ffmpeg": permission denied`:                              `exec: "...": permission denied`,
	} {
		if got := withoutPaths(text); got != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}
