package chat

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"cosmos/internal/sys/retry"
	"cosmos/internal/sys/usage"
)

// maxResponse is the most that is read from a server, in bytes.
const maxResponse = 1 << 20

func (c *Client) post(ctx context.Context, request any, choices []string) (Answer, error) {
	question, err := json.Marshal(request)
	if err != nil {
		return Answer{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()
	lost := func(err error) error {
		if ctx.Err() != nil {
			err = fmt.Errorf("no answer in %v (%s-timeout)", c.config.Timeout, c.config.Flag)
		}
		return &retry.Transient{Err: fmt.Errorf("%s: %s", c.url.Host, c.Excerpt(err.Error()))}
	}

	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url.String(), bytes.NewReader(question))
	if err != nil {
		return Answer{}, lost(errors.Unwrap(err))
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "cosmos")
	if c.config.Key != "" {
		req.Header.Set("Authorization", "Bearer "+c.config.Key)
	}
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return Answer{}, lost(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxResponse+1))

	var completion struct{ Choices []choice }
	switch {
	case err != nil:
		return Answer{}, lost(err)
	case resp.StatusCode != http.StatusOK:
		return Answer{}, c.refusal(resp, complaint(body))
	case len(body) > maxResponse:
		return Answer{}, fmt.Errorf("its answer is longer than %d bytes", maxResponse)
	case json.Unmarshal(body, &completion) != nil || len(completion.Choices) != 1:
		return Answer{}, fmt.Errorf("%s did not answer with one chat completion%s", c.url.Host, c.aside(complaint(body)))
	}
	return completion.Choices[0].answer(choices), nil
}

// A statusError is a server's refusal of a request that it might take in another dialect.
type statusError struct {
	error
	status    int
	complaint string
}

// refusal explains a response that is not a success.
func (c *Client) refusal(resp *http.Response, complaint string) error {
	status := resp.StatusCode
	answered := fmt.Sprintf("%s answered %d %s", c.url.Host, status, http.StatusText(status))
	err := &statusError{errors.New(answered + c.aside(complaint)), status, complaint}
	switch {
	case status == http.StatusUnauthorized, status == http.StatusForbidden: // their text may quote part of the key
		err.error = fmt.Errorf("%s; set %s to a key that it accepts", answered, c.config.KeyVariable)
	case status == http.StatusNotFound:
		return fmt.Errorf("%w; check %s-model, and that %[2]s-url is the API's base, which often ends in /v1", err, c.config.Flag)
	case status/100 == 3:
		return fmt.Errorf("%s; redirects are not followed, so give %s-url the final address", answered, c.config.Flag)
	case retry.TransientStatus(status):
		return &retry.Transient{Err: err, Pause: retry.Seconds(resp.Header.Get("Retry-After"))}
	}
	return err
}

// complaint returns the message of an error in JSON, from any of the places where servers put it.
func complaint(body []byte) string {
	var nested struct{ Error struct{ Message string } }
	var flat struct{ Error, Message, Detail string }
	// A field of another type stays empty.
	_ = json.Unmarshal(body, &nested)
	_ = json.Unmarshal(body, &flat)
	return cmp.Or(nested.Error.Message, flat.Message, flat.Detail, flat.Error)
}

func (c *Client) aside(said string) string {
	if said == "" {
		return ""
	}
	return " (" + c.Excerpt(said) + ")"
}

// Excerpt makes the server's words one short line without our secrets, should it echo them.
func (c *Client) Excerpt(said string) string {
	for _, secret := range []string{c.config.Key, c.url.RawQuery} {
		if secret != "" {
			said = strings.ReplaceAll(said, secret, "***")
		}
	}
	return usage.OneLine(said)
}
