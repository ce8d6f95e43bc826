package abi

import "unsafe"

// Handle is the context or the session that a call has borrowed.
type Handle interface {
	Basics
	drop()
}

// Serve surrounds the body of an export, which ends with one of the functions below.
func Serve(handle Handle, body func() unsafe.Pointer) unsafe.Pointer {
	defer reportPanic(handle)
	hideStacks()
	Reseed()
	reply := body()
	handle.drop()
	return reply
}

// Outcome lays out the reply of reconcile.
func Outcome(reply Reply) unsafe.Pointer {
	tag, address, length := outcome(reply)
	return Result(reply.Failure, tag, address, length)
}

// Progress lays out the reply of finalize.
func Progress(reply Reply) unsafe.Pointer {
	if reply.Done {
		return Result(reply.Failure)
	}
	tag, address, length := outcome(reply)
	return Result(reply.Failure, 1, tag, address, length)
}

func outcome(reply Reply) (tag, address, length uint32) {
	if reply.Wait != nil {
		address, length = lend(*reply.Wait)
		return 1, address, length
	}
	address, length = lendAll(reply.Objects)
	return 0, address, length
}

// Text lays out a result that is a string.
func Text(text string, err error) unsafe.Pointer {
	address, length := lend(text)
	return Result(FailureOf(err), address, length)
}

// OptionalText lays out a result that may have a string.
func OptionalText(text string, isSome bool, err error) unsafe.Pointer {
	address, length := lend(text)
	return Result(FailureOf(err), flag(isSome), address, length)
}

// BareText lays out a string that cannot fail.
func BareText(text string) unsafe.Pointer {
	replied[0], replied[1] = lend(text)
	return unsafe.Pointer(&replied)
}

// Result lays out the failure, or without one the words of the value.
func Result(failure *Failure, value ...uint32) unsafe.Pointer {
	replied = result{flag(failure != nil)}
	if failure == nil {
		copy(replied[1:], value)
	} else {
		replied[1], replied[2] = lend(failure.Reason)
		replied[3], replied[4] = lend(failure.Message)
		replied[5] = flag(failure.Terminal)
	}
	return unsafe.Pointer(&replied)
}

func flag(isSet bool) uint32 {
	if isSet {
		return 1
	}
	return 0
}
