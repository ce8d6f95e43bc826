// Package abi speaks the canonical ABI of the contract in wit/plugin.wit.
package abi

// Failure is the contract's failure, or its read-error.
type Failure struct {
	Reason, Message string
	// Terminal means that the call is not retried until something changes.
	Terminal bool
}

func (f *Failure) Error() string { return f.Message }

// Reply is the result of a hook. With no field set, it is an empty output.
type Reply struct {
	Failure *Failure
	Wait    *string
	Objects []string
	// Done is for finalize.
	Done bool
}

// Host has the calls of the contract's context, with objects as JSON.
type Host interface {
	Object() string
	Cause() string
	Config() string
	Asset(name string) ([]byte, bool)
	KeepsDependents() bool
	ServerVersion() (string, error)
	APIVersions() ([]string, error)
	Kinds(apiVersion string) ([]string, error)
	Dependents(apiVersion, kind string) ([]string, error)
	References(apiVersion, kind string) ([]string, error)
	Get(apiVersion, kind, namespace, name string) ([]string, error)
	Find(apiVersion, kind, namespace, selector string) ([]string, error)
	SetParent(fields string)
	WriteErrors() string
	Event(warning bool, reason, message string)
	RequeueAfter(milliseconds uint64)
	Watchdog(milliseconds uint64, doing string)
	Log(level uint32, message string)
}

// The hooks that the plugin has registered.
var Reconcile, Finalize func(Host) Reply
