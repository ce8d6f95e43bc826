// Package plugin makes a Go program a trimtab plugin: a function from a parent to the objects that should exist for it.
//
// Register the hooks in init, since main is never called. The other hooks are in the packages finalizer, validator,
// mutator and converter, and package plugintest calls them under `go test`.
//
// `trimtab plugin build` builds the module, and takes a snapshot of it after init. This gives a slower one that does
// the same:
//
//	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -ldflags=-checklinkname=0 -o plugin.wasm
package plugin

import (
	"trimtab.dev/sdk/internal/abi"
	"trimtab.dev/sdk/internal/hook"
	"trimtab.dev/sdk/plugin/host"
	"trimtab.dev/sdk/plugin/object"
)

// Objects is the output of a hook. Each is a typed object, a map, a Dependent, a Patch or an Eviction.
//
// So that no slip prunes, a hook fails if it returns nil in place of Objects{}, or drops the error of a read without
// Context.Tolerate. One that returns a bare []any has neither check.
type Objects []any

var registered func(abi.Host) abi.Reply

// Reconcile registers the hook that returns all the objects that should exist for one parent. Others are pruned.
// After an error no dependent is touched.
func Reconcile[Parent any, Output ~[]any](reconcile func(*Context, Parent) (Output, error)) {
	hook.Prepare[Parent]()
	registered = func(calls abi.Host) abi.Reply { return hook.Reconcile(calls, reconcile) }
}

// Wait is returned in place of an error. No dependent is touched, and the parent shows Waiting.
func Wait(why string) error { return abi.Waiting(why) }

// Terminal is an error that is not retried until the parent, something that was read, or the Reconciler changes.
func Terminal(reason, message string) error { return host.Terminal(reason, message) }

// AddKind makes a type known as those of k8s.io/api are. The type's name is the kind. Call it in init.
func AddKind[T any](apiVersion string) { object.AddKind[T](apiVersion) }

// NewContext is for a test that has a Host of its own.
func NewContext(calls Host) *Context { return host.NewContext(calls) }

type (
	// Context is the host, for the length of one call.
	Context = host.Context
	// Failure is an error with a reason, which becomes that of the Event. Reads fail with one.
	Failure = host.Failure
	// WriteError says why an object of an earlier output was not written.
	WriteError = host.WriteError
	// Level is that of a line in the host's log.
	Level = host.Level
	// Host is the contract's context, with objects as JSON.
	Host = host.Calls
	// Kind is an apiVersion and a kind.
	Kind = object.Kind
	// Object is any object. It keeps unknown fields and large integers.
	Object = object.Object
)

// The levels.
const (
	Debug   = host.Debug
	Info    = host.Info
	Warning = host.Warning
	Error   = host.Error
)
