package hub

import (
	"cmp"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"cosmos/internal/sys/usage"
)

// The variables here, and their order, are those of huggingface_hub's constants.py.

// cacheRoot returns the folder that holds a folder for each repository.
func cacheRoot(option string) (string, error) {
	root := cmp.Or(option, under(envPath("COSMOS_CACHE_DIR"), "hub"),
		envPath("HF_HUB_CACHE"), envPath("HUGGINGFACE_HUB_CACHE"), under(hfHome(), "hub"))
	if root == "" {
		return "", usage.Errorf("there is no home folder for the model cache; set HF_HOME or COSMOS_CACHE_DIR")
	}
	return filepath.Abs(root)
}

func hfHome() string {
	return cmp.Or(envPath("HF_HOME"), under(envPath("XDG_CACHE_HOME"), "huggingface"), under(home(), ".cache/huggingface"))
}

func home() string {
	if dir, err := os.UserHomeDir(); err == nil {
		return dir
	}
	if u, err := user.Current(); err == nil {
		return u.HomeDir
	}
	return ""
}

// envPath returns a variable's path, with the ~ and $NAME that no shell has expanded.
func envPath(variable string) string {
	path := os.Expand(os.Getenv(variable), func(name string) string { return cmp.Or(os.Getenv(name), "$"+name) })
	if rest, ok := strings.CutPrefix(path+"/", "~/"); ok {
		return under(home(), rest)
	}
	return path
}

// under joins name to dir, unless there is no dir.
func under(dir, name string) string {
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, name)
}

func envTrue(variable string) bool {
	return slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(strings.TrimSpace(os.Getenv(variable))))
}

// offlineVariable names the variable that forbids connections, if one does.
func offlineVariable() string {
	for _, variable := range []string{"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"} {
		if os.Getenv(variable) != "" {
			if envTrue(variable) {
				return variable
			}
			break
		}
	}
	return ""
}

func endpoint() (*url.URL, error) {
	u, err := url.Parse(strings.TrimRight(cmp.Or(strings.TrimSpace(os.Getenv("HF_ENDPOINT")), "https://huggingface.co"), "/"))
	if err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		// Its value may hold a password.
		return nil, usage.Errorf("HF_ENDPOINT is not an address such as https://huggingface.co; correct or unset it")
	}
	return u, nil
}

// A token is a secret, and the name by which messages refer to it.
type token struct{ secret, source string }

// findToken returns the first token that is set, or the zero token.
func findToken(option string) (token, error) {
	candidates := []token{{option, "--hf-token"}}
	if !envTrue("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
		path := cmp.Or(envPath("HF_TOKEN_PATH"), under(hfHome(), "token"))
		stored, _ := os.ReadFile(path) // in a shared HF_HOME it may be someone else's, and unreadable
		candidates = append(candidates,
			token{os.Getenv("HF_TOKEN"), "HF_TOKEN"},
			token{os.Getenv("HUGGING_FACE_HUB_TOKEN"), "HUGGING_FACE_HUB_TOKEN"},
			token{string(stored), path})
	}
	for _, t := range candidates {
		t.secret = strings.TrimSpace(strings.TrimPrefix(t.secret, "\uFEFF"))
		if strings.ContainsFunc(t.secret, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\'' }) {
			return token{}, usage.Errorf("the token from %s has spaces, quotes or other stray characters; give the token alone", t.source)
		}
		if t.secret != "" {
			return t, nil
		}
	}
	return token{}, nil
}
