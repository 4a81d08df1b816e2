package ledger

import (
	"errors"
	"os"
	"testing"

	"cosmos/internal/sys/paths"
)

func TestAnOutputIsRejectedByThePathThatWasPrinted(t *testing.T) {
	root := paths.Real(t.TempDir())
	folder := root + "/runs/clips"
	lines := "clips/a.mp4\n./runs/clips/day/b.mp4\n" + root + "/link/clips/c.mp4\nother/d.mp4\n"
	err := errors.Join(os.MkdirAll(folder, 0o777), os.Symlink("runs", root+"/link"), os.WriteFile(folder+"/"+RejectsName, []byte(lines), 0o666))
	check := func(wanted map[string]bool) {
		t.Helper()
		for name, want := range wanted {
			if got, unread := new(Rejects).Has(folder + "/" + name); got != want || err != nil || unread != nil {
				t.Errorf("%s: got %t (%v, %v)", name, got, err, unread)
			}
		}
	}
	check(map[string]bool{"a.mp4": true, "day/b.mp4": true, "c.mp4": true, "b.mp4": false, "d.mp4": false})

	err = os.Mkdir(folder+"/clips", 0o777)
	check(map[string]bool{"a.mp4": false, "clips/a.mp4": true})
}
