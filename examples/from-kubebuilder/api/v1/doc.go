// Package v1 has the API, as it was under kubebuilder.
//
// +groupName=examples.trimtab.dev
package v1
