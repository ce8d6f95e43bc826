package external

import (
	"unsafe"

	"trimtab.dev/sdk/internal/abi"
)

// The host calls this first, when it loads the module.
//
//go:wasmexport trimtab:plugin/external@1.0.0#describe
func describe() unsafe.Pointer {
	abi.Require(registered != nil, "external.Register")
	return abi.BareText(registered.describe())
}

//go:wasmexport trimtab:plugin/external@1.0.0#observe
func observe(session abi.Session, target string) unsafe.Pointer {
	return abi.Serve(session, func() unsafe.Pointer {
		return abi.OptionalText(registered.observe(NewSession(session), target))
	})
}

//go:wasmexport trimtab:plugin/external@1.0.0#create
func create(session abi.Session, target string) unsafe.Pointer {
	return abi.Serve(session, func() unsafe.Pointer { return abi.Text(registered.create(NewSession(session), target)) })
}

//go:wasmexport trimtab:plugin/external@1.0.0#update
func update(session abi.Session, target, observed string) unsafe.Pointer {
	return abi.Serve(session, func() unsafe.Pointer {
		return abi.Result(abi.FailureOf(registered.update(NewSession(session), target, observed)))
	})
}

//go:wasmexport trimtab:plugin/external@1.0.0#delete
func remove(session abi.Session, target string) unsafe.Pointer {
	return abi.Serve(session, func() unsafe.Pointer {
		return abi.Result(abi.FailureOf(registered.delete(NewSession(session), target)))
	})
}
