package atomicfile

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"
)

func TestOnlyAbandonedDraftsAreCleared(t *testing.T) {
	t.Chdir(t.TempDir())
	dead := exec.Command("true")
	if err := dead.Run(); err != nil {
		t.Fatal(err)
	}
	const day = 25 * time.Hour
	cases := []struct {
		name  string
		age   time.Duration
		stays bool
	}{
		{fmt.Sprintf("out/.cosmos-%s-%d-1.tmp", machine(), dead.Process.Pid), 0, false},
		{fmt.Sprintf(".cosmos-%s-%d-1.tmp", machine(), dead.Process.Pid), 0, false},
		{fmt.Sprintf("out/.cosmos-%s-%d-1.tmp", machine(), os.Getpid()), day, true},
		{fmt.Sprintf("out/.cosmos-0123456789ab-%d-1.tmp", dead.Process.Pid), 0, true},
		{"out/.cosmos-0123456789ab-7-2.tmp", day, false},
		{"out/.cosmos-123.tmp", day, false},
		{"out/.cosmos-mine.tmp", day, true},
	}
	for _, c := range cases {
		if err := errors.Join(os.MkdirAll(c.name+"/draft", 0o777), os.Chtimes(c.name, time.Time{}, time.Now().Add(-c.age))); err != nil {
			t.Fatal(err)
		}
	}
	if err := Check("out/a.png"); err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		if IsFolder(c.name) != c.stays {
			t.Errorf("%s stays: %v", c.name, !c.stays)
		}
	}
}
