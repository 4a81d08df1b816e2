package server

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"cosmos/internal/job/action"
)

// runAndWait calls reply with a job that has completed. The job is not stored, and stops if its client leaves.
func (srv *Server) runAndWait(w http.ResponseWriter, r *http.Request, kind string, reply func(entry) (any, error)) (any, error) {
	e, err := srv.admit(w, r, kind)
	if err != nil {
		return nil, err
	}
	defer srv.queue.discard(e)
	if kind == Videos && e.Clip.HasActions {
		return nil, badField(modeField, "predicts actions, which this reply has no room for; send it to /v1/videos")
	}
	e.Warnings = append(e.Warnings, e.Request.ignoredFields()...)
	asked := e.Request
	e.done = make(chan struct{})
	srv.queue.submit(e)
	select {
	case <-e.done:
	case <-r.Context().Done():
		return nil, errStopping
	}
	ended := srv.queue.snapshot(e)
	if ended.Error != nil {
		return nil, ended.Error
	}
	ended.Request = asked // the queue forgets it
	return reply(ended)
}

func (srv *Server) createImages(w http.ResponseWriter, r *http.Request) (any, error) {
	return srv.runAndWait(w, r, Images, func(e entry) (any, error) {
		var data []object
		for i, path := range e.outputs {
			picture, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			image := object{"b64_json": picture, "seed": e.Clip.Seed + i}
			if e.Request.Fields["response_format"] == "url" { // The server keeps no pictures, so the address holds it.
				image = object{"url": "data:image/" + e.Clip.Format + ";base64," + base64.StdEncoding.EncodeToString(picture), "seed": image["seed"]}
			}
			data = append(data, image)
		}
		return object{"created": e.Ended.Unix(), "data": data, "size": e.Clip.size(), "output_format": e.Clip.Format, "warnings": e.Warnings}, nil
	})
}

func (srv *Server) createVideoAndWait(w http.ResponseWriter, r *http.Request) (any, error) {
	return srv.runAndWait(w, r, Videos, func(e entry) (any, error) {
		for _, warning := range e.Warnings {
			w.Header().Add("X-Cosmos-Warning", fmt.Sprintf("%+.300q", warning))
		}
		w.Header().Set("X-Cosmos-Seed", strconv.Itoa(e.Clip.Seed))
		return nil, e.sendContent(w, r)
	})
}

func (srv *Server) createVideo(w http.ResponseWriter, r *http.Request) (any, error) {
	e, err := srv.admit(w, r, Videos)
	if err == nil {
		e, err = srv.queue.store(e)
	}
	if err != nil {
		return nil, err
	}
	return srv.describe(srv.queue.snapshot(e)), nil
}

func (c clip) size() string { return fmt.Sprintf("%dx%d", c.Width, c.Height) }

func (c clip) mediaType() string {
	if c.Format == "gif" || c.Format == "apng" {
		return "image/" + c.Format
	}
	return "video/" + c.Format
}

// describe returns OpenAI's video object, with some more members.
func (srv *Server) describe(e entry) object {
	c := e.Clip
	video := object{
		"id": e.id, "object": "video", "model": e.Model, "status": e.Status, "progress": e.percent, "error": e.Error,
		"created_at": e.Created.Unix(), "completed_at": nil, "expires_at": nil,
		"prompt": c.Prompt, "size": c.size(), "seconds": fmt.Sprint(max(math.Round(float64(c.Frames)/c.FPS), 1)),
		"num_frames": c.Frames, "fps": c.FPS, "seed": c.Seed, "media_type": c.mediaType(), "warnings": e.Warnings, "resumed": e.Resumed,
	}
	if e.ended() {
		video["completed_at"], video["expires_at"] = e.Ended.Unix(), e.Ended.Add(srv.opt.Keep).Unix()
	}
	if e.Status == completed {
		video["progress"] = 100
	}
	return video
}

func (srv *Server) getVideo(_ http.ResponseWriter, r *http.Request) (any, error) {
	found, err := srv.queue.find(r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	e := srv.queue.snapshot(found)
	video := srv.describe(e)
	if e.Status == completed && e.Clip.HasActions {
		actions, err := action.Read(filepath.Join(e.dir, predictedActions))
		if err != nil {
			return nil, e.gone(err)
		}
		rows := slices.Collect(slices.Chunk(actions.Floats(), actions.Shape[1]))
		video["action"] = object{"data": rows, "shape": []int(actions.Shape), "dtype": "float32", "raw_action_dim": actions.Shape[1]}
	}
	return video, nil
}

func (srv *Server) getContent(w http.ResponseWriter, r *http.Request) (any, error) {
	found, err := srv.queue.find(r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	switch e := srv.queue.snapshot(found); {
	case cmp.Or(r.URL.Query().Get("variant"), "video") != "video":
		return nil, badField("variant", "must be video here")
	case e.Error != nil:
		return nil, refuse(http.StatusUnprocessableEntity, e.Error.Code, "the video has failed: %s", e.Error.Message)
	case e.Status != completed:
		return nil, refuse(http.StatusNotFound, "not_completed", "the video is %s; poll it until it is completed", e.Status)
	default:
		return nil, e.sendContent(w, r)
	}
}

func (e *entry) sendContent(w http.ResponseWriter, r *http.Request) error {
	file, err := os.Open(filepath.Join(e.dir, e.Clip.fileName()))
	if err != nil {
		return e.gone(err)
	}
	defer file.Close()
	w.Header().Set("Content-Type", e.Clip.mediaType())
	http.ServeContent(w, r, "", e.Ended, file)
	return nil
}

func (srv *Server) deleteVideo(_ http.ResponseWriter, r *http.Request) (any, error) {
	e, err := srv.queue.find(r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	srv.queue.discard(e)
	return object{"id": e.id, "object": "video.deleted", "deleted": true}, nil
}

const (
	defaultPage = 100
	maxPage     = 1000
)

func (srv *Server) listVideos(_ http.ResponseWriter, r *http.Request) (any, error) {
	query := r.URL.Query()
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(defaultPage)))
	order, after := cmp.Or(query.Get("order"), "desc"), query.Get("after")
	switch {
	case err != nil || limit < 1 || limit > maxPage:
		return nil, badField("limit", "must be a whole number from 1 to %d", maxPage)
	case order != "asc" && order != "desc":
		return nil, badField("order", "must be asc or desc")
	case after != "" && !isID(after):
		return nil, badField("after", "must be a video's id")
	}
	page := srv.queue.page(after, limit+1, order == "desc")
	list := object{"object": "list", "has_more": len(page) > limit, "first_id": nil, "last_id": nil}
	data := []object{}
	for _, e := range page[:min(limit, len(page))] {
		data = append(data, srv.describe(e))
		list["first_id"], list["last_id"] = page[0].id, e.id
	}
	list["data"] = data
	return list, nil
}
