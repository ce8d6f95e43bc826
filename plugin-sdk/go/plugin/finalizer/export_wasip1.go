package finalizer

import (
	"unsafe"

	"trimtab.dev/sdk/internal/abi"
)

//go:wasmexport trimtab:plugin/finalizer@1.0.0#finalize
func finalize(cx abi.Context) unsafe.Pointer { return abi.CallFinalize(cx) }
