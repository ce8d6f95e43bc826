// Package v1beta1 has the one name that Helm's engine uses.
package v1beta1

func AddToScheme(any) {}
