// Package mutator adds the admission hook mutate.
package mutator

import (
	"trimtab.dev/sdk/internal/abi"
	"trimtab.dev/sdk/internal/hook"
	"trimtab.dev/sdk/plugin/host"
)

var registered func(calls abi.Host, request string) (string, error)

// Register takes the hook that returns a JSON merge patch for the object. A nil patch changes nothing.
func Register[Parent, Patch any](mutate func(*host.Context, host.Request[Parent]) (Patch, error)) {
	hook.Prepare[Parent]()
	registered = func(calls abi.Host, request string) (string, error) { return hook.Mutate(calls, request, mutate) }
}
