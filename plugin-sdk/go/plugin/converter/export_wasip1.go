package converter

import (
	"errors"
	"unsafe"

	"trimtab.dev/sdk/internal/abi"
)

//go:wasmexport trimtab:plugin/converter@1.0.0#convert
func convert(object, apiVersion string) (reply unsafe.Pointer) {
	// This hook has no log to leave the message of a crash in.
	defer func() {
		if cause := recover(); cause != nil {
			reply = abi.Text("", errors.New(abi.DescribePanic(cause)))
		}
	}()
	abi.Reseed()
	abi.Require(registered != nil, "converter.Register")
	return abi.Text(registered(object, apiVersion))
}
