package abi

import (
	"errors"
	"fmt"
	"reflect"
)

// Reply is the result of a hook. With no field set, it is an empty output.
type Reply struct {
	Failure *Failure
	Wait    *string
	Objects []string
	// Done is for finalize.
	Done bool
}

// Waiting is the error of a hook that touches no dependent, and says why.
type Waiting string

func (w Waiting) Error() string { return string(w) }

// Failed is the reply of a hook that has returned an error.
func Failed(err error) Reply {
	var waiting Waiting
	if errors.As(err, &waiting) {
		return Reply{Wait: (*string)(&waiting)}
	}
	return Reply{Failure: FailureOf(err)}
}

// FailureOf has the whole text of the error, and the reason of a failure that it wraps.
func FailureOf(err error) *Failure {
	if err == nil {
		return nil
	}
	if isNilPointer(err) {
		err = nilPointerError(err, "")
	}
	known := &Failure{Reason: "PluginError"}
	if errors.As(err, &known) && known == nil {
		return FailureOf(nilPointerError(known, ""))
	}
	return &Failure{known.Reason, err.Error(), known.Terminal}
}

// Returned is a hook's error. A nil pointer in it, which Go does not take for nil, is blamed on the hook.
func Returned(err error, hook any) error {
	if isNilPointer(err) {
		return nilPointerError(err, placeOfFunction(hook))
	}
	return err
}

func isNilPointer(err error) bool {
	value := reflect.ValueOf(err)
	return value.Kind() == reflect.Pointer && value.IsNil()
}

func nilPointerError(err error, place string) error {
	name := fmt.Sprintf("%T", err)
	if _, isFailure := err.(*Failure); isFailure {
		name = "*plugin.Failure"
	}
	return fmt.Errorf("the hook's error is a nil %s, which is not nil as an error; return a plain nil%s", name, place)
}
