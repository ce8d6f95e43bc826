package hook

import (
	"encoding/json"
	"errors"
	"strings"

	"trimtab.dev/sdk/internal/abi"
	"trimtab.dev/sdk/plugin/host"
	"trimtab.dev/sdk/plugin/object"
)

// Validate calls the hook with an AdmissionRequest.
func Validate[Parent any](calls abi.Host, raw string, hook func(*host.Context, host.Request[Parent]) error) error {
	parent, err := ReadParent[Parent](calls.Object())
	if err != nil {
		return err
	}
	var asked struct {
		Operation string
		UserInfo  struct{ Username string }
	}
	if err := json.Unmarshal([]byte(raw), &asked); err != nil {
		return err
	}
	cx := host.NewContext(calls)
	request := host.Request[Parent]{Object: parent, Operation: asked.Operation, User: asked.UserInfo.Username, Raw: []byte(raw)}
	if err := hook(cx, request); err != nil {
		return abi.Returned(err, hook)
	}
	return cx.Err()
}

// Mutate calls the hook with an AdmissionRequest, and encodes its patch.
func Mutate[Parent, Patch any](calls abi.Host, raw string, hook func(*host.Context, host.Request[Parent]) (Patch, error)) (string, error) {
	var patch Patch
	err := Validate(calls, raw, func(cx *host.Context, request host.Request[Parent]) (err error) {
		patch, err = hook(cx, request)
		return abi.Returned(err, hook)
	})
	if err != nil {
		return "", err
	}
	text, err := object.Marshal(patch)
	// As a merge patch, null would replace the whole object.
	if string(text) == "null" {
		return "{}", nil
	}
	return string(text), err
}

// Convert calls the hook with an object, and encodes its result.
func Convert[From, To any](text, apiVersion string, hook func(From, string) (To, error)) (string, error) {
	var from From
	decoder := json.NewDecoder(strings.NewReader(text))
	// As a float, a large integer would be stored changed.
	decoder.UseNumber()
	if err := decoder.Decode(&from); err != nil {
		return "", invalidParent(err)
	}
	to, err := hook(from, apiVersion)
	if err != nil {
		return "", abi.Returned(err, hook)
	}
	converted, err := object.Marshal(to)
	if string(converted) == "null" {
		return "", errors.New("convert returned nil and no error")
	}
	return string(converted), err
}
