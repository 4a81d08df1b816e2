package review

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"cosmos/internal/dataset"
	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/video"
)

// find returns what a request names. A request never holds a path: only a clip's name, and the index of one of its parts.
func (srv *Server) find(r *http.Request) (*dataset.Set, *dataset.Clip, dataset.Part, error) {
	set, query := srv.folder.current().set, r.URL.Query()
	if c := set.Find(query.Get("clip")); c != nil {
		for _, part := range set.Parts(c) {
			if strconv.Itoa(part.Index) == query.Get("part") && part.InLedger {
				return set, c, part, nil
			}
		}
	}
	return nil, nil, dataset.Part{}, errUnknown
}

// maxRange is the most that answers a request for the rest of a file. A browser stops reading a
// long video once it has enough, and six such answers would take all its connections to this server.
const maxRange = 1 << 20

var openRange = regexp.MustCompile(`^bytes=(\d{1,18})-$`)

func (srv *Server) file(w http.ResponseWriter, r *http.Request) error {
	_, _, part, err := srv.find(r)
	if err != nil || part.File == "" {
		return errUnknown
	}
	if match := openRange.FindStringSubmatch(r.Header.Get("Range")); match != nil {
		from, _ := strconv.ParseInt(match[1], 10, 64) // 18 digits fit
		r.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", from, from+maxRange-1))
	}
	return send(w, r, part.File, "private, no-cache")
}

func (srv *Server) preview(w http.ResponseWriter, r *http.Request) error {
	set, c, part, err := srv.find(r)
	if err != nil {
		return err
	}
	select {
	case srv.encoders <- struct{}{}:
		defer func() { <-srv.encoders }()
	case <-r.Context().Done():
		return r.Context().Err()
	}
	scratch, err := os.MkdirTemp("", "cosmos-review-") // which only this user may enter
	if err != nil {
		return err
	}
	defer atomicfile.RemoveFolder(scratch)
	path := filepath.Join(scratch, "preview.mp4")
	if part.Still() {
		path = filepath.Join(scratch, "preview.jpg")
	}
	if err := set.WritePreview(r.Context(), c, part, path); err != nil {
		return err
	}
	return send(w, r, path, "private, max-age=3600")
}

// send types a file as a picture or a video by its name, so that no content can make a page of it.
func send(w http.ResponseWriter, r *http.Request, path, caching string) error {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a named pipe would wait for ever
	if err != nil {
		return fmt.Errorf("%w: %w", errUnknown, err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return errUnknown
	}
	kind, ending := "video/", strings.Replace(strings.ToLower(filepath.Ext(path)[1:]), "jpg", "jpeg", 1)
	if video.NamesPicture(path) || ending == "gif" || ending == "apng" {
		kind = "image/"
	}
	w.Header().Set("Content-Type", kind+ending)
	w.Header().Set("Cache-Control", caching)
	http.ServeContent(w, r, "", info.ModTime(), file)
	return nil
}
