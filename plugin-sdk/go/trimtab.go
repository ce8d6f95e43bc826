// Package trimtab makes a function a trimtab plugin: a WASI command that reads and prints JSON.
package trimtab

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"
)

// Object is any Kubernetes object.
type Object = map[string]any

// Metadata has the fields that plugins commonly need.
type Metadata struct {
	Name, Namespace, UID, DeletionTimestamp string
	Labels, Annotations                     map[string]string
}

// Parent is the watched object. Spec is read as encoding/json does it.
type Parent[Spec any] struct {
	Metadata Metadata
	Spec     Spec
	Status   Object
}

// Context is what the plugin may read, and what it asks for besides its objects.
type Context struct {
	input struct {
		Object                 Object
		Dependents, References map[string][]Object
	}
	answer Object
	events []Object
}

// Dependents are the parent's live dependents of one kind.
func (cx *Context) Dependents(apiVersion, kind string) []Object {
	return declared(cx.input.Dependents, apiVersion, kind)
}

// References are the objects of one kind that the Reconciler's references grant.
func (cx *Context) References(apiVersion, kind string) []Object {
	return declared(cx.input.References, apiVersion, kind)
}

// SetStatus sets the parent's status. Without a call it stays as it is.
func (cx *Context) SetStatus(status any) {
	cx.input.Object["status"] = status
	cx.answer["object"] = cx.input.Object
}

// Event records an Event of the type Normal or Warning, once the writes have worked.
func (cx *Context) Event(eventType, reason, message string) {
	cx.events = append(cx.events, Object{"type": eventType, "reason": reason, "message": message})
}

// RequeueAfter asks for another call. With plugin.finalize, a deleted parent stays for as long as it is called.
func (cx *Context) RequeueAfter(delay time.Duration) {
	cx.answer["requeueAfter"] = max(1, int64(delay.Round(time.Second).Seconds()))
}

// Run calls reconcile once. It returns all the objects that should exist, and others are pruned.
// An error leaves everything as it is, and is retried.
func Run[Spec any](reconcile func(*Context, Parent[Spec]) ([]Object, error)) {
	if err := run(reconcile); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run[Spec any](reconcile func(*Context, Parent[Spec]) ([]Object, error)) error {
	cx := Context{answer: Object{}, events: []Object{}}
	decoder := json.NewDecoder(os.Stdin)
	// As a float, a large integer would come back changed.
	decoder.UseNumber()
	if err := decoder.Decode(&cx.input); err != nil {
		return err
	}
	var parent Parent[Spec]
	text, err := json.Marshal(cx.input.Object)
	if err == nil {
		err = json.Unmarshal(text, &parent)
	}
	if err != nil {
		return fmt.Errorf("cannot read the parent: %w", err)
	}
	objects, err := reconcile(&cx, parent)
	if err != nil {
		return err
	}
	dependents := map[string][]Object{}
	for key := range cx.input.Dependents {
		dependents[key] = []Object{}
	}
	for _, object := range objects {
		key := typeKey(fmt.Sprint(object["apiVersion"]), fmt.Sprint(object["kind"]))
		dependents[key] = append(dependents[key], object)
	}
	cx.answer["dependents"], cx.answer["events"] = dependents, cx.events
	return json.NewEncoder(os.Stdout).Encode(cx.answer)
}

func declared(byType map[string][]Object, apiVersion, kind string) []Object {
	objects, found := byType[typeKey(apiVersion, kind)]
	if !found {
		panic(fmt.Sprintf("the Reconciler does not declare %s in %s", kind, apiVersion))
	}
	return objects
}

func typeKey(apiVersion, kind string) string {
	if group, version, found := strings.Cut(apiVersion, "/"); found {
		apiVersion = version + "." + group
	}
	return strings.ToLower(kind + "." + apiVersion)
}
