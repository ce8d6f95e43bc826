package plugintest

import (
	"fmt"
	"maps"
	"reflect"
	"strings"
	"testing"

	"trimtab.dev/sdk/internal/hook"
	"trimtab.dev/sdk/plugin"
)

// Convert calls that hook, and holds its result to the host's rules for apiVersion, kind and metadata.
func Convert[From, To any](t testing.TB, object any, apiVersion string, convert func(From, string) (To, error)) (plugin.Object, error) {
	t.Helper()
	given := encode(t, object)
	text, err := hook.Convert(given, apiVersion, convert)
	if err != nil {
		return nil, err
	}
	original, converted := decode[plugin.Object](t, given), decode[plugin.Object](t, text)
	if fault := brokenRule(original, converted, apiVersion); fault != "" {
		return nil, plugin.Terminal("InvalidConversion", fault)
	}
	metadata := map[string]any{}
	maps.Copy(metadata, original.Map("metadata"))
	for _, name := range []string{"labels", "annotations"} {
		if metadata[name] = converted.At("metadata", name); metadata[name] == nil {
			delete(metadata, name)
		}
	}
	converted["metadata"] = metadata
	return converted, nil
}

func brokenRule(original, converted plugin.Object, apiVersion string) string {
	if converted.Kind().APIVersion != apiVersion {
		return "the result's apiVersion is not " + apiVersion
	}
	if converted.Kind().Kind != original.Kind().Kind {
		return "the result has another kind"
	}
	before, after := original.Map("metadata"), converted.Map("metadata")
	for key, value := range after {
		if key != "labels" && key != "annotations" && value != nil && !reflect.DeepEqual(value, before[key]) {
			return fmt.Sprintf("it changes metadata.%s, and only labels and annotations may change", key)
		}
	}
	for _, name := range []string{"labels", "annotations"} {
		if !hasOnlyTexts(after[name]) {
			return fmt.Sprintf("metadata.%s must be a map of texts", name)
		}
		for _, side := range []plugin.Object{before, after} {
			for key := range side.Map(name) {
				if isHosts(key) && before.At(name, key) != after.At(name, key) {
					return fmt.Sprintf("it changes %s in metadata.%s, which is for the host", key, name)
				}
			}
		}
	}
	return ""
}

func hasOnlyTexts(value any) bool {
	members, isMap := value.(map[string]any)
	for _, member := range members {
		if _, isText := member.(string); !isText {
			return false
		}
	}
	return isMap || value == nil
}

func isHosts(key string) bool {
	domain, _, hasDomain := strings.Cut(key, "/")
	return hasDomain && strings.HasSuffix("."+domain, ".trimtab.dev")
}
