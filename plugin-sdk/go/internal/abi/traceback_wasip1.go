package abi

import _ "unsafe" // for linkname

// debug.SetTraceback cannot go below the default.
//
//go:linkname traceback runtime.traceback_cache
var traceback uint32

// hideStacks leaves the cause of a deadlock, or of a panic in another goroutine, at the end of stderr. Nothing can
// recover from those, and the host takes its message from there.
func hideStacks() {
	const crashes = 1
	traceback &= crashes
}
