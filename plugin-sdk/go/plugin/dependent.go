package plugin

import (
	"encoding/json"
	"errors"
	"strconv"

	"trimtab.dev/sdk/plugin/object"
)

// Dependent is an object of the output, with instructions for the host. Its methods change it and return it. The
// object is read when the hook has returned, and is itself never changed.
type Dependent struct {
	object any
	edits  []func(Object) error
}

// Instruct takes a typed object or a map.
//
//	plugin.Instruct(deployment).IgnoreFieldDrift("spec.replicas").After(migration)
func Instruct(object any) *Dependent { return &Dependent{object: object} }

// Held is an object that the host neither creates, writes nor prunes, such as a Job that has run.
func Held(kind Kind, name string) *Dependent { return Instruct(kind.Named(name)).Hold() }

// Named gives it another name.
func (d *Dependent) Named(name string) *Dependent { return d.set(name, "metadata", "name") }

// InNamespace puts it into another namespace, which the Reconciler must grant.
func (d *Dependent) InNamespace(namespace string) *Dependent {
	return d.set(namespace, "metadata", "namespace")
}

// IgnoreFieldDrift sets the path once, and then leaves it to others.
func (d *Dependent) IgnoreFieldDrift(path string) *Dependent {
	return d.list("ignore-field-drift", path)
}

// IgnoreField never sets the path.
func (d *Dependent) IgnoreField(path string) *Dependent { return d.list("ignore-fields", path) }

// AdditiveMembers shares an atomic list with others, member by member.
func (d *Dependent) AdditiveMembers(path string) *Dependent { return d.list("additive-members", path) }

// After holds it until that object of the same output is ready. Kind.Named can stand for the object.
func (d *Dependent) After(other any) *Dependent {
	target, err := object.From(other)
	if err == nil && (target.Kind().Kind == "" || target.Name() == "") {
		err = errors.New("the object that it comes after needs a kind and a name")
	}
	if err != nil {
		return d.edit(func(Object) error { return err })
	}
	entry := target.Kind().Kind
	if group := target.Kind().Group(); group != "" {
		entry += "." + group
	}
	if target.Namespace() != "" {
		entry += "/" + target.Namespace()
	}
	return d.list("after", entry+"/"+target.Name())
}

// Stage holds it until all objects of lower stages are written. The default is 0, after which comes pruning.
func (d *Dependent) Stage(stage int16) *Dependent {
	return d.instruct("stage", strconv.Itoa(int(stage)))
}

// Run makes it stand for one run. It is never updated, and one from a run of another name is replaced.
func (d *Dependent) Run(name string) *Dependent { return d.instruct("run", name) }

// Hold neither creates, writes nor prunes it.
func (d *Dependent) Hold() *Dependent { return d.instruct("hold", "true") }

// DeletionPolicy says when the host may delete a dependent.
type DeletionPolicy string

const (
	// Delete is when it leaves the output, or its parent goes.
	Delete DeletionPolicy = "Delete"
	// WithParent is only when its parent goes.
	WithParent DeletionPolicy = "WithParent"
	// Retain is never.
	Retain DeletionPolicy = "Retain"
)

// DeletionPolicy keeps it for longer than the Reconciler would.
func (d *Dependent) DeletionPolicy(policy DeletionPolicy) *Dependent {
	return d.instruct("deletion-policy", string(policy))
}

// MarshalJSON gives the object with its instructions as annotations.
func (d *Dependent) MarshalJSON() ([]byte, error) {
	edited, err := d.edited()
	if err != nil {
		return nil, err
	}
	return json.Marshal(edited)
}

func (d *Dependent) edited() (Object, error) {
	edited, err := object.From(d.object)
	if err != nil {
		return nil, err
	}
	if !isMapOrNil(edited.At("metadata")) || !isMapOrNil(edited.At("metadata", "annotations")) {
		return nil, errors.New("metadata and its annotations must be maps")
	}
	for _, edit := range d.edits {
		if err := edit(edited); err != nil {
			return nil, err
		}
	}
	return edited, nil
}

func isMapOrNil(value any) bool {
	_, isMap := value.(map[string]any)
	return isMap || value == nil
}

func (d *Dependent) edit(edit func(Object) error) *Dependent {
	d.edits = append(d.edits, edit)
	return d
}

func (d *Dependent) set(value any, key string, more ...string) *Dependent {
	return d.edit(func(edited Object) error {
		edited.Set(value, key, more...)
		return nil
	})
}

const instruction = "output.trimtab.dev/"

func (d *Dependent) instruct(name, value string) *Dependent {
	return d.set(value, "metadata", "annotations", instruction+name)
}

func (d *Dependent) list(name, entry string) *Dependent {
	return d.edit(func(edited Object) error {
		others := edited.Text("metadata", "annotations", instruction+name)
		if others != "" {
			others += "\n"
		}
		edited.Set(others+entry, "metadata", "annotations", instruction+name)
		return nil
	})
}
