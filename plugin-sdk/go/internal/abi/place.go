package abi

import (
	"errors"
	"fmt"
	"path"
	"reflect"
	"runtime"
	"runtime/debug"
	"strings"
)

// Placed ends an error that the SDK has made with the author's file and line. A Failure has no place.
func Placed(err error) error {
	if err == nil || errors.As(err, new(*Failure)) {
		return err
	}
	return fmt.Errorf("%w%s", err, placeOfCaller())
}

func placeOfCaller() string {
	callers := make([]uintptr, 1024)
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers)])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if place := placeOf(frame); place != "" {
			return place
		}
	}
	return ""
}

func placeOfFunction(function any) string {
	code := runtime.FuncForPC(reflect.ValueOf(function).Pointer())
	if code == nil {
		return ""
	}
	file, line := code.FileLine(code.Entry())
	return placeOf(runtime.Frame{Function: code.Name(), File: file, Line: line})
}

// placeOf is empty for a frame that is not the author's.
func placeOf(frame runtime.Frame) string {
	module := "main"
	if build, isKnown := debug.ReadBuildInfo(); isKnown {
		module = build.Main.Path
	}
	if file, isOwn := authorsFile(frame, module); isOwn {
		return fmt.Sprintf(" (%s:%d)", file, frame.Line)
	}
	return ""
}

func authorsFile(frame runtime.Frame, module string) (string, bool) {
	// With -trimpath, a file's name starts with its module's.
	if file, isOwn := strings.CutPrefix(frame.File, module+"/"); isOwn {
		return file, true
	}
	return path.Base(frame.File), strings.HasPrefix(frame.Function, "main.")
}
