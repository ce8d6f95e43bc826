// Package plugintest calls a plugin's hooks under `go test`, with no WebAssembly and no cluster. The host's checks and
// field rules play no part here: `trimtab test` covers those.
//
//	result := plugintest.Reconcile(t, plugintest.Scene{Parent: parent, References: []any{secret}}, reconcile)
//	deployment := plugintest.Output[appsv1.Deployment](t, result, "shop")
package plugintest

import (
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"trimtab.dev/sdk/internal/hook"
	"trimtab.dev/sdk/plugin"
	"trimtab.dev/sdk/plugin/external"
	"trimtab.dev/sdk/plugin/host"
	"trimtab.dev/sdk/plugin/object"
)

// Scene is a parent and its surroundings. Objects are typed or maps, and one with no namespace is found in any.
type Scene struct {
	Parent any
	// Dependents are the live ones, and References what else the plugin may read.
	Dependents, References []any
	// Unreadable has kinds whose reads fail with Unavailable.
	Unreadable  []plugin.Kind
	WriteErrors []plugin.WriteError
	// Config and Assets are those under the Reconciler's plugin.
	Config any
	Assets map[string][]byte
	// ServerVersion is v1.34.0 by default.
	ServerVersion string
	// Served has the kinds that the plugin is told are served.
	Served          []plugin.Kind
	KeepsDependents bool
	// Managed is what the plugin has set on the parent before.
	Managed any
	// Cause is Changed by default, and for Finalize Deleted.
	Cause string
	// Now is the start of the year 2000 by default.
	Now time.Time
	// Service answers each request over HTTP. The request's Host is the pod or Service, or else the endpoint.
	Service http.Handler
	// Listener answers each write to a connection with what can then be read. With an error it is unreachable.
	Listener func(target string, written []byte) ([]byte, error)
	// Commands answers each command.
	Commands func(pod, name string, stdin []byte) host.Exit
}

// Reconcile calls that hook.
func Reconcile[Parent any, Output ~[]any](t testing.TB, scene Scene, reconcile func(*plugin.Context, Parent) (Output, error)) *Result {
	t.Helper()
	fake := newFake(t, scene, "Changed")
	return fake.ended(hook.Reconcile(fake, reconcile))
}

// Finalize calls that hook.
func Finalize[Parent any, Output ~[]any](t testing.TB, scene Scene, finalize func(*plugin.Context, Parent) (Output, bool, error)) *Result {
	t.Helper()
	fake := newFake(t, scene, "Deleted")
	return fake.ended(hook.Finalize(fake, finalize))
}

// Admission is a request to write the scene's parent.
type Admission struct {
	// Operation is UPDATE by default if there is an OldObject, and otherwise CREATE.
	Operation string
	User      string
	OldObject any
}

func (a Admission) text(t testing.TB, parent any) string {
	t.Helper()
	request := plugin.Object{"operation": "CREATE", "userInfo": plugin.Object{"username": a.User}, "object": parent}
	if a.OldObject != nil {
		request["operation"], request["oldObject"] = "UPDATE", a.OldObject
	}
	if a.Operation != "" {
		request["operation"] = a.Operation
	}
	return encode(t, request)
}

// Validate calls that hook. The result's Failure denies the request.
func Validate[Parent any](t testing.TB, scene Scene, admission Admission, validate func(*plugin.Context, host.Request[Parent]) error) *Result {
	t.Helper()
	fake := newFake(t, scene, "Changed")
	return fake.failed(hook.Validate(fake, admission.text(t, scene.Parent), validate))
}

// Mutate calls that hook. The result has its MergePatch.
func Mutate[Parent, Patch any](t testing.TB, scene Scene, admission Admission, mutate func(*plugin.Context, host.Request[Parent]) (Patch, error)) *Result {
	t.Helper()
	fake := newFake(t, scene, "Changed")
	patch, err := hook.Mutate(fake, admission.text(t, scene.Parent), mutate)
	if err == nil {
		fake.result.MergePatch = decode[plugin.Object](t, patch)
	}
	return fake.failed(err)
}

// Session is for the hooks of an external.Resource, which a test calls directly.
func Session(t testing.TB, scene Scene) *external.Session {
	t.Helper()
	return external.NewSession(newFake(t, scene, "Changed"))
}

func encode(t testing.TB, value any) string {
	t.Helper()
	text, err := object.Marshal(value)
	if err != nil {
		t.Fatalf("cannot encode a %T: %v", value, err)
	}
	if string(text) == "null" {
		return "{}"
	}
	return string(text)
}

func decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("cannot read %s as %T: %v", text, value, err)
	}
	return value
}
