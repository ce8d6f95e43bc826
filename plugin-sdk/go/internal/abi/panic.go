package abi

import (
	"fmt"
	"runtime/debug"
)

const errorLevel = 3

// reportPanic is deferred. The host takes an error that is logged just before a crash as its message.
func reportPanic(host Basics) {
	if cause := recover(); cause != nil {
		host.Log(errorLevel, DescribePanic(cause))
		// The cause is safe now, so the log can have the stack.
		debug.SetTraceback("single")
		panic(cause)
	}
}

// DescribePanic is for a deferred function, which still has the frames of the panic below it.
func DescribePanic(cause any) string { return fmt.Sprintf("panic: %v%s", cause, placeOfCaller()) }

// Require explains the crash of an export whose hook is missing.
func Require(isRegistered bool, register string) {
	if !isRegistered {
		panic("call " + register + " in init, since main is never called")
	}
}
