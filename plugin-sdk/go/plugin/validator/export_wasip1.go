package validator

import (
	"unsafe"

	"trimtab.dev/sdk/internal/abi"
)

//go:wasmexport trimtab:plugin/validator@1.0.0#validate
func validate(cx abi.Context, request string) unsafe.Pointer {
	return abi.Serve(cx, func() unsafe.Pointer {
		abi.Require(registered != nil, "validator.Register")
		return abi.Result(abi.FailureOf(registered(cx, request)))
	})
}
