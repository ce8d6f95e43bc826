package object

import (
	"reflect"
	"unsafe"
)

// The runtime keeps this for packages outside the standard library. It lists the types without a name, such as *T.
//
//go:linkname typelinks reflect.typelinks
func typelinks() (sections []unsafe.Pointer, offsets [][]int32)

// Which kinds a hook reads or returns shows only when it runs, so all are prepared.
func init() {
	Prepare(typeFor[Object]())
	Prepare(typeFor[map[string]any]())
	Prepare(typeFor[[]any]())
	sections, offsets := typelinks()
	for section, start := range sections {
		for _, offset := range offsets[section] {
			// An empty interface is a type and a value.
			words := [2]unsafe.Pointer{unsafe.Add(start, offset)}
			linked := reflect.TypeOf(*(*any)(unsafe.Pointer(&words)))
			if linked.Kind() == reflect.Pointer && isStored(linked.Elem()) {
				Prepare(linked.Elem())
			}
		}
	}
}

func isStored(of reflect.Type) bool {
	return hasTypeMeta(of) && of.NumField() > 1 && of.Field(1).Name == "ObjectMeta"
}
