package main

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// pin keeps what Helm rendered where no later render can give the same, as for a checksum over a value that it threw away.
// It holds for as long as the chart gives what it gave at the takeover. Every later version must read this form.
type pin struct {
	Object string   `json:"object"`
	Path   []string `json:"path"`
	// A digest of what the chart gave.
	Rendered string `json:"rendered"`
	Kept     any    `json:"kept"`
}

func pinDifferences(ours []object, theirs map[string]object, namespace string, earlier func(object) (object, error)) (pins []pin, err error) {
	for _, one := range ours {
		id := one.id(namespace)
		var differing [][]string
		eachScalar(map[string]any(one), nil, func(path []string, value any) {
			if their, _ := locate(theirs[id], path); isScalar(their) && fmt.Sprint(their) != fmt.Sprint(value) {
				differing = append(differing, slices.Clone(path))
			}
		})
		if len(differing) == 0 {
			continue
		}
		// Someone may have changed a password since, and the chart may have looked that up.
		live, err := earlier(one)
		if err != nil {
			return nil, err
		}
		for _, path := range differing {
			value, _ := locate(one, path)
			kept, _ := locate(live, path)
			if kept == nil && path[0] == "stringData" {
				decoded, _ := base64.StdEncoding.DecodeString(live.text("data", path[len(path)-1]))
				kept = string(decoded)
			}
			if isScalar(kept) && fmt.Sprint(kept) != fmt.Sprint(value) {
				pins = append(pins, pin{id, path, digest(value), kept})
			}
		}
	}
	return pins, nil
}

func applyPins(objects []object, pins []pin, namespace string) {
	for _, pin := range pins {
		for _, one := range objects {
			if value, set := locate(one, pin.Path); one.id(namespace) == pin.Object && value != nil && digest(value) == pin.Rendered {
				set(pin.Kept)
			}
		}
	}
}

func isScalar(value any) bool {
	switch value.(type) {
	case nil, map[string]any, []any:
		return false
	}
	return true
}

func eachScalar(value any, path []string, visit func(path []string, value any)) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			eachScalar(value[key], append(path, key), visit)
		}
	case []any:
		for index, item := range value {
			eachScalar(item, append(path, strconv.Itoa(index)), visit)
		}
	default:
		visit(path, value)
	}
}

// locate gives the value at a path, or nil, and a way to change it.
func locate(root object, path []string) (value any, set func(any)) {
	value = map[string]any(root)
	for _, step := range path {
		switch holder := value.(type) {
		case map[string]any:
			value, set = holder[step], func(other any) { holder[step] = other }
		case []any:
			index, err := strconv.Atoi(step)
			if err != nil || index < 0 || index >= len(holder) {
				return nil, nil
			}
			value, set = holder[index], func(other any) { holder[index] = other }
		default:
			return nil, nil
		}
	}
	return value, set
}
