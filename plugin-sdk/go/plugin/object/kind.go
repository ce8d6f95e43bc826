package object

import (
	"fmt"
	"reflect"
	"strings"
)

// Kind is an apiVersion and a kind.
type Kind struct{ APIVersion, Kind string }

// Group is empty for the core group.
func (k Kind) Group() string {
	if group, _, found := strings.Cut(k.APIVersion, "/"); found {
		return group
	}
	return ""
}

// Named is an object of this kind that has only a name.
func (k Kind) Named(name string) Object {
	return Object{"apiVersion": k.APIVersion, "kind": k.Kind, "metadata": map[string]any{"name": name}}
}

const builtIn = "k8s.io/api/"

var added = map[reflect.Type]Kind{}

// AddKind makes a type known as those of k8s.io/api are. The type's name is the kind. Call it in init.
func AddKind[T any](apiVersion string) {
	added[typeFor[T]()] = Kind{apiVersion, typeFor[T]().Name()}
	Prepare(typeFor[T]())
}

// KindOf fails unless the type is from k8s.io/api or was given to AddKind.
func KindOf[T any]() (Kind, error) {
	kind, isKnown := kindOf(typeFor[T]())
	if !isKnown {
		return kind, fmt.Errorf("the kind of %v is not known: name it, or call plugin.AddKind in init", typeFor[T]())
	}
	return kind, nil
}

func typeFor[T any]() reflect.Type { return reflect.TypeOf((*T)(nil)).Elem() }

func kindOf(of reflect.Type) (Kind, bool) {
	if of.Kind() == reflect.Pointer {
		of = of.Elem()
	}
	if kind, found := added[of]; found {
		return kind, true
	}
	folder, isBuiltIn := strings.CutPrefix(of.PkgPath(), builtIn)
	if !isBuiltIn || !hasTypeMeta(of) {
		return Kind{}, false
	}
	name, version, _ := strings.Cut(folder, "/")
	return Kind{groupPrefix(name) + version, of.Name()}, true
}

func hasTypeMeta(of reflect.Type) bool {
	return of.Kind() == reflect.Struct && of.NumField() > 0 && of.Field(0).Name == "TypeMeta"
}

// A scheme would know the groups too, but would link every one of them.
func groupPrefix(folder string) string {
	switch folder {
	case "core":
		return ""
	case "apps", "autoscaling", "batch", "extensions", "policy":
		return folder + "/"
	case "rbac":
		return "rbac.authorization.k8s.io/"
	case "flowcontrol":
		return "flowcontrol.apiserver.k8s.io/"
	case "apiserverinternal":
		return "internal.apiserver.k8s.io/"
	}
	return folder + ".k8s.io/"
}
