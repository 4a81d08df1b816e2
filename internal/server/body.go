package server

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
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
	maxBodyBytes   = 512 << 20
	maxInlineBytes = 32 << 20 // of all but the uploaded files, and so of data: URLs
	maxTextBytes   = 1 << 20  // of all but those too
)

func tooLarge(what string, limit int64) *problem {
	return refuse(http.StatusRequestEntityTooLarge, "request_too_large", "%s may have %s at most", what, humanize.IBytes(uint64(limit)))
}

// A body fills in a request, and saves its files in dir.
type body struct {
	*request
	dir       string
	textBytes int
}

// readBody reads JSON or a form, and saves each upload in dir under its field's name.
func (req *request) readBody(w http.ResponseWriter, r *http.Request, dir string) error {
	kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	what, limit := "a request with no upload", int64(maxInlineBytes)
	if kind == "multipart/form-data" {
		what, limit = "a request", maxBodyBytes
	}
	if r.ContentLength > limit {
		return tooLarge(what, limit)
	}
	r.Body = http.MaxBytesReader(w, r.Body, limit)

	var err error
	b := &body{request: req, dir: dir}
	switch kind {
	case "multipart/form-data":
		err = b.readParts(r)
	case "application/json":
		err = b.readJSON(r.Body)
	case "application/x-www-form-urlencoded":
		err = b.readForm(r.Body)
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

func (b *body) readJSON(r io.Reader) error {
	text, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	return b.setAll("", strings.TrimPrefix(string(text), "\ufeff"))
}

func (b *body) readForm(r io.Reader) error {
	text, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	if json.Valid(text) { // curl -d calls it a form
		return b.setAll("", string(text))
	}
	form, err := url.ParseQuery(string(text))
	for _, name := range slices.Sorted(maps.Keys(form)) {
		for i := 0; err == nil && i < len(form[name]); i++ {
			err = b.set(name, form[name][i])
		}
	}
	return err
}

func (b *body) readParts(r *http.Request) error {
	parts, err := r.MultipartReader()
	if err != nil {
		return err
	}
	lists := map[string][]string{} // OpenAI's client sends a part for each item, with [] after the name
	for room := int64(maxInlineBytes); ; {
		part, err := parts.NextPart()
		if err == io.EOF { //nolint:errorlint // a body that is cut short gives a wrapped one
			for _, name := range slices.Sorted(maps.Keys(lists)) {
				if err := b.setList(name, lists[name]); err != nil {
					return err
				}
			}
			_, err = io.Copy(io.Discard, r.Body) // net/http notices that a client has left only after the body's end
			return err
		} else if err != nil {
			return err
		}
		name, isItem := strings.CutSuffix(part.FormName(), "[]")
		if f, _ := findField(name, b.Kind); f.upload && part.FileName() != "" {
			if err := b.save(name, part); err != nil {
				return err
			}
			continue
		}
		text, err := io.ReadAll(io.LimitReader(part, room+1))
		if err != nil {
			return err
		}
		room -= int64(len(part.FormName()) + len(text))
		if room < 0 {
			return tooLarge("the text and the data: URLs of a request", maxInlineBytes)
		}
		if isItem {
			lists[name] = append(lists[name], string(text))
		} else if err := b.set(name, string(text)); err != nil {
			return err
		}
	}
}

// setList sets a field to a list of numbers.
func (b *body) setList(name string, items []string) error {
	if strings.HasSuffix(name, "[]") {
		return badField("extra_params", "has a list of lists, whose rows a form does not keep; send all of it as one JSON string")
	}
	return b.set(name, "["+strings.Join(items, ",")+"]")
}

// setAll sets each member of a JSON object.
func (b *body) setAll(prefix, object string) error {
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
		if err := b.set(prefix+name, text); err != nil {
			return err
		}
	}
	return nil
}

// spellings turns the other names of the members of extra_params into ours. OpenAI's client writes brackets in a form.
var spellings = strings.NewReplacer("extra_args", "extra_params", "[", ".", "]", "")

// set is the one way for a client's text into a request.
func (b *body) set(name, text string) error {
	ours := spellings.Replace(name)
	if upload, ok := b.findReference(ours); ok {
		return b.saveDataURL(name, upload, text)
	}
	if ours == "images" && strings.HasPrefix(text, "[") { // OpenAI's list of pictures to edit
		var items []json.RawMessage
		if json.Unmarshal([]byte(text), &items) != nil || len(items) != 1 {
			return badField(name, "must be a list of one picture")
		}
		text = string(items[0])
	}
	isObject := strings.HasPrefix(strings.TrimSpace(text), "{")
	if ours == "extra_params" || isObject && b.holdsReference(ours) {
		return b.setAll(name+".", text)
	}
	if isHint(ours) && isObject {
		return cmp.Or(b.set(name, "true"), b.setAll(name+".", text))
	}
	if b.textBytes += len(name) + len(text); b.textBytes > maxTextBytes {
		return tooLarge("the text of a request", maxTextBytes)
	}
	f, known := findField(ours, b.Kind)
	_, given := b.Fields[f.name]
	switch {
	case !known && b.holdsReference(ours):
		return badField(name, "must be a JSON object that holds a data: URL")
	case !known:
		return unknownField(name, b.Kind)
	case given:
		return badField(name, "is given twice; keep one")
	case f.upload:
		return badField(name, "must be an uploaded file, and not a path or a URL; with curl, write -F %s=@FILE", name)
	case isHint(ours) && !slices.Contains(eitherWay, strings.ToLower(text)):
		return badField(name, "must be true or an object, and cannot name a file on the server; upload the control as %s", controlField)
	case f.only != nil && !slices.Contains(f.only, strings.ToLower(text)):
		return badField(name, "must be %s here, not %.40q", strings.Join(f.only, " or "), text)
	case f.only != nil:
		text = strings.ToLower(text)
	}
	b.Fields[f.name] = text
	return nil
}

// findReference returns the upload for which a field gives a data: URL.
func (b *body) findReference(name string) (upload string, ok bool) {
	f, ok := findField(references[name], b.Kind)
	return f.name, ok
}

// holdsReference reports whether a field is an object that has a data: URL as a member.
func (b *body) holdsReference(name string) bool {
	_, image := b.findReference(name + ".image_url")
	_, video := b.findReference(name + ".video_url")
	return image || video
}

// saveDataURL keeps the content of a URL such as data:image/png;base64,iVBOR as an upload.
func (b *body) saveDataURL(name, upload, url string) error {
	header, content, _ := strings.Cut(url, ",")
	if !strings.HasPrefix(header, "data:") || !strings.HasSuffix(header, ";base64") {
		return badField(name, "must be a data: URL in base64, since this server fetches nothing; or upload the file as %s", upload)
	}
	err := b.save(upload, base64.NewDecoder(base64.RawStdEncoding, strings.NewReader(strings.TrimRight(content, "=\r\n"))))
	if errors.As(err, new(base64.CorruptInputError)) || errors.Is(err, io.ErrUnexpectedEOF) {
		return badField(name, "is not valid base64; encode the file again")
	}
	return err
}

// save keeps an upload. The field's value is then its digest.
func (b *body) save(name string, content io.Reader) error {
	if _, given := b.Fields[name]; given {
		return badField(name, "is given twice; keep one")
	}
	file, err := os.Create(filepath.Join(b.dir, name))
	if err != nil {
		return err
	}
	digest := sha256.New()
	_, err = io.Copy(io.MultiWriter(file, digest), content)
	b.Fields[name] = fmt.Sprintf("sha256:%x", digest.Sum(nil))
	return errors.Join(err, file.Sync(), file.Close())
}
