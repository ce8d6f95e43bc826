// Package finalizer adds the hook finalize. Importing it puts a finalizer on every parent.
package finalizer

import (
	"trimtab.dev/sdk/internal/abi"
	"trimtab.dev/sdk/internal/hook"
	"trimtab.dev/sdk/plugin"
)

var registered func(abi.Host) abi.Reply

// Register takes the hook for a parent that goes. Until that is done, its objects are applied like any output.
func Register[Parent any, Output ~[]any](finalize func(*plugin.Context, Parent) (objects Output, done bool, err error)) {
	hook.Prepare[Parent]()
	registered = func(calls abi.Host) abi.Reply { return hook.Finalize(calls, finalize) }
}
