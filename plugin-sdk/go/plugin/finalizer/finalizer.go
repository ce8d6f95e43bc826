// Package finalizer adds the hook finalize. Importing it puts a finalizer on every parent.
package finalizer

import (
	"trimtab.dev/sdk/internal/abi"
	"trimtab.dev/sdk/plugin"
)

// Register takes the hook for a parent that goes. Until that is done, its objects are applied like any output.
func Register[Parent any](hook func(*plugin.Context, Parent) (objects []any, done bool, err error)) {
	abi.Finalize = func(host abi.Host) abi.Reply {
		return abi.Call(host, func(parent Parent) ([]any, bool, error) { return hook(plugin.NewContext(host), parent) })
	}
}
