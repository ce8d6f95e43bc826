// Package dynamic lets Helm's own lookup compile. The plugin replaces that function.
package dynamic

import (
	"context"
	"errors"
)

type Content interface{ UnstructuredContent() map[string]any }

type ResourceInterface interface {
	Get(ctx context.Context, name string, options any) (Content, error)
	List(ctx context.Context, options any) (Content, error)
}

type NamespaceableResourceInterface interface {
	ResourceInterface
	Namespace(string) ResourceInterface
}

type Interface interface {
	Resource(any) NamespaceableResourceInterface
}

func NewForConfig(any) (Interface, error) { return nil, errors.ErrUnsupported }
