package object

import (
	"encoding/json"
	"reflect"
)

// Marshal is json.Marshal for a declaration, in which each field that is there is claimed. Of a struct it also leaves
// out what would be null, and a struct with omitempty that has nothing set. A pointer to such a struct stays, as in
// `emptyDir: {}`, and so does all that is in a map. A value of a known kind gets the apiVersion and kind that it lacks.
func Marshal(value any) ([]byte, error) {
	tree := declared(reflect.ValueOf(value), 0)
	if fields, isMap := tree.(map[string]any); isMap && fields["apiVersion"] == nil {
		if kind, isKnown := kindOf(reflect.TypeOf(value)); isKnown {
			fields["apiVersion"], fields["kind"] = kind.APIVersion, kind.Kind
		}
	}
	return json.Marshal(tree)
}

// Below this depth encoding/json takes over, which reports a cycle.
const deepest = 1000

// declared turns structs into maps, and leaves the rest to encoding/json.
func declared(value reflect.Value, depth int) any {
	switch kind := value.Kind(); {
	case kind == reflect.Invalid, isNil(value):
		return nil
	case depth > deepest:
		return value.Interface()
	case kind == reflect.Pointer, kind == reflect.Interface:
		return declared(value.Elem(), depth+1)
	}
	shape := shapeOf(value.Type())
	switch {
	case shape.encodesItself:
		// unstructured.Unstructured, for one, has the method only on its pointer.
		return pointerTo(value)
	case shape.isOpaque:
		return value.Interface()
	case value.Kind() == reflect.Struct:
		return declaredFields(value, shape, depth)
	case value.Kind() == reflect.Map:
		members := make(map[string]any, value.Len())
		for member := value.MapRange(); member.Next(); {
			members[member.Key().String()] = declared(member.Value(), depth+1)
		}
		return members
	}
	items := make([]any, value.Len())
	for at := range items {
		items[at] = declared(value.Index(at), depth+1)
	}
	return items
}

func declaredFields(value reflect.Value, shape *shape, depth int) map[string]any {
	members := map[string]any{}
	for _, field := range shape.fields {
		inner, err := value.FieldByIndexErr(field.index)
		if err != nil || isNil(inner) || (field.omitEmpty && isEmpty(inner)) || (field.omitZero && isZero(inner)) {
			continue
		}
		member := declared(inner, depth+1)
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
