// Package plugin makes a Go program a trimtab plugin that speaks the whole contract, and not a handler's JSON.
//
// Register the hooks in init, since main is never called, and build with Go 1.24 or later:
//
//	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -ldflags=-checklinkname=0 -o plugin.wasm
package plugin

import "trimtab.dev/sdk/internal/abi"

// Reconcile registers the hook that returns all the objects that should exist for one parent. Others are pruned.
// After an error no dependent is touched.
func Reconcile[Parent any](hook func(*Context, Parent) ([]any, error)) {
	abi.Reconcile = func(host abi.Host) abi.Reply {
		return abi.Call(host, func(parent Parent) ([]any, bool, error) {
			objects, err := hook(NewContext(host), parent)
			return objects, false, err
		})
	}
}

// Failure is an error with a reason, which becomes that of the Event. Reads fail with one.
type Failure = abi.Failure

// Terminal is an error that is not retried until the parent, something that was read, or the Reconciler changes.
func Terminal(reason, message string) error {
	return &Failure{Reason: reason, Message: message, Terminal: true}
}

// Wait is returned in place of an error. No dependent is touched, and the parent shows Waiting.
func Wait(why string) error { return abi.Waiting(why) }
