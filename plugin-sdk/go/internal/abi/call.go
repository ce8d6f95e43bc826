package abi

import (
	"encoding/json"
	"errors"
	"fmt"
)

// Waiting is the error of a hook that touches no dependent, and says why.
type Waiting string

func (w Waiting) Error() string { return string(w) }

const errorLevel = 3

// Call reads the parent, calls the hook, and encodes what that returns.
func Call[Parent any](host Host, hook func(Parent) (objects []any, done bool, err error)) Reply {
	defer func() {
		// The host takes an error that is logged just before a crash as its message.
		if cause := recover(); cause != nil {
			host.Log(errorLevel, fmt.Sprint("panic: ", cause))
			panic(cause)
		}
	}()
	var parent Parent
	if err := json.Unmarshal([]byte(host.Object()), &parent); err != nil {
		return Reply{Failure: &Failure{"InvalidParent", "cannot read the parent: " + err.Error(), true}}
	}
	objects, done, err := hook(parent)
	if err != nil {
		return failed(err)
	}
	reply := Reply{Done: done}
	for _, object := range objects {
		text, err := json.Marshal(object)
		if err != nil {
			return Reply{Failure: &Failure{"InvalidOutput", err.Error(), true}}
		}
		reply.Objects = append(reply.Objects, string(text))
	}
	return reply
}

func failed(err error) Reply {
	var waiting Waiting
	if errors.As(err, &waiting) {
		return Reply{Wait: (*string)(&waiting)}
	}
	known := &Failure{Reason: "PluginError"}
	errors.As(err, &known)
	return Reply{Failure: &Failure{known.Reason, err.Error(), known.Terminal}}
}
