package main

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"

	"trimtab.dev/sdk/plugin"
)

// object is a Kubernetes object, as JSON gives it.
type object map[string]any

func (o object) at(path ...string) any {
	var value any = map[string]any(o)
	for _, key := range path {
		fields, _ := value.(map[string]any)
		value = fields[key]
	}
	return value
}

func (o object) text(path ...string) string {
	text, _ := o.at(path...).(string)
	return text
}

func (o object) kind() plugin.Kind {
	return plugin.Kind{APIVersion: o.text("apiVersion"), Kind: o.text("kind")}
}

func (o object) name() string { return o.text("metadata", "name") }

func (o object) annotation(key string) string { return o.text("metadata", "annotations", key) }

func (o object) groupKind() string {
	if group, _, found := strings.Cut(o.text("apiVersion"), "/"); found {
		return o.text("kind") + "." + group
	}
	return o.text("kind")
}

// id is the same whether or not the object names the release's namespace.
func (o object) id(release string) string {
	if namespace := o.text("metadata", "namespace"); namespace != "" && namespace != release {
		return o.groupKind() + "/" + namespace + "/" + o.name()
	}
	return o.groupKind() + "/" + o.name()
}

// instruct gives the host an instruction, unless the chart has given its own.
func (o object) instruct(name, value string) object {
	fields := map[string]any(o)
	for _, key := range []string{"metadata", "annotations"} {
		if fields[key] == nil {
			fields[key] = map[string]any{}
		}
		var isMap bool
		// The host refuses such an object, and says why.
		if fields, isMap = fields[key].(map[string]any); !isMap {
			return o
		}
	}
	if key := "output.trimtab.dev/" + name; fields[key] == nil {
		fields[key] = value
	}
	return o
}

func toOutput(objects []object) []any {
	output := make([]any, len(objects))
	for index, object := range objects {
		output[index] = object
	}
	return output
}

// digest is stored, so its form must stay.
func digest(values ...any) string {
	hash := sha256.New()
	// All that is hashed came from JSON or YAML, or is a certificate.
	_ = json.NewEncoder(hash).Encode(values)
	return hex.EncodeToString(hash.Sum(nil)[:16])
}
