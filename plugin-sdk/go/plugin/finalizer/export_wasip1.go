package finalizer

import (
	"unsafe"

	"trimtab.dev/sdk/internal/abi"
)

//go:wasmexport trimtab:plugin/finalizer@1.0.0#finalize
func finalize(cx abi.Context) unsafe.Pointer {
	return abi.Serve(cx, func() unsafe.Pointer {
		abi.Require(registered != nil, "finalizer.Register")
		return abi.Progress(registered(cx))
	})
}
