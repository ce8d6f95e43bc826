// The part of the conformance plugin that a WASI command can express.
package main

import (
	"crypto/rand"
	"errors"
	"time"

	trimtab "trimtab.dev/sdk"
)

type object = trimtab.Object

func configMap(name, text string, annotations object) object {
	metadata := object{"name": name, "annotations": annotations}
	return object{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": object{"text": text}}
}

func names(objects []object) []any {
	found := []any{}
	for _, one := range objects {
		found = append(found, one["metadata"].(object)["name"])
	}
	return found
}

func reconcile(cx *trimtab.Context, parent trimtab.Parent[struct{ Mode, Text string }]) ([]object, error) {
	mode, text := parent.Spec.Mode, parent.Spec.Text
	switch {
	case mode == "release":
		return nil, nil
	case parent.Metadata.DeletionTimestamp != "":
		cx.RequeueAfter(time.Hour)
		return []object{configMap("a", "Deleted", nil)}, nil
	case mode == "fail":
		return nil, errors.New(text)
	case mode == "crash":
		panic(text)
	case mode == "chance":
		cx.SetStatus(object{"seen": object{"now": time.Now().Unix(), "random": random()}})
		return nil, nil
	case mode == "count":
		count, _ := parent.Status["count"].(float64)
		cx.SetStatus(object{"count": min(3, count+1)})
		cx.RequeueAfter(time.Second)
		return nil, nil
	}
	println("logged")
	cx.Event("Warning", "Noted", text)
	cx.SetStatus(object{"seen": object{
		"dependents": names(cx.Dependents("v1", "ConfigMap")),
		"references": names(cx.References("v1", "Secret")),
	}})
	objects := []object{configMap("a", text, nil)}
	if mode != "prune" {
		instructions := object{"output.trimtab.dev/ignore-field-drift": "data.text", "output.trimtab.dev/after": "ConfigMap/a"}
		objects = append(objects, configMap("b", text, instructions))
	}
	return objects, nil
}

func random() (bytes [8]byte) {
	if _, err := rand.Read(bytes[:]); err != nil {
		panic(err)
	}
	return bytes
}

func main() {
	trimtab.Run(reconcile)
}
