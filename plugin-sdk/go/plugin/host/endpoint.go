package host

import (
	"bufio"
	"io"

	"trimtab.dev/sdk/internal/abi"
	"trimtab.dev/sdk/plugin/web"
)

// Endpoint is one of the Reconciler's external.endpoints.
//
// A query only reads, and is sent in previews too. An action has effects: a preview lists it and ends the call. A call
// may be repeated at any point, so query first, and act only on a difference.
type Endpoint struct {
	calls        Calls
	name, target string
}

// Endpoint is that of this name in the Reconciler.
func (cx *Context) Endpoint(name string) Endpoint { return Endpoint{calls: cx.calls, name: name} }

// At is the endpoint in the pod or Service of this name, or namespace/name. That must descend from the parent.
func (e Endpoint) At(target string) Endpoint {
	e.target = target
	return e
}

func (e Endpoint) query(message abi.Message) (abi.Answer, error) {
	return e.calls.Request(e.name, e.target, message, false)
}

func (e Endpoint) act(message abi.Message) (abi.Answer, error) {
	return e.calls.Request(e.name, e.target, message, true)
}

// Query is for GET, HEAD and the endpoint's queryMethods. Any status is an answer.
func (e Endpoint) Query(request web.Request) (*web.Response, error) { return request.Through(e.query) }

// Act sends a request that has effects. Any status is an answer.
func (e Endpoint) Act(request web.Request) (*web.Response, error) { return request.Through(e.act) }

// Command has yet to run. Any exit code is an answer.
type Command struct {
	endpoint Endpoint
	message  abi.Message
}

// Exit is how a command has ended.
type Exit struct {
	Code           int
	Stdout, Stderr []byte
}

// Command is one of the endpoint's commands.
func (e Endpoint) Command(name string) Command {
	return Command{e, abi.Message{Form: abi.Run, Verb: name}}
}

// Stdin is for a command whose entry has `stdin: true`.
func (c Command) Stdin(bytes []byte) Command {
	c.message.Body = bytes
	return c
}

// Query runs a command whose entry has `readOnly: true`.
func (c Command) Query() (*Exit, error) { return exited(c.endpoint.query(c.message)) }

// Act runs a command that has effects.
func (c Command) Act() (*Exit, error) { return exited(c.endpoint.act(c.message)) }

func exited(answer abi.Answer, err error) (*Exit, error) {
	if err != nil {
		return nil, err
	}
	return &Exit{answer.Code, answer.Body, answer.Stderr}, nil
}

// Connection is over TCP or TLS. It opens with its first use, and closes with the call.
type Connection struct {
	*bufio.Reader
	endpoint Endpoint
}

// Connection is the call's one connection to this pod or Service. Keep it, since it reads ahead.
func (e Endpoint) Connection() Connection {
	return Connection{bufio.NewReader(&stream{endpoint: e}), e}
}

// Query writes bytes that change nothing. The host cannot check that.
func (c Connection) Query(bytes []byte) error {
	_, err := c.endpoint.query(abi.Message{Form: abi.Write, Body: bytes})
	return err
}

// Act writes bytes that have effects.
func (c Connection) Act(bytes []byte) error {
	_, err := c.endpoint.act(abi.Message{Form: abi.Write, Body: bytes})
	return err
}

type stream struct {
	endpoint Endpoint
	unread   []byte
}

func (s *stream) Read(into []byte) (int, error) {
	if len(s.unread) == 0 {
		answer, err := s.endpoint.query(abi.Message{Form: abi.Read})
		if err != nil {
			return 0, err
		}
		if s.unread = answer.Body; len(s.unread) == 0 {
			return 0, io.EOF
		}
	}
	count := copy(into, s.unread)
	s.unread = s.unread[count:]
	return count, nil
}
