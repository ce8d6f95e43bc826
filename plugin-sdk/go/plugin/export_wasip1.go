package plugin

import (
	"unsafe"

	"trimtab.dev/sdk/internal/abi"
)

//go:wasmexport trimtab:plugin/reconciler@1.0.0#reconcile
func reconcile(cx abi.Context) unsafe.Pointer {
	return abi.Serve(cx, func() unsafe.Pointer {
		abi.Require(registered != nil, "plugin.Reconcile")
		return abi.Outcome(registered(cx))
	})
}
