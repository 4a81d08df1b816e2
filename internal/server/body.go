package server

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

const (
	maxBodyBytes = 512 << 20
	maxTextBytes = 1 << 20 // of all but the uploads
)

func tooLarge(what string, limit int64) *problem {
	return refuse(http.StatusRequestEntityTooLarge, "request_too_large", "%s may have %s at most", what, humanize.IBytes(uint64(limit)))
}

// readBody reads JSON or a form, and saves each upload in dir under its field's name.
func (req *request) readBody(w http.ResponseWriter, r *http.Request, dir string) error {
	kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	what, limit := "a request with no upload", int64(maxTextBytes)
	if kind == "multipart/form-data" {
		what, limit = "a request", maxBodyBytes
	}
	if r.ContentLength > limit {
		return tooLarge(what, limit)
	}
	r.Body = http.MaxBytesReader(w, r.Body, limit)

	var err error
	switch kind {
	case "multipart/form-data":
		err = req.readParts(r, dir)
	case "application/json":
		err = req.readJSON(r.Body)
	case "application/x-www-form-urlencoded":
		err = req.readForm(r.Body)
	default:
		return refuse(http.StatusUnsupportedMediaType, "invalid_body", "Content-Type must be application/json or multipart/form-data")
	}
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return tooLarge(what, limit)
	case err == nil || errors.As(err, new(*problem)) || errors.As(err, new(*fs.PathError)):
		return err
	}
	return refuse(http.StatusBadRequest, "invalid_body", "the body is not %s: %.200v", kind, err)
}

func (req *request) readJSON(body io.Reader) error {
	text, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	return req.setAll("", strings.TrimPrefix(string(text), "\ufeff"))
}

func (req *request) readForm(body io.Reader) error {
	text, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	if json.Valid(text) { // curl -d calls it a form
		return req.setAll("", string(text))
	}
	form, err := url.ParseQuery(string(text))
	for _, name := range slices.Sorted(maps.Keys(form)) {
		for i := 0; err == nil && i < len(form[name]); i++ {
			err = req.set(name, form[name][i])
		}
	}
	return err
}

func (req *request) readParts(r *http.Request, dir string) error {
	parts, err := r.MultipartReader()
	if err != nil {
		return err
	}
	lists := map[string][]string{} // OpenAI's client sends a part for each item, with [] after the name
	for room := int64(maxTextBytes); ; {
		part, err := parts.NextPart()
		if err == io.EOF { //nolint:errorlint // a body that is cut short gives a wrapped one
			for _, name := range slices.Sorted(maps.Keys(lists)) {
				if err := req.setList(name, lists[name]); err != nil {
					return err
				}
			}
			_, err = io.Copy(io.Discard, r.Body) // net/http notices that a client has left only after the body's end
			return err
		} else if err != nil {
			return err
		}
		name, isItem := strings.CutSuffix(part.FormName(), "[]")
		if f, _ := findField(name, req.Kind); f.upload && part.FileName() != "" {
			if err := req.save(name, part, dir); err != nil {
				return err
			}
			continue
		}
		text, err := io.ReadAll(io.LimitReader(part, room+1))
		if err != nil {
			return err
		}
		if isItem {
			lists[name] = append(lists[name], string(text))
		} else if err := req.set(name, string(text)); err != nil {
			return err
		}
		room -= int64(len(part.FormName()) + len(text))
		if room < 0 {
			return tooLarge("the text of a request", maxTextBytes)
		}
	}
}

// setList sets a field to a list of numbers.
func (req *request) setList(name string, items []string) error {
	if strings.HasSuffix(name, "[]") {
		return badField("extra_params", "has a list of lists, whose rows a form does not keep; send all of it as one JSON string")
	}
	return req.set(name, "["+strings.Join(items, ",")+"]")
}

// setAll sets each member of a JSON object.
func (req *request) setAll(prefix, object string) error {
	var members map[string]json.RawMessage
	if err := json.Unmarshal([]byte(object), &members); err != nil {
		if prefix != "" {
			return badField(strings.TrimSuffix(prefix, "."), "must be a JSON object")
		}
		return refuse(http.StatusBadRequest, "invalid_body", "the body must be a JSON object")
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		text := string(members[name])
		if text == "null" {
			continue
		} else if (name == "prompt" || name == "negative_prompt") && text[0] == '[' {
			return badField(name, "must be one text, and not a list; send a request for each")
		}
		_ = json.Unmarshal(members[name], &text) // what is no string keeps its JSON
		if err := req.set(prefix+name, text); err != nil {
			return err
		}
	}
	return nil
}

// spellings turns the other names of the members of extra_params into ours. OpenAI's client writes brackets in a form.
var spellings = strings.NewReplacer("extra_args", "extra_params", "[", ".", "]", "")

// set is the one way for a client's text into a request.
func (req *request) set(name, text string) error {
	if name == "extra_params" || name == "extra_args" {
		return req.setAll(name+".", text)
	}
	f, known := findField(spellings.Replace(name), req.Kind)
	_, given := req.Fields[f.name]
	switch {
	case !known:
		return unknownField(name, req.Kind)
	case given:
		return badField(name, "is given twice; keep one")
	case f.upload:
		return badField(name, "must be an uploaded file, and not a path or a URL; with curl, write -F %s=@FILE", name)
	case f.only != nil && !slices.Contains(f.only, strings.ToLower(text)):
		return badField(name, "must be %s here, not %.40q", strings.Join(f.only, " or "), text)
	case f.only != nil:
		text = strings.ToLower(text)
	}
	req.Fields[f.name] = text
	return nil
}

// save keeps an upload. The field's value is then its digest.
func (req *request) save(name string, content io.Reader, dir string) error {
	if _, given := req.Fields[name]; given {
		return badField(name, "is given twice; keep one")
	}
	file, err := os.Create(filepath.Join(dir, name))
	if err != nil {
		return err
	}
	digest := sha256.New()
	_, err = io.Copy(io.MultiWriter(file, digest), content)
	req.Fields[name] = fmt.Sprintf("sha256:%x", digest.Sum(nil))
	return errors.Join(err, file.Sync(), file.Close())
}
