package host

import (
	"fmt"

	"trimtab.dev/sdk/plugin/object"
)

type secretKey struct{ namespace, name, key string }

// ExpectKey is for the SDK's other packages. It notes a key that was generated for a Secret.
func (cx *Context) ExpectKey(namespace, name, key string) {
	cx.generated = append(cx.generated, secretKey{namespace, name, key})
}

// CheckKeys is for the SDK's other packages. It refuses an output that would remove a generated key from its Secret.
func (cx *Context) CheckKeys(output []string) error {
	if len(cx.generated) == 0 {
		return nil
	}
	var parent object.Object
	if err := parent.UnmarshalJSON([]byte(cx.calls.Object())); err != nil {
		return err
	}
	isHome := func(namespace string) bool { return namespace == "" || namespace == parent.Namespace() }
	for _, text := range output {
		var one object.Object
		if err := one.UnmarshalJSON([]byte(text)); err != nil {
			return err
		}
		for _, made := range cx.generated {
			isBeside := one.Namespace() == made.namespace || (isHome(one.Namespace()) && isHome(made.namespace))
			if isBeside && one.Name() == made.name && removes(one, made.key) {
				return Terminal("InvalidOutput", fmt.Sprintf(
					"the output has Secret/%s without its generated key %q; return the Dependent that GenerateOnce was called on",
					made.name, made.key))
			}
		}
	}
	return nil
}

func removes(one object.Object, key string) bool {
	annotations := one.Map("metadata", "annotations")
	isWhole := annotations.Text("output.trimtab.dev/hold") != "true" && annotations.Text("output.trimtab.dev/patch") != "true"
	return one.Kind().Kind == "Secret" && isWhole && one.At("data", key) == nil && one.At("stringData", key) == nil
}
