// Package v1 has the one name that Helm's engine uses.
package v1

func AddToScheme(any) {}
