package batch

import (
	"errors"
	"os"
	"strings"
	"testing"
)

func TestWhereAListMayWrite(t *testing.T) {
	here := t.TempDir()
	t.Chdir(here)
	err := errors.Join(os.MkdirAll("out/frames", 0o777), os.Mkdir("far", 0o777), os.WriteFile("out/a.png", nil, 0o666), os.WriteFile("out/list", nil, 0o666),
		os.Symlink("../far", "out/away"), os.Symlink("out/a.png", "link.png"), os.Symlink("out", "alias"))
	if err != nil {
		t.Fatal(err)
	}
	for rows, want := range map[string]string{
		"p," + here + "/out/b.png":             "",
		"p," + here + "/alias/new/b.png":       "",
		"p,./":                                 "",
		"p,frames/next/,,,out/frames":          "",
		"p," + here + "/outer/b.png":           "leads out of --output-dir",
		"p,../b.png":                           "leads out of --output-dir",
		"p,away/b.png":                         "leads out of --output-dir",
		"p,away/../b.png":                      "leads out of --output-dir",
		"p,b.png,../notes.txt":                 "leads out of --output-dir",
		"p,b.png,list":                         "would overwrite the list",
		"p,a.png\np,b.gif,,link.png":           "is an output of line 2",
		"p,b.gif,,link.png\np,a.png":           "would overwrite an input of line 2",
		"p,b.gif,,,out/frames\np,frames/c.png": "one of the frames that line 2 reads",
		"p,frames/c.png\np,b.gif,,,out/frames": "is an output of line 2",
		"p,b.png,w\np,c.png,,,,out/w":          "is an output of line 2",
	} {
		list := "prompt,output,save-latents,image,video,lora\n" + rows
		_, err := Load("j", strings.NewReader(list), Options{Flags: flags("output-dir=out"), Reads: []string{"alias/list"}})
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", rows, err, want)
		}
	}
}
