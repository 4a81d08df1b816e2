package hub

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"testing"
)

func TestCacheOrder(t *testing.T) {
	clearEnvironment(t)
	for _, step := range [][3]string{ // each outranks those before it
		{"HOME", "/home/u", "/home/u/.cache/huggingface/hub"},
		{"XDG_CACHE_HOME", "/xdg", "/xdg/huggingface/hub"},
		{"HF_HOME", "~/hf", "/home/u/hf/hub"},
		{"HUGGINGFACE_HUB_CACHE", "$HOME/old", "/home/u/old"},
		{"HF_HUB_CACHE", "/a$HF_UNSET/", "/a$HF_UNSET"},
		{"COSMOS_CACHE_DIR", "/cosmos", "/cosmos/hub"},
	} {
		t.Setenv(step[0], step[1])
		if got, err := cacheRoot(""); got != step[2] {
			t.Errorf("with %s: got %q, %v; want %q", step[0], got, err, step[2])
		}
	}
	if got, _ := cacheRoot("/option"); got != "/option" {
		t.Errorf("the option gave %q", got)
	}
}

func TestTokenOrder(t *testing.T) {
	w := newWorld(t)
	want := func(option, secret string) {
		t.Helper()
		if got, err := findToken(option); got.secret != secret || err != nil {
			t.Errorf("got %q, %v; want %q", got, err, secret)
		}
	}
	want("", "")
	w.write(filepath.Join(os.Getenv("HF_HOME"), "token"), "\uFEFFstored\r\n")
	t.Setenv("COSMOS_CACHE_DIR", t.TempDir())
	want("", "stored")
	t.Setenv("HF_TOKEN_PATH", filepath.Join(t.TempDir(), "moved"))
	w.write(os.Getenv("HF_TOKEN_PATH"), "moved")
	want("", "moved")
	t.Setenv("HUGGING_FACE_HUB_TOKEN", "old")
	want("", "old")
	t.Setenv("HF_TOKEN", " new\r")
	want("", "new")
	want("flag", "flag")
	t.Setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "yes")
	want("", "")
	want("flag", "flag")
}

func TestBadSettingsAreNamedButNotShown(t *testing.T) {
	w := newWorld(t)
	for _, token := range []string{secret + "\nX-Other: 1", "Bearer " + secret, `"` + secret + `"`} {
		t.Setenv("HF_TOKEN", token)
		w.refuses(wholeModel, "the token from HF_TOKEN has")
	}
	t.Setenv("HF_ENDPOINT", "me:"+secret+"@mirror")
	w.refuses(wholeModel, "HF_ENDPOINT is not an address")
	w.noRequests()
}

func TestGatedRepository(t *testing.T) {
	w := newWorld(t)
	w.Gate(repo, "hf_right")
	for _, want := range []Selection{wholeModel, Files("model.pt"), Files("model_index.json")} {
		w.options.Token = ""
		w.refuses(want, "is gated", "accept its licence at "+w.URL+"/"+repo, "HF_TOKEN or --hf-token")
		w.options.Token = secret
		w.refuses(want, "the token from --hf-token has no access", "accept its licence at "+w.URL+"/"+repo)
	}
	w.options.Token = "hf_right"
	w.holds(w.pull(wholeModel), needed)
}

func TestOtherRefusals(t *testing.T) {
	w := newWorld(t)
	w.answer("/", func(rw http.ResponseWriter, r *http.Request) {
		rw.Header().Set("X-Error-Message", r.Header.Get("Authorization"))
		http.Error(rw, r.Header.Get("Authorization"), http.StatusUnauthorized)
	})
	w.refuses(wholeModel, "check its name", "if it is private")
	t.Setenv("HF_TOKEN", secret)
	w.refuses(wholeModel, "does not accept the token from HF_TOKEN")
}

func TestTokenGoesOnlyToTheHub(t *testing.T) {
	w := newWorld(t)
	w.options.Token = secret
	w.pull(wholeModel)
	got := map[bool]map[string]bool{false: {}, true: {}}
	for _, r := range w.Requests() {
		got[r.CDN][r.Authorization] = true
	}
	if len(got[false]) != 1 || !got[false]["Bearer "+secret] || len(got[true]) != 1 || !got[true][""] {
		t.Errorf("the hub saw %v and the CDN %v", got[false], got[true])
	}

	r := remote{endpoint: &url.URL{Scheme: "https", Host: "hub.test"}}
	for address, want := range map[string]bool{
		"https://HUB.test/x": true, "http://hub.test": false, "https://cdn.hub.test": false, "https://hub.test:8443": false,
	} {
		if u, _ := url.Parse(address); r.isHub(u) != want {
			t.Errorf("isHub(%s) = %v", address, !want)
		}
	}
}
