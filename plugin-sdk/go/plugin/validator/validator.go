// Package validator adds the admission hook validate.
package validator

import (
	"trimtab.dev/sdk/internal/abi"
	"trimtab.dev/sdk/internal/hook"
	"trimtab.dev/sdk/plugin/host"
)

var registered func(calls abi.Host, request string) error

// Register takes the hook that denies a request with an error. Its warnings reach the client.
func Register[Parent any](validate func(*host.Context, host.Request[Parent]) error) {
	hook.Prepare[Parent]()
	registered = func(calls abi.Host, request string) error { return hook.Validate(calls, request, validate) }
}
