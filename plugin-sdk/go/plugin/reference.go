package plugin

import "trimtab.dev/sdk/plugin/object"

// Patch has fields to keep on an object that the parent does not own, within the `writable` of its reference. They are
// withdrawn once the output no longer has them.
type Patch struct{ fields *Dependent }

// PatchOf is for an object that the plugin has read, and for no later one of its name. The fields are a map, or a typed
// object in which only they are set.
func PatchOf(live, fields any) *Patch {
	return &Patch{identified(live, fields).instruct("patch", "true")}
}

// After holds it, and the patches that follow, until that dependent of the same output is ready.
func (p *Patch) After(dependent any) *Patch {
	p.fields.After(dependent)
	return p
}

// MarshalJSON implements json.Marshaler.
func (p *Patch) MarshalJSON() ([]byte, error) { return p.fields.MarshalJSON() }

// Eviction is that of a pod, which its reference must make `evictable`. It comes after all other writes of the output.
type Eviction struct{ pod *Dependent }

// EvictionOf is for a pod that the plugin has read, and for no later one of its name. Only its metadata is needed.
func EvictionOf(pod any) *Eviction {
	return &Eviction{identified(pod, Object{}).set("v1", "apiVersion").set("Pod", "kind").instruct("evict", "true")}
}

// MarshalJSON implements json.Marshaler.
func (e *Eviction) MarshalJSON() ([]byte, error) { return e.pod.MarshalJSON() }

func identified(live, fields any) *Dependent {
	target, err := object.From(live)
	return Instruct(fields).edit(func(edited Object) error {
		edited["apiVersion"], edited["kind"] = target["apiVersion"], target["kind"]
		for _, key := range []string{"name", "namespace", "uid"} {
			edited.Set(target.At("metadata", key), "metadata", key)
		}
		return err
	})
}
