package abi

import (
	"fmt"
	"path"
	"runtime"
	"runtime/debug"
	"strings"
)

const errorLevel = 3

// reportPanic is deferred. The host takes an error that is logged just before a crash as its message.
func reportPanic(host Basics) {
	if cause := recover(); cause != nil {
		host.Log(errorLevel, DescribePanic(cause))
		panic(cause)
	}
}

// DescribePanic is for a deferred function, which still has the frames of the panic below it.
func DescribePanic(cause any) string {
	module := "main"
	if build, isKnown := debug.ReadBuildInfo(); isKnown {
		module = build.Main.Path
	}
	callers := make([]uintptr, 1024)
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers)])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if file, isOwn := authorsFile(frame, module); isOwn {
			return fmt.Sprintf("panic: %v (%s:%d)", cause, file, frame.Line)
		}
	}
	return fmt.Sprint("panic: ", cause)
}

func authorsFile(frame runtime.Frame, module string) (string, bool) {
	// With -trimpath, a file's name starts with its module's.
	if file, isOwn := strings.CutPrefix(frame.File, module+"/"); isOwn {
		return file, true
	}
	return path.Base(frame.File), strings.HasPrefix(frame.Function, "main.")
}

// Require explains the crash of an export whose hook is missing.
func Require(isRegistered bool, register string) {
	if !isRegistered {
		panic("call " + register + " in init, since main is never called")
	}
}
