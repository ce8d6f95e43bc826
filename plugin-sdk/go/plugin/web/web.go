// Package web has the HTTP requests that a plugin asks the host to send, and their answers.
package web

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"trimtab.dev/sdk/internal/abi"
)

// Request has yet to be sent. Its methods return a changed copy.
type Request struct {
	message abi.Message
	err     error
}

// NewRequest takes a path, with its query, that is added to the endpoint's URL.
func NewRequest(method, path string) Request {
	return Request{message: abi.Message{Form: abi.HTTP, Verb: method, Path: path}}
}

// Header adds one. Those for routing, framing and credentials are the host's.
func (r Request) Header(name, value string) Request {
	r.message.Headers = append(slices.Clip(r.message.Headers), [2]string{name, value})
	return r
}

// Body sets the body.
func (r Request) Body(contentType string, body []byte) Request {
	r.message.Body = body
	return r.Header("content-type", contentType)
}

// JSON sets the body. If that cannot be encoded, sending fails.
func (r Request) JSON(body any) Request {
	var text []byte
	text, r.err = json.Marshal(body)
	return r.Body("application/json", text)
}

// Through is how endpoints and sessions send it.
func (r Request) Through(send func(abi.Message) (abi.Answer, error)) (*Response, error) {
	if r.err != nil {
		return nil, abi.Placed(fmt.Errorf("cannot encode the body of %s %s: %w", r.message.Verb, r.message.Path, r.err))
	}
	answer, err := send(r.message)
	if err != nil {
		return nil, err
	}
	return &Response{answer.Code, answer.Headers, answer.Body}, nil
}

// Response is an answer, whatever its status.
type Response struct {
	Status int
	// Headers are names, in lower case, and values.
	Headers [][2]string
	Body    []byte
}

// Header is the first of that name, or empty.
func (r *Response) Header(name string) string {
	for _, header := range r.Headers {
		if strings.EqualFold(header[0], name) {
			return header[1]
		}
	}
	return ""
}

// Err is nil for 2xx. It is terminal for 400 and 422, and otherwise retried.
func (r *Response) Err() error {
	if r.Status >= 200 && r.Status < 300 {
		return nil
	}
	message := fmt.Sprintf("the service answered %d: %s", r.Status, r.Body)
	if r.Status == 400 || r.Status == 422 {
		return abi.Terminal("Refused", message)
	}
	return &abi.Failure{Reason: "RequestFailed", Message: message}
}

// JSON reads the body of a success, and otherwise returns Err.
func (r *Response) JSON(into any) error {
	if err := r.Err(); err != nil {
		return err
	}
	return abi.Placed(json.Unmarshal(r.Body, into))
}

// Success wraps the sending of a request whose answer only has to be 2xx.
func Success(response *Response, err error) error {
	if err != nil {
		return err
	}
	return response.Err()
}

// Encode makes text fit for one segment of a path, or one value of a query or form.
func Encode(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
