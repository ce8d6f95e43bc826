// Package rest has the one name that Helm's engine uses.
package rest

type Config struct{}
