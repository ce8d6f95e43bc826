// Package host is what a hook can ask of trimtab. Package plugin has the same names and adds the hook reconcile, so
// only the plugin for an external resource, which must lack that hook, imports this one.
package host

import (
	"encoding/json"
	"errors"
	"slices"
	"time"

	"trimtab.dev/sdk/internal/abi"
	"trimtab.dev/sdk/plugin/object"
)

// Calls are those of the contract's context, with objects as JSON.
type Calls = abi.Host

// Context is the host, for the length of one call. What is read through it, a miss too, causes another call when it
// changes.
type Context struct {
	calls     Calls
	faults    []error
	generated []secretKey
}

// NewContext is for tests. Package plugintest calls it.
func NewContext(calls Calls) *Context { return &Context{calls: calls} }

// Calls is for the SDK's other packages.
func (cx *Context) Calls() Calls { return cx.calls }

// Fail makes the call fail with this error, if it is one, even should the hook drop it. Failed reads go through here,
// since to take one for "there is none" would prune. It returns the error.
func (cx *Context) Fail(err error) error {
	if err != nil {
		cx.faults = append(cx.faults, err)
	}
	return err
}

// Tolerate says that the hook has dealt with the error of a read, so that the call may succeed.
func (cx *Context) Tolerate(err error) {
	cx.faults = slices.DeleteFunc(cx.faults, func(fault error) bool { return errors.Is(err, fault) })
}

// Err is the first error that was given to Fail and is not tolerated.
func (cx *Context) Err() error {
	if len(cx.faults) == 0 {
		return nil
	}
	return cx.faults[0]
}

// Cause is Changed, Deleted or Unmatched.
func (cx *Context) Cause() string { return cx.calls.Cause() }

// Config reads the Reconciler's plugin.config.
func (cx *Context) Config(into any) error { return cx.Fail(abi.ReadConfig(cx.calls, into)) }

// Asset is a file of the Reconciler's plugin.assets. A folder is a tar archive.
func (cx *Context) Asset(name string) ([]byte, error) {
	contents, err := abi.ReadAsset(cx.calls, name)
	return contents, cx.Fail(err)
}

// KeepsDependents says whether the parent's deletion leaves its dependents.
func (cx *Context) KeepsDependents() bool { return cx.calls.KeepsDependents() }

// ServerVersion is that of the API server, such as v1.34.3.
func (cx *Context) ServerVersion() (string, error) {
	version, err := cx.calls.ServerVersion()
	return version, cx.Fail(err)
}

// APIVersions are all that the API server serves, such as apps/v1.
func (cx *Context) APIVersions() ([]string, error) {
	versions, err := cx.calls.APIVersions()
	return versions, cx.Fail(err)
}

// Kinds are those that the API server serves in one API version.
func (cx *Context) Kinds(apiVersion string) ([]string, error) {
	kinds, err := cx.calls.Kinds(apiVersion)
	return kinds, cx.Fail(err)
}

// Serves says whether the API server serves this kind in this version.
func (cx *Context) Serves(kind object.Kind) (bool, error) {
	kinds, err := cx.Kinds(kind.APIVersion)
	return slices.Contains(kinds, kind.Kind), err
}

// Managed reads the fields of the parent that this plugin has set, ready to change and give to SetParent.
func (cx *Context) Managed(into any) error {
	return cx.Fail(abi.Placed(json.Unmarshal([]byte(cx.calls.Managed()), into)))
}

// WriteError says why an object of an earlier output was not written.
type WriteError struct {
	Group, Kind, Namespace, Name, Reason, Message string
	// Current says whether the last output still asked for that write.
	Current bool
}

// WriteErrors stay until the same write works, or the parent is edited.
func (cx *Context) WriteErrors() (refused []WriteError, err error) {
	err = json.Unmarshal([]byte(cx.calls.WriteErrors()), &refused)
	return refused, cx.Fail(abi.Placed(err))
}

// Now is the time, in UTC. Unlike that of time.Now, a unit test can set it.
func (cx *Context) Now() time.Time { return time.UnixMilli(int64(cx.calls.Now())).UTC() }

// Random gives secure random bytes. Unlike those of crypto/rand, they are fixed in a unit test.
func (cx *Context) Random(bytes int) []byte { return cx.calls.Random(uint32(bytes)) }
