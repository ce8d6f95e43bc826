// Package hook calls an author's hooks, for the exports and for the test kit alike.
package hook

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"trimtab.dev/sdk/internal/abi"
	"trimtab.dev/sdk/plugin/host"
	"trimtab.dev/sdk/plugin/object"
)

// Reconcile calls the hook with the host's parent.
func Reconcile[Parent any, Output ~[]any](calls abi.Host, hook func(*host.Context, Parent) (Output, error)) abi.Reply {
	return Finalize(calls, func(cx *host.Context, parent Parent) (Output, bool, error) {
		objects, err := hook(cx, parent)
		return objects, false, abi.Returned(err, hook)
	})
}

// Finalize calls the hook with the host's parent.
func Finalize[Parent any, Output ~[]any](calls abi.Host, hook func(*host.Context, Parent) (Output, bool, error)) abi.Reply {
	parent, err := ReadParent[Parent](calls.Object())
	if err != nil {
		return abi.Failed(err)
	}
	cx := host.NewContext(calls)
	objects, done, err := hook(cx, parent)
	err = abi.Returned(err, hook)
	// A bare []any is taken at its word.
	if _, isBare := any(objects).([]any); !isBare && err == nil {
		if err = cx.Err(); err == nil && objects == nil && !done {
			err = errors.New("the hook returned nil and no error; to have no dependents, return plugin.Objects{}")
		}
	}
	if err != nil {
		return abi.Failed(err)
	}
	reply := abi.Reply{Done: done}
	for index, one := range objects {
		text, err := object.Marshal(one)
		if err == nil && text[0] != '{' {
			err = errors.New("it is nil, or no object")
		}
		if err != nil {
			return abi.Failed(abi.Terminal("InvalidOutput", fmt.Sprintf("output[%d] (%T): %v", index, one, err)))
		}
		reply.Objects = append(reply.Objects, string(text))
	}
	if err := cx.CheckKeys(reply.Objects); err != nil && !done {
		return abi.Failed(err)
	}
	return reply
}

// ReadParent fails for good if the parent does not fit the type.
func ReadParent[Parent any](text string) (parent Parent, err error) {
	err = json.Unmarshal([]byte(text), &parent)
	return parent, invalidParent(err)
}

func invalidParent(err error) error {
	if err != nil {
		return abi.Terminal("InvalidParent", "cannot read the parent: "+err.Error())
	}
	return nil
}

// Prepare is for a hook's types, when it is registered.
func Prepare[T any]() { object.Prepare(reflect.TypeOf((*T)(nil)).Elem()) }
