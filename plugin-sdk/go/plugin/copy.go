package plugin

import (
	"slices"
	"strings"
)

// How trimtab, kubectl, Helm, Argo CD and Flux tell which objects are theirs, as prefixes of labels and annotations.
var marks = []string{
	"trimtab.dev/",
	"state.trimtab.dev/",
	"output.trimtab.dev/",
	"kubectl.kubernetes.io/last-applied-configuration",
	"applyset.kubernetes.io/",
	"app.kubernetes.io/managed-by",
	"app.kubernetes.io/instance",
	"meta.helm.sh/",
	"argocd.argoproj.io/",
	"kustomize.toolkit.fluxcd.io/",
	"helm.toolkit.fluxcd.io/",
}

// CopyOf is the content of a live object, under its name and in the parent's namespace. Its status, identity, owners
// and finalizers stay behind, and so do the labels and annotations by which a tool would take the copy for its own.
// Read the object as an Object to copy fields that its Go type lacks.
func CopyOf(live any) *Dependent {
	return Instruct(live).edit(func(copied Object) error {
		copied["metadata"] = Object{
			"name":        copied.At("metadata", "name"),
			"labels":      unmarked(copied.Map("metadata", "labels")),
			"annotations": unmarked(copied.Map("metadata", "annotations")),
		}
		delete(copied, "status")
		return nil
	})
}

func unmarked(all Object) Object {
	kept := Object{}
	for key, value := range all {
		if !slices.ContainsFunc(marks, func(mark string) bool { return strings.HasPrefix(key, mark) }) {
			kept[key] = value
		}
	}
	return kept
}
