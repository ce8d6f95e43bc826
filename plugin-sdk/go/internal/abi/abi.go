// Package abi speaks the canonical ABI of the contract in wit/plugin.wit.
package abi

// Failure is the contract's failure, or its read-error.
type Failure struct {
	Reason, Message string
	// Terminal means that the call is not retried until something changes.
	Terminal bool
}

func (f *Failure) Error() string { return f.Message }

// Terminal is a failure that waits for a change.
func Terminal(reason, message string) error {
	return &Failure{Reason: reason, Message: message, Terminal: true}
}

// Basics are the calls that the contract's context and its session both have.
type Basics interface {
	Config() string
	Asset(name string) ([]byte, bool)
	Log(level uint32, message string)
}

// Host has the calls of the contract's context, with objects as JSON.
type Host interface {
	Basics
	Object() string
	Cause() string
	Managed() string
	KeepsDependents() bool
	ServerVersion() (string, error)
	APIVersions() ([]string, error)
	Kinds(apiVersion string) ([]string, error)
	Dependents(apiVersion, kind string) ([]string, error)
	References(apiVersion, kind string) ([]string, error)
	Get(apiVersion, kind, namespace, name string) ([]string, error)
	Find(apiVersion, kind, namespace, selector string) ([]string, error)
	SetParent(fields string)
	SetStatusOnSuccess(status string)
	RemoveAnnotationOnSuccess(key string)
	WriteErrors() string
	SetGauge(name string, labels [][2]string, value float64)
	Event(warning bool, reason, message string)
	RequeueAfter(milliseconds uint64)
	Watchdog(milliseconds uint64, doing string)
	Now() uint64
	Random(bytes uint32) []byte
	Request(endpoint, target string, message Message, isAction bool) (Answer, error)
}

// Outbound has the calls of the contract's session.
type Outbound interface {
	Basics
	Send(endpoint string, request Message) (Answer, error)
}

// Form is a case of the contract's message.
type Form uint32

// In the contract's order.
const (
	HTTP Form = iota
	Write
	Read
	Run
)

// Message is a request to an endpoint.
type Message struct {
	Form Form
	// Verb is the method, or the name of the command.
	Verb, Path string
	Headers    [][2]string
	// Body is also what is written, or the command's stdin.
	Body []byte
}

// Answer is that to a Message.
type Answer struct {
	// Code is the status, or the exit code.
	Code    int
	Headers [][2]string
	// Body is also what is read, or the command's stdout.
	Body, Stderr []byte
}
