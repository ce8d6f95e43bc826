package plugin

import (
	"encoding/json"
	"fmt"

	"trimtab.dev/sdk/internal/abi"
	"trimtab.dev/sdk/plugin/object"
)

// Get reads one object, and is nil if there is none. An empty namespace means the parent's, or cluster scope. The kind
// comes first, unless T is from k8s.io/api or was given to AddKind.
//
//	plugin.Get[corev1.Secret](cx, namespace, name)
//	plugin.Get[plugin.Object](cx, kind, namespace, name)
func Get[T any, First Kind | string](cx *Context, first First, rest ...string) (*T, error) {
	found, err := query[T](cx, cx.Calls().Get, first, rest)
	if len(found) == 0 {
		return nil, err
	}
	return &found[0], nil
}

// Find reads the objects that match a label selector. The namespace * is all that are granted.
//
//	plugin.Find[corev1.Pod](cx, namespace, "tier in (web, db)")
//	plugin.Find[plugin.Object](cx, kind, namespace, selector)
func Find[T any, First Kind | string](cx *Context, first First, rest ...string) ([]T, error) {
	return query[T](cx, cx.Calls().Find, first, rest)
}

// Select is Find with a *metav1.LabelSelector from the parent. A nil one selects nothing, and an empty one everything.
func Select[T any](cx *Context, namespace string, selector any, kind ...Kind) ([]T, error) {
	text, err := object.Marshal(selector)
	if string(text) == "null" {
		return nil, nil
	}
	if err != nil || text[0] != '{' {
		return nil, cx.Fail(Terminal("InvalidSelector", fmt.Sprintf("this %T is no label selector", selector)))
	}
	return read[T](cx, kind, func(apiVersion, kind string) ([]string, error) {
		found, err := cx.Calls().Find(apiVersion, kind, namespace, string(text))
		if failure, isFailure := err.(*Failure); isFailure && failure.Reason == "InvalidQuery" {
			return nil, Terminal("InvalidSelector", failure.Message)
		}
		return found, err
	})
}

// Dependents are the parent's live dependents of one kind, which T may imply.
func Dependents[T any](cx *Context, kind ...Kind) ([]T, error) {
	return read[T](cx, kind, cx.Calls().Dependents)
}

// References are the objects that the parent names at the reference's nameFieldPath. T may imply the kind.
func References[T any](cx *Context, kind ...Kind) ([]T, error) {
	return read[T](cx, kind, cx.Calls().References)
}

func query[T any](cx *Context, call func(_, _, _, _ string) ([]string, error), first any, rest []string) ([]T, error) {
	var named []Kind
	if kind, isKind := first.(Kind); isKind {
		named = []Kind{kind}
	} else {
		rest = append([]string{first.(string)}, rest...)
	}
	if len(rest) != 2 {
		panic("a read takes a namespace, and then a name or a selector")
	}
	return read[T](cx, named, func(apiVersion, kind string) ([]string, error) {
		return call(apiVersion, kind, rest[0], rest[1])
	})
}

func read[T any](cx *Context, named []Kind, call func(apiVersion, kind string) ([]string, error)) ([]T, error) {
	kind, err := kindFor[T](named)
	if err != nil {
		return nil, cx.Fail(abi.Placed(err))
	}
	texts, err := call(kind.APIVersion, kind.Kind)
	if err != nil {
		return nil, cx.Fail(err)
	}
	objects := make([]T, len(texts))
	for index, text := range texts {
		if err := json.Unmarshal([]byte(text), &objects[index]); err != nil {
			return nil, cx.Fail(abi.Placed(fmt.Errorf("cannot read a %s as %T: %w", kind.Kind, objects[index], err)))
		}
	}
	return objects, nil
}

func kindFor[T any](named []Kind) (Kind, error) {
	switch len(named) {
	case 0:
		return object.KindOf[T]()
	case 1:
		return named[0], nil
	}
	panic("a read takes one kind")
}
