package plugintest

import (
	"slices"
	"testing"
	"time"

	"trimtab.dev/sdk/plugin"
	"trimtab.dev/sdk/plugin/object"
)

// Result is what a hook has returned, and what it asked for besides.
type Result struct {
	// Failure is nil unless the hook has failed.
	Failure *plugin.Failure
	// Waiting is why the hook waits, if it does.
	Waiting string
	// Done is for Finalize.
	Done bool
	// Objects are in their order, with their instructions as annotations.
	Objects []plugin.Object
	// MergePatch is for Mutate.
	MergePatch plugin.Object

	// Parent has the fields that were set on the parent. It and StatusOnSuccess are nil without a call.
	Parent, StatusOnSuccess plugin.Object
	RemovedAnnotations      []string
	// Gauges are by `name`, or by `name{a="x",b="y"}` with the labels sorted.
	Gauges map[string]float64
	// Events are each `Type Reason: message`.
	Events []string
	Logs   []string
	// RequeueAfter is the shortest delay, if Requeues.
	RequeueAfter time.Duration
	Requeues     bool
	// Actions are each `endpoint target: request content`.
	Actions []string
}

// Output is the object of this name that the hook has returned, or the test ends. T may imply the kind.
func Output[T any](t testing.TB, result *Result, name string, kind ...plugin.Kind) T {
	t.Helper()
	if len(kind) == 0 {
		implied, err := object.KindOf[T]()
		if err != nil {
			t.Fatal(err)
		}
		kind = []plugin.Kind{implied}
	}
	at := slices.IndexFunc(result.Objects, func(one plugin.Object) bool { return one.Kind() == kind[0] && one.Name() == name })
	switch {
	case result.Failure != nil:
		t.Fatalf("the hook failed with %s: %v", result.Failure.Reason, result.Failure)
	case result.Waiting != "":
		t.Fatalf("the hook waits: %s", result.Waiting)
	case at < 0:
		t.Fatalf("the output has no %s/%s", kind[0].Kind, name)
	}
	return decode[T](t, encode(t, result.Objects[at]))
}

// Status is the one that the hook has set, or the test ends.
func Status[T any](t testing.TB, result *Result) T {
	t.Helper()
	if result.Parent["status"] == nil {
		t.Fatalf("the hook has set no status; its failure is %v", result.Failure)
	}
	return decode[T](t, encode(t, result.Parent["status"]))
}

// Patches are those among the objects, in their order.
func (r *Result) Patches() []plugin.Object { return r.flagged("patch") }

// Evictions are the names of the pods that the output evicts.
func (r *Result) Evictions() (names []string) {
	for _, pod := range r.flagged("evict") {
		names = append(names, pod.Name())
	}
	return names
}

func (r *Result) flagged(instruction string) (found []plugin.Object) {
	for _, one := range r.Objects {
		if one.Text("metadata", "annotations", "output.trimtab.dev/"+instruction) == "true" {
			found = append(found, one)
		}
	}
	return found
}
