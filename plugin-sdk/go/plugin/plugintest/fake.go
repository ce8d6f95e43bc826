package plugintest

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"trimtab.dev/sdk/internal/abi"
	"trimtab.dev/sdk/plugin"
)

// fake is the host for one call.
type fake struct {
	t                      testing.TB
	scene                  Scene
	parent                 plugin.Object
	dependents, references []plugin.Object
	// By endpoint and target.
	unread map[[2]string][]byte
	drawn  int
	result Result
}

func newFake(t testing.TB, scene Scene, cause string) *fake {
	t.Helper()
	if scene.Cause == "" {
		scene.Cause = cause
	}
	if scene.ServerVersion == "" {
		scene.ServerVersion = "v1.34.0"
	}
	if scene.Now.IsZero() {
		scene.Now = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)
	}
	return &fake{
		t:          t,
		scene:      scene,
		parent:     decode[plugin.Object](t, encode(t, scene.Parent)),
		dependents: stored(t, scene.Dependents),
		references: stored(t, scene.References),
		unread:     map[[2]string][]byte{},
		result:     Result{Gauges: map[string]float64{}},
	}
}

func (f *fake) ended(reply abi.Reply) *Result {
	f.result.Failure, f.result.Done = reply.Failure, reply.Done
	if reply.Wait != nil {
		f.result.Waiting = *reply.Wait
	}
	for _, text := range reply.Objects {
		f.result.Objects = append(f.result.Objects, decode[plugin.Object](f.t, text))
	}
	return &f.result
}

func (f *fake) failed(err error) *Result { return f.ended(abi.Reply{Failure: abi.FailureOf(err)}) }

func (f *fake) Object() string                 { return encode(f.t, f.parent) }
func (f *fake) Cause() string                  { return f.scene.Cause }
func (f *fake) Managed() string                { return encode(f.t, f.scene.Managed) }
func (f *fake) Config() string                 { return encode(f.t, f.scene.Config) }
func (f *fake) KeepsDependents() bool          { return f.scene.KeepsDependents }
func (f *fake) ServerVersion() (string, error) { return f.scene.ServerVersion, nil }
func (f *fake) Now() uint64                    { return uint64(f.scene.Now.UnixMilli()) }

func (f *fake) Asset(name string) ([]byte, bool) {
	contents, found := f.scene.Assets[name]
	return contents, found
}

func (f *fake) WriteErrors() string {
	return encode(f.t, append([]plugin.WriteError{}, f.scene.WriteErrors...))
}

func (f *fake) Random(count uint32) []byte {
	bytes := make([]byte, count)
	for at := range bytes {
		bytes[at] = byte(f.drawn + at)
	}
	f.drawn += len(bytes)
	return bytes
}

func (f *fake) SetParent(fields string) { f.result.Parent = decode[plugin.Object](f.t, fields) }

func (f *fake) SetStatusOnSuccess(status string) {
	f.result.StatusOnSuccess = decode[plugin.Object](f.t, status)
}

func (f *fake) RemoveAnnotationOnSuccess(key string) {
	f.result.RemovedAnnotations = append(f.result.RemovedAnnotations, key)
}

func (f *fake) SetGauge(name string, labels [][2]string, value float64) {
	var terms []string
	for _, label := range labels {
		terms = append(terms, fmt.Sprintf("%s=%q", label[0], label[1]))
	}
	if slices.Sort(terms); len(terms) > 0 {
		name += "{" + strings.Join(terms, ",") + "}"
	}
	f.result.Gauges[name] = value
}

func (f *fake) Event(warning bool, reason, message string) {
	eventType := "Normal"
	if warning {
		eventType = "Warning"
	}
	f.result.Events = append(f.result.Events, fmt.Sprintf("%s %s: %s", eventType, reason, message))
}

func (f *fake) RequeueAfter(milliseconds uint64) {
	if delay := time.Duration(milliseconds) * time.Millisecond; !f.result.Requeues || delay < f.result.RequeueAfter {
		f.result.RequeueAfter, f.result.Requeues = delay, true
	}
}

func (f *fake) Log(_ uint32, message string) { f.result.Logs = append(f.result.Logs, message) }

// A scene has no limits.
func (f *fake) Watchdog(uint64, string) {}
