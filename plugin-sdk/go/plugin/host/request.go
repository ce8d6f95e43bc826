package host

import (
	"encoding/json"

	"trimtab.dev/sdk/internal/abi"
)

// Request is a write that the API server is about to make.
type Request[Parent any] struct {
	// Object is as it would be, or in a deletion as it is.
	Object Parent
	// Operation is CREATE, UPDATE or DELETE.
	Operation string
	// User is who asks.
	User string
	// Raw is the whole AdmissionRequest.
	Raw json.RawMessage
}

// OldObject is the one that is stored, or nil in a creation.
func (r Request[Parent]) OldObject() (*Parent, error) {
	var request struct{ OldObject *Parent }
	err := json.Unmarshal(r.Raw, &request)
	return request.OldObject, abi.Placed(err)
}
