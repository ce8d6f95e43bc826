package object

import (
	"reflect"
	"sort"
	"strings"
	"unsafe"
)

// The runtime keeps this for packages outside the standard library. It lists the types that have no name, such as *T,
// sorted by their text.
//
//go:linkname typelinks reflect.typelinks
func typelinks() (sections []unsafe.Pointer, offsets [][]int32)

// Which kinds a hook reads or returns shows only when it runs, so all that are linked are prepared.
func init() {
	Prepare(typeFor[Object]())
	Prepare(typeFor[map[string]any]())
	Prepare(typeFor[[]any]())
	// The package of an API is named for its version.
	const prefix = "*v"
	sections, offsets := typelinks()
	count, linked := len(offsets[0]), func(at int) reflect.Type {
		// An empty interface is a type and a value.
		words := [2]unsafe.Pointer{unsafe.Add(sections[0], offsets[0][at])}
		return reflect.TypeOf(*(*any)(unsafe.Pointer(&words)))
	}
	at := sort.Search(count, func(at int) bool { return linked(at).String() >= prefix })
	for ; at < count && strings.HasPrefix(linked(at).String(), prefix); at++ {
		if of := linked(at).Elem(); isKind(of) {
			Prepare(of)
		}
	}
}

func isKind(of reflect.Type) bool {
	return hasTypeMeta(of) && of.NumField() > 1 && of.Field(1).Name == "ObjectMeta" &&
		!strings.HasPrefix(of.PkgPath(), "k8s.io/apimachinery/")
}
