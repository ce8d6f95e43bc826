// Package external makes a plugin for a resource outside the cluster. The host decides which hook to call, and enforces
// the field rules.
//
// Such a plugin has no reconcile, so it must not import package plugin. Packages host and object have what it needs.
package external

import (
	"errors"

	"trimtab.dev/sdk/internal/abi"
	"trimtab.dev/sdk/internal/hook"
	"trimtab.dev/sdk/plugin/host"
	"trimtab.dev/sdk/plugin/object"
	"trimtab.dev/sdk/plugin/web"
)

// Resource is a kind of resource. Spec is the parent's. A field that is ignored may be missing, so make optional ones
// pointers.
type Resource[Spec any] interface {
	// Describe says what the host needs to know of the spec's fields.
	Describe() Description
	// Observe returns the resource as it is, or ErrNotFound. The target's spec has only the identity.
	Observe(session *Session, target Target[Spec]) (*Observed[Spec], error)
	// Create returns the parent's status, or nil. An identifier that the service chose goes there.
	Create(session *Session, target Target[Spec]) (status any, err error)
	// Update gets a target whose spec differs from the observed one only where there is something to change.
	Update(session *Session, target Target[Spec], observed Spec) error
	// Delete gets the target as it was observed.
	Delete(session *Session, target Target[Spec]) error
}

// Register makes the resource the plugin. Call it in init.
func Register[Spec any](resource Resource[Spec]) {
	hook.Prepare[Target[Spec]]()
	registered = typed[Spec]{resource}
}

// ErrNotFound is how Observe says that there is no such resource. Return it only when the service has said so.
var ErrNotFound = errors.New("the resource does not exist")

// Target is the parent.
type Target[Spec any] struct {
	Metadata struct{ Name, Namespace, UID string }
	Spec     Spec
	Status   object.Object
}

// Observed is a resource as it is.
type Observed[Spec any] struct {
	// Spec is in the form of the parent's.
	Spec Spec `json:"spec"`
	// Status is the parent's, or nil to leave that.
	Status any `json:"status"`
}

// Description has paths that start with spec.
type Description struct {
	// Identity has the fields that name the resource. They can neither change nor be ignored.
	Identity []string `json:"identity"`
	// Immutable has those that the service cannot change.
	Immutable []string `json:"immutable"`
	// LateInitialized has those that the service gives a default, which the host copies into a spec that lacks them.
	LateInitialized []string `json:"lateInitialized"`
	// Comparators compare fields by their meaning.
	Comparators map[string]Comparator `json:"comparators"`
}

// Comparator is how the host tells whether a value has changed. It holds for all that is under its path.
type Comparator string

const (
	// Document is text in JSON or YAML.
	Document Comparator = "document"
	// IAMPolicy is text that is an IAM policy.
	IAMPolicy Comparator = "iamPolicy"
	// Unordered is a list in any order.
	Unordered Comparator = "unordered"
	// Quantity is a Kubernetes quantity.
	Quantity Comparator = "quantity"
	// WriteOnly never differs: the service does not show it.
	WriteOnly Comparator = "writeOnly"
)

// Session is the way out, for the length of one call.
type Session struct{ calls abi.Outbound }

// NewSession is for package plugintest.
func NewSession(calls abi.Outbound) *Session { return &Session{calls} }

// Send fails only if there is no answer. The endpoint is a name in the Reconciler's external.endpoints.
func (s *Session) Send(endpoint string, request web.Request) (*web.Response, error) {
	return request.Through(func(message abi.Message) (abi.Answer, error) { return s.calls.Send(endpoint, message) })
}

// Config reads the Reconciler's plugin.config.
func (s *Session) Config(into any) error { return abi.ReadConfig(s.calls, into) }

// Asset is a file of the Reconciler's plugin.assets.
func (s *Session) Asset(name string) ([]byte, error) { return abi.ReadAsset(s.calls, name) }

// Log writes a line to the host's log.
func (s *Session) Log(level host.Level, message string) { s.calls.Log(uint32(level), message) }
