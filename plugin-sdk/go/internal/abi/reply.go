package abi

import "errors"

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
	known := &Failure{Reason: "PluginError"}
	errors.As(err, &known)
	return &Failure{known.Reason, err.Error(), known.Terminal}
}
