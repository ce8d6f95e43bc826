package object

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// shape is what Marshal needs to know of a type.
type shape struct {
	encodesItself bool
	// isOpaque means that encoding/json gets the value as it is.
	isOpaque bool
	fields   []field
}

type field struct {
	name                string
	index               []int
	omitEmpty, omitZero bool
}

var shapes sync.Map

func shapeOf(of reflect.Type) *shape {
	if known, found := shapes.Load(of); found {
		return known.(*shape)
	}
	made := &shape{isOpaque: true}
	pointer := reflect.PointerTo(of)
	made.encodesItself = pointer.Implements(typeFor[json.Marshaler]()) || pointer.Implements(typeFor[encoding.TextMarshaler]())
	if !made.encodesItself {
		switch of.Kind() {
		case reflect.Struct:
			made.isOpaque = !made.addFields(of, nil)
		case reflect.Map:
			made.isOpaque = of.Key().Kind() != reflect.String || isScalar(of.Elem())
		case reflect.Slice, reflect.Array:
			made.isOpaque = isScalar(of.Elem())
		}
	}
	shapes.Store(of, made)
	return made
}

func isScalar(of reflect.Type) bool { return of.Kind() < reflect.Array || of.Kind() == reflect.String }

// addFields gives up on what needs the finer rules of encoding/json: a name that occurs twice, or the option string.
func (s *shape) addFields(of reflect.Type, outer []int) bool {
	const deepestEmbedding = 16
	for at := 0; at < of.NumField(); at++ {
		declared, index := of.Field(at), append(slices.Clip(outer), at)
		tag, inner := declared.Tag.Get("json"), declared.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		words := strings.Split(tag, ",")
		name, options := words[0], words[1:]
		isEmbedded := declared.Anonymous && inner.Kind() == reflect.Struct
		switch {
		case tag == "-" || !(declared.IsExported() || isEmbedded):
			continue
		case isEmbedded && name == "":
			if len(index) > deepestEmbedding || !s.addFields(inner, index) {
				return false
			}
			continue
		case name == "":
			name = declared.Name
		}
		isTaken := slices.ContainsFunc(s.fields, func(other field) bool { return other.name == name })
		if isTaken || slices.Contains(options, "string") || !declared.IsExported() {
			return false
		}
		s.fields = append(s.fields, field{name, index, slices.Contains(options, "omitempty"), slices.Contains(options, "omitzero")})
	}
	return true
}

// Prepare does now what the first encoding or decoding of a type would do, so that a snapshot has it. The SDK calls it
// for the parent, and for each kind of object that the program links.
func Prepare(of reflect.Type) {
	if _, isDone := shapes.Load(of); isDone {
		return
	}
	// A nil pointer runs none of the type's methods, and decoding uses the same tables.
	_, _ = json.Marshal(reflect.Zero(reflect.PointerTo(of)).Interface())
	for _, field := range shapeOf(of).fields {
		Prepare(of.FieldByIndex(field.index).Type)
	}
	if kind := of.Kind(); kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map {
		Prepare(of.Elem())
	}
}
