package mutator

import (
	"unsafe"

	"trimtab.dev/sdk/internal/abi"
)

//go:wasmexport trimtab:plugin/mutator@1.0.0#mutate
func mutate(cx abi.Context, request string) unsafe.Pointer {
	return abi.Serve(cx, func() unsafe.Pointer {
		abi.Require(registered != nil, "mutator.Register")
		return abi.Text(registered(cx, request))
	})
}
