package list

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// readJSON reads objects that follow each other, as in JSON Lines, or that stand in an array.
func readJSON(text *bufio.Reader, each func(Row) error) error {
	r := &jsonReader{line: 1}
	r.decoder = json.NewDecoder(io.TeeReader(&uncommented{lineReader{text: text}}, &r.unread))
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
		job := Row{Line: r.line}
		if err := r.object(&job, 0); err != nil {
			return r.explain(err, job.Line)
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

func (r *jsonReader) object(job *Row, depth int) error {
	for {
		key, err := r.next()
		if err != nil || key == json.Delim('}') {
			return err
		}
		name, _ := key.(string) // the decoder allows nothing else here
		line := r.line
		switch token, err := r.next(); {
		case err != nil:
			return err
		case token == nil:
		case token == json.Delim('{') && isAside(name):
			if err := r.skipObject(); err != nil {
				return err
			}
		case token == json.Delim('{') && depth < maxDepth:
			s := section{name, Row{Line: line}}
			if err := r.object(&s.Row, depth+1); err != nil {
				return err
			}
			job.sections = append(job.sections, s)
		default:
			values, err := r.values(name, token)
			if err != nil {
				return err
			}
			job.Add(name, line, values...)
		}
	}
}

// values returns as text the plain value, or those of the list, that begins with token.
func (r *jsonReader) values(key string, token json.Token) (values []string, err error) {
	inList := token == json.Delim('[')
	for {
		if inList {
			if token, err = r.next(); err != nil || token == json.Delim(']') {
				return values, err
			}
		}
		if _, opens := token.(json.Delim); opens || token == nil {
			return nil, nested(key, r.line)
		}
		values = append(values, fmt.Sprint(token))
		if !inList {
			return values, nil
		}
	}
}

func (r *jsonReader) skipObject() error {
	for depth := 1; depth > 0; {
		switch token, err := r.next(); {
		case err != nil:
			return err
		case token == json.Delim('{'):
			depth++
		case token == json.Delim('}'):
			depth--
		}
	}
	return nil
}

// uncommented empties the lines that begin with #. No string of JSON holds a line break, so none is harmed.
type uncommented struct{ lineReader }

func (u *uncommented) Read(p []byte) (int, error) {
	if u.unread == "" {
		line, err := u.next()
		if err != nil {
			return 0, err
		}
		if IsNote(line) {
			u.unread = "\n"
		}
	}
	return u.lineReader.Read(p)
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
