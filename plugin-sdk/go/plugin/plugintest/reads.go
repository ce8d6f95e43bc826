package plugintest

import (
	"slices"
	"strings"
	"testing"

	"trimtab.dev/sdk/plugin"
)

func stored(t testing.TB, values []any) (objects []plugin.Object) {
	t.Helper()
	for _, value := range values {
		one := decode[plugin.Object](t, encode(t, value))
		if one.Kind().Kind == "" {
			t.Fatalf("a %T of the scene has no kind: set it, or call plugin.AddKind", value)
		}
		objects = append(objects, one)
	}
	return objects
}

func (f *fake) APIVersions() (versions []string, _ error) {
	for _, kind := range f.scene.Served {
		versions = append(versions, kind.APIVersion)
	}
	slices.Sort(versions)
	return slices.Compact(versions), nil
}

func (f *fake) Kinds(apiVersion string) (kinds []string, _ error) {
	for _, kind := range f.scene.Served {
		if kind.APIVersion == apiVersion {
			kinds = append(kinds, kind.Kind)
		}
	}
	slices.Sort(kinds)
	return kinds, nil
}

func (f *fake) Dependents(apiVersion, kind string) ([]string, error) {
	return f.read(apiVersion, kind, f.dependents)
}

func (f *fake) References(apiVersion, kind string) ([]string, error) {
	return f.read(apiVersion, kind, f.references)
}

func (f *fake) Get(apiVersion, kind, namespace, name string) ([]string, error) {
	return f.read(apiVersion, kind, f.within(namespace, func(one plugin.Object) bool { return one.Name() == name }))
}

func (f *fake) Find(apiVersion, kind, namespace, text string) ([]string, error) {
	selector, err := parseSelector(text)
	if err != nil {
		return nil, &plugin.Failure{Reason: "InvalidQuery", Message: err.Error()}
	}
	return f.read(apiVersion, kind, f.within(namespace, selector.matches))
}

func (f *fake) within(namespace string, matches func(plugin.Object) bool) []plugin.Object {
	if namespace == "" {
		namespace = f.parent.Namespace()
	}
	return slices.DeleteFunc(append(slices.Clone(f.references), f.dependents...), func(one plugin.Object) bool {
		isThere := namespace == "" || namespace == "*" || one.Namespace() == "" || one.Namespace() == namespace
		return !isThere || !matches(one)
	})
}

func (f *fake) read(apiVersion, kind string, among []plugin.Object) (texts []string, _ error) {
	wanted := plugin.Kind{APIVersion: apiVersion, Kind: kind}
	if slices.Contains(f.scene.Unreadable, wanted) {
		return nil, &plugin.Failure{Reason: "Unavailable", Message: "cannot read " + kind}
	}
	among = slices.Clone(among)
	slices.SortStableFunc(among, func(a, b plugin.Object) int {
		return strings.Compare(a.Namespace()+" "+a.Name(), b.Namespace()+" "+b.Name())
	})
	for _, one := range among {
		if one.Kind() == wanted {
			texts = append(texts, encode(f.t, one))
		}
	}
	return texts, nil
}
