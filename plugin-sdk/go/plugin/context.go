package plugin

import (
	"encoding/json"
	"fmt"
	"time"

	"trimtab.dev/sdk/internal/abi"
)

// Host is the contract's context, with objects as JSON. A test can give NewContext its own.
type Host = abi.Host

// Context is the host, for the length of one call. What is read through it, a miss too, causes another call when it
// changes.
type Context struct{ host Host }

// NewContext is for tests.
func NewContext(host Host) *Context { return &Context{host} }

// Kind is an apiVersion and a kind.
type Kind struct{ APIVersion, Kind string }

// Level is that of a line in the host's log.
type Level uint32

// The levels.
const (
	Debug Level = iota
	Info
	Warning
	Error
)

// WriteError says why an object of an earlier output was not written.
type WriteError struct {
	Group, Kind, Namespace, Name, Reason, Message string
	// Current says whether the last output still asked for that write.
	Current bool
}

// Cause is Changed, Deleted or Unmatched.
func (cx *Context) Cause() string { return cx.host.Cause() }

// Config reads the Reconciler's plugin.config.
func (cx *Context) Config(into any) error {
	if err := json.Unmarshal([]byte(cx.host.Config()), into); err != nil {
		return Terminal("InvalidConfig", "cannot read plugin.config: "+err.Error())
	}
	return nil
}

// Asset is a file of the Reconciler's plugin.assets. A folder is a tar archive.
func (cx *Context) Asset(name string) ([]byte, error) {
	if contents, found := cx.host.Asset(name); found {
		return contents, nil
	}
	return nil, Terminal("InvalidConfig", "plugin.assets has no "+name)
}

// KeepsDependents says whether the parent's deletion leaves its dependents.
func (cx *Context) KeepsDependents() bool { return cx.host.KeepsDependents() }

// ServerVersion is that of the API server, such as v1.34.3.
func (cx *Context) ServerVersion() (string, error) { return cx.host.ServerVersion() }

// APIVersions are all that the API server serves, such as apps/v1.
func (cx *Context) APIVersions() ([]string, error) { return cx.host.APIVersions() }

// Kinds are those that the API server serves in one API version.
func (cx *Context) Kinds(apiVersion string) ([]string, error) { return cx.host.Kinds(apiVersion) }

// SetStatus sets all the fields that the plugin manages on the parent, even if the call then fails.
func (cx *Context) SetStatus(status any) error {
	fields, err := json.Marshal(map[string]any{"status": status})
	if err == nil {
		cx.host.SetParent(string(fields))
	}
	return err
}

// WriteErrors stay until the same write works, or the parent is edited.
func (cx *Context) WriteErrors() (errors []WriteError, err error) {
	err = json.Unmarshal([]byte(cx.host.WriteErrors()), &errors)
	return errors, err
}

// Event records a Normal Event on the parent.
func (cx *Context) Event(reason, message string) { cx.host.Event(false, reason, message) }

// Warning records a Warning Event on the parent.
func (cx *Context) Warning(reason, message string) { cx.host.Event(true, reason, message) }

// RequeueAfter asks for another call. The shortest delay wins.
func (cx *Context) RequeueAfter(delay time.Duration) {
	cx.host.RequeueAfter(uint64(max(0, delay.Milliseconds())))
}

// Watchdog ends the call if it computes for this much longer, and says what it was doing. Zero lifts that.
func (cx *Context) Watchdog(limit time.Duration, doing string) {
	cx.host.Watchdog(uint64(max(0, limit.Milliseconds())), doing)
}

// Log writes a line to the host's log.
func (cx *Context) Log(level Level, message string) { cx.host.Log(uint32(level), message) }

// Dependents are the parent's live dependents of one kind.
func Dependents[T any](cx *Context, kind Kind) ([]T, error) {
	return decode[T](cx.host.Dependents(kind.APIVersion, kind.Kind))
}

// References are the objects that the parent names at the reference's nameFieldPath.
func References[T any](cx *Context, kind Kind) ([]T, error) {
	return decode[T](cx.host.References(kind.APIVersion, kind.Kind))
}

// Get is nil if there is no such object. An empty namespace means the parent's, or cluster scope.
func Get[T any](cx *Context, kind Kind, namespace, name string) (*T, error) {
	found, err := decode[T](cx.host.Get(kind.APIVersion, kind.Kind, namespace, name))
	if len(found) == 0 {
		return nil, err
	}
	return &found[0], nil
}

// Find takes a label selector. The namespace * is all that are granted.
func Find[T any](cx *Context, kind Kind, namespace, selector string) ([]T, error) {
	return decode[T](cx.host.Find(kind.APIVersion, kind.Kind, namespace, selector))
}

func decode[T any](texts []string, err error) ([]T, error) {
	if err != nil {
		return nil, err
	}
	objects := make([]T, len(texts))
	for index, text := range texts {
		if err := json.Unmarshal([]byte(text), &objects[index]); err != nil {
			return nil, fmt.Errorf("cannot read an object as %T: %w", objects[index], err)
		}
	}
	return objects, nil
}
