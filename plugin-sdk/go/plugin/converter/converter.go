// Package converter adds the hook convert, for a kind with several API versions.
package converter

import "trimtab.dev/sdk/internal/hook"

var registered func(object, apiVersion string) (string, error)

// Register takes the hook that returns an object in the API version that is asked for. The server also converts parts
// of objects, so plugin.Object suits it best: a struct would drop unknown fields, and add those without omitempty.
func Register[From, To any](convert func(object From, apiVersion string) (To, error)) {
	hook.Prepare[From]()
	registered = func(object, apiVersion string) (string, error) { return hook.Convert(object, apiVersion, convert) }
}
