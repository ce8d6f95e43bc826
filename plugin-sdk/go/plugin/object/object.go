// Package object turns Go values into Kubernetes objects.
package object

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// Object is any object. Its numbers are read as json.Number, so it loses nothing.
type Object map[string]any

// From is the object that Marshal gives for a value. It shares no memory with that.
func From(value any) (Object, error) {
	text, err := Marshal(value)
	if err != nil {
		return nil, err
	}
	var object Object
	if err := object.UnmarshalJSON(text); err != nil || object == nil {
		return nil, fmt.Errorf("this %T is no object", value)
	}
	return object, nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (o *Object) UnmarshalJSON(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode((*map[string]any)(o))
}

// At is the value under these keys, or nil.
func (o Object) At(path ...string) any {
	var value any = o
	for _, key := range path {
		value = asMap(value)[key]
	}
	return value
}

// Map is the map under these keys, or nil. It is no copy.
func (o Object) Map(path ...string) Object { return asMap(o.At(path...)) }

// Maps are those in the list under these keys.
func (o Object) Maps(path ...string) []Object {
	items, _ := o.At(path...).([]any)
	var maps []Object
	for _, item := range items {
		if fields := asMap(item); fields != nil {
			maps = append(maps, fields)
		}
	}
	return maps
}

// Text is the string under these keys, or empty.
func (o Object) Text(path ...string) string {
	text, _ := o.At(path...).(string)
	return text
}

// Int is the whole number that was read under these keys, if there is one.
func (o Object) Int(path ...string) (int64, bool) {
	number, _ := o.At(path...).(json.Number)
	whole, err := number.Int64()
	return whole, err == nil
}

// Name is its metadata.name.
func (o Object) Name() string { return o.Text("metadata", "name") }

// Namespace is its metadata.namespace.
func (o Object) Namespace() string { return o.Text("metadata", "namespace") }

// Kind is its apiVersion and kind.
func (o Object) Kind() Kind { return Kind{o.Text("apiVersion"), o.Text("kind")} }

// Set puts a value under these keys. Whatever on the way is no map gives way to one.
func (o Object) Set(value any, key string, more ...string) {
	if len(more) == 0 {
		o[key] = value
		return
	}
	if o.Map(key) == nil {
		o[key] = map[string]any{}
	}
	o.Map(key).Set(value, more[0], more[1:]...)
}

func asMap(value any) Object {
	if fields, isPlain := value.(map[string]any); isPlain {
		return fields
	}
	fields, _ := value.(Object)
	return fields
}
