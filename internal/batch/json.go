package batch

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// readJSON reads objects that follow each other, as in JSON Lines, or that stand in an array.
func readJSON(text *bufio.Reader, each func(row) error) error {
	r := &jsonReader{line: 1}
	r.decoder = json.NewDecoder(io.TeeReader(text, &r.unread))
	r.decoder.UseNumber() // a seed may have more digits than a float64
	for inArray := false; ; {
		token, err := r.next()
		switch {
		case errors.Is(err, io.EOF) && !inArray:
			return nil
		case err != nil:
			return r.explain(err, r.line)
		case token == json.Delim('[') && !inArray, token == json.Delim(']'):
			inArray = !inArray
			continue
		case token != json.Delim('{'):
			return errorAt(r.line, `a job is an object, as in {"prompt": "A car"}, not %.40q`, fmt.Sprint(token))
		}
		job := row{line: r.line}
		if err := r.object(&job); err != nil {
			return r.explain(err, job.line)
		}
		if err := each(job); err != nil {
			return err
		}
	}
}

// A jsonReader goes token by token, which keeps the lines, and keys that are given twice.
type jsonReader struct {
	decoder *json.Decoder
	unread  bytes.Buffer // what the decoder has taken, from offset on
	offset  int64
	line    int
}

func (r *jsonReader) next() (json.Token, error) {
	token, err := r.decoder.Token()
	end := r.decoder.InputOffset()
	r.line += bytes.Count(r.unread.Next(int(end-r.offset)), []byte("\n"))
	r.offset = end
	return token, err
}

func (r *jsonReader) object(job *row) error {
	for {
		key, err := r.next()
		if err != nil || key == json.Delim('}') {
			return err
		}
		name, _ := key.(string) // the decoder allows nothing else here
		line := r.line
		values, err := r.values(name)
		if err != nil {
			return err
		}
		if values != nil {
			job.add(name, line, values...)
		}
	}
}

// values returns a plain value, or those of a list, as text. It returns nil for null.
func (r *jsonReader) values(key string) (values []string, err error) {
	for inList := false; ; {
		token, err := r.next()
		switch text, isText := token.(string); {
		case err != nil || token == json.Delim(']') || token == nil && !inList:
			return values, err
		case token == json.Delim('[') && !inList:
			inList, values = true, []string{}
			continue
		case token == json.Delim('[') || token == json.Delim('{') || token == nil:
			return nil, nested(key, r.line)
		case isText:
			values = append(values, text)
		default:
			values = append(values, fmt.Sprint(token))
		}
		if !inList {
			return values, nil
		}
	}
}

func nested(key string, line int) error {
	return errorAt(line, "%.40q must have a plain value or a list of those; the file is the list of jobs itself, and nothing in a job is nested", key)
}

// explain rewords the decoder's error about the job that begins on some line.
func (r *jsonReader) explain(err error, began int) error {
	switch {
	case errors.As(err, new(syntaxError)):
		return err
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return errorAt(began, "the JSON is cut short; close its quotes and brackets, or copy the list again")
	case began != r.line:
		return errorAt(r.line, "this is not JSON (%v), in the job that begins on line %d; check the quotes, commas and brackets", err, began)
	}
	return errorAt(r.line, "this is not JSON (%v); check the quotes, commas and brackets", err)
}
