package object

import (
	"encoding/json"
	"reflect"
	"strings"
)

// Marshal is json.Marshal for a declaration, in which each field that is there is claimed. Of a struct it also leaves
// out what would be null, and a struct with omitempty that has nothing set. A pointer to such a struct stays, as in
// `emptyDir: {}`, and so does all that is in a map. A value of a known kind gets the apiVersion and kind that it lacks.
func Marshal(value any) ([]byte, error) {
	root := reflect.Indirect(reflect.ValueOf(value))
	if !root.IsValid() {
		return []byte("null"), nil
	}
	kind, isKnown := kindOf(root.Type())
	tree := walk{isBuiltIn: isKnown && strings.HasPrefix(root.Type().PkgPath(), builtIn)}.declared(root)
	if fields, isMap := tree.(map[string]any); isMap && isKnown && fields["apiVersion"] == nil {
		fields["apiVersion"], fields["kind"] = kind.APIVersion, kind.Kind
	}
	return json.Marshal(tree)
}

// Below this depth encoding/json takes over, which reports a cycle.
const deepest = 1000

type walk struct {
	depth int
	// The server reads such an object into the same types, so an empty string, as in roleRef.apiGroup, says nothing.
	isBuiltIn bool
}

// declared turns structs into maps, and leaves the rest to encoding/json.
func (w walk) declared(value reflect.Value) any {
	w.depth++
	switch kind := value.Kind(); {
	case kind == reflect.Invalid, isNil(value):
		return nil
	case w.depth > deepest:
		return value.Interface()
	case kind == reflect.Pointer, kind == reflect.Interface:
		return w.declared(value.Elem())
	}
	shape := shapeOf(value.Type())
	switch {
	case shape.encodesItself:
		// unstructured.Unstructured, for one, has the method only on its pointer.
		return pointerTo(value)
	case shape.isOpaque:
		return value.Interface()
	case value.Kind() == reflect.Struct:
		return w.declaredFields(value, shape)
	case value.Kind() == reflect.Map:
		members := make(map[string]any, value.Len())
		for member := value.MapRange(); member.Next(); {
			members[member.Key().String()] = w.declared(member.Value())
		}
		return members
	}
	items := make([]any, value.Len())
	for at := range items {
		items[at] = w.declared(value.Index(at))
	}
	return items
}

func (w walk) declaredFields(value reflect.Value, shape *shape) map[string]any {
	members := map[string]any{}
	for _, field := range shape.fields {
		inner, err := value.FieldByIndexErr(field.index)
		omitEmpty := field.omitEmpty || (w.isBuiltIn && inner.Kind() == reflect.String)
		if err != nil || isNil(inner) || (omitEmpty && isEmpty(inner)) || (field.omitZero && isZero(inner)) {
			continue
		}
		member := w.declared(inner)
		if inner.Kind() != reflect.Struct || !isUnset(inner, member, field) {
			members[field.name] = member
		}
	}
	return members
}

// isUnset is for a struct that is not behind a pointer.
func isUnset(value reflect.Value, member any, field field) bool {
	if members, isMap := member.(map[string]any); isMap {
		return len(members) == 0 && (field.omitEmpty || field.omitZero)
	}
	if !value.IsZero() {
		return false
	}
	// Such as a metav1.Time.
	text, _ := json.Marshal(member)
	return string(text) == "null"
}

func pointerTo(value reflect.Value) any {
	if !value.CanAddr() {
		copied := reflect.New(value.Type()).Elem()
		copied.Set(value)
		value = copied
	}
	return value.Addr().Interface()
}

func isNil(value reflect.Value) bool {
	switch value.Kind() {
	case reflect.Pointer, reflect.Interface, reflect.Map, reflect.Slice:
		return value.IsNil()
	}
	return false
}

func isEmpty(value reflect.Value) bool {
	switch value.Kind() {
	case reflect.Map, reflect.Slice, reflect.Array:
		return value.Len() == 0
	}
	return value.IsZero()
}

func isZero(value reflect.Value) bool {
	if value.IsZero() {
		return true
	}
	own, hasOwn := pointerTo(value).(interface{ IsZero() bool })
	return hasOwn && own.IsZero()
}
