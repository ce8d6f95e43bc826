// Package kubernetes is imported by Helm only to learn the version of its module.
package kubernetes
