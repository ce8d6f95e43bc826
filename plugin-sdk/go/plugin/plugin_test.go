package plugin_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"trimtab.dev/sdk/plugin"
	"trimtab.dev/sdk/plugin/plugintest"
)

var secrets = plugin.Kind{APIVersion: "v1", Kind: "Secret"}

func parsed(t *testing.T, text string) (object plugin.Object) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestNoSlipBecomesAnOutput(t *testing.T) {
	scene := plugintest.Scene{Parent: secrets.Named("p"), Unreadable: []plugin.Kind{secrets}}
	for words, hook := range map[string]func(*plugin.Context) (plugin.Objects, error){
		"PluginError: the hook returned nil": func(*plugin.Context) (plugin.Objects, error) { return nil, nil },
		"InvalidOutput: output[0] (*plugin.Dependent)": func(*plugin.Context) (plugin.Objects, error) {
			return plugin.Objects{(*plugin.Dependent)(nil)}, nil
		},
		"is no object": func(*plugin.Context) (plugin.Objects, error) {
			return plugin.Objects{plugin.CopyOf((*plugin.Object)(nil))}, nil
		},
		"Unavailable: cannot read Secret": func(cx *plugin.Context) (plugin.Objects, error) {
			_, _ = plugin.Get[plugin.Object](cx, secrets, "", "a")
			return plugin.Objects{}, nil
		},
		"the kind of object.Object is not known": func(cx *plugin.Context) (plugin.Objects, error) {
			_, _ = plugin.Dependents[plugin.Object](cx)
			return plugin.Objects{}, nil
		},
		"InvalidOutput: cannot encode the parent's fields": func(cx *plugin.Context) (plugin.Objects, error) {
			cx.SetStatus(plugin.Object{"ratio": math.NaN()})
			return plugin.Objects{}, nil
		},
		"only a Secret": func(cx *plugin.Context) (plugin.Objects, error) {
			other := plugin.Instruct(plugin.Kind{APIVersion: "v1", Kind: "ConfigMap"}.Named("a"))
			_, _ = other.GenerateOnce(cx, "key", nil)
			return plugin.Objects{other}, nil
		},
		"needs a kind and a name": func(*plugin.Context) (plugin.Objects, error) {
			return plugin.Objects{plugin.Instruct(secrets.Named("a")).After(plugin.Object{})}, nil
		},
		"PluginError: the hook's error is a nil *plugin.Failure": func(*plugin.Context) (plugin.Objects, error) {
			return plugin.Objects{}, (*plugin.Failure)(nil)
		},
		"is a nil *plugin.Failure": func(*plugin.Context) (plugin.Objects, error) {
			return plugin.Objects{}, fmt.Errorf("wrapped: %w", (*plugin.Failure)(nil))
		},
		"Refused: in context: no": func(*plugin.Context) (plugin.Objects, error) {
			return plugin.Objects{}, fmt.Errorf("in context: %w", plugin.Terminal("Refused", "no"))
		},
	} {
		failure := plugintest.Reconcile(t, scene, func(cx *plugin.Context, _ plugin.Object) (plugin.Objects, error) { return hook(cx) }).Failure
		if failure == nil || !strings.Contains(failure.Reason+": "+failure.Message, words) {
			t.Errorf("%s: %#v", words, failure)
		}
	}
}

func TestAFailedReadIsDoneOnlyIfItIsTolerated(t *testing.T) {
	scene := plugintest.Scene{Unreadable: []plugin.Kind{secrets}}
	for _, tolerates := range []bool{false, true} {
		result := plugintest.Finalize(t, scene, func(cx *plugin.Context, _ plugin.Object) (plugin.Objects, bool, error) {
			left, err := plugin.Dependents[plugin.Object](cx, secrets)
			if tolerates {
				cx.Tolerate(err)
			}
			return nil, len(left) == 0, nil
		})
		if result.Done != tolerates || (result.Failure == nil) != tolerates {
			t.Errorf("%v: %+v", tolerates, result)
		}
	}
}

func TestABareSliceIsTakenAtItsWord(t *testing.T) {
	scene := plugintest.Scene{Unreadable: []plugin.Kind{secrets}}
	result := plugintest.Reconcile(t, scene, func(cx *plugin.Context, _ map[string]any) ([]any, error) {
		if _, err := plugin.Find[map[string]any](cx, secrets, "", ""); err == nil {
			return nil, errors.New("the read worked")
		}
		return nil, nil
	})
	if result.Failure != nil {
		t.Error(result.Failure)
	}
}

func TestWhatTheHostGetsForEachHelper(t *testing.T) {
	live := parsed(t, `{"apiVersion": "v1", "kind": "Pod", "big": 9007199254740993, "status": {}, "metadata": {
		"name": "a", "namespace": "n", "uid": "1", "labels": {"team": "x", "trimtab.dev/reconciler": "other"}}}`)
	job := plugin.Kind{APIVersion: "batch/v1", Kind: "Job"}.Named("j")
	for wanted, value := range map[string]any{
		`{"apiVersion":"v1","big":9007199254740993,"kind":"Pod","metadata":{"annotations":{},"labels":{"team":"x"},"name":"b"}}`: plugin.CopyOf(live).Named("b"),

		`{"metadata":{"annotations":{"@after":"Job.batch/j\nPod/n/a","@stage":"-2"}}}`: plugin.Instruct(plugin.Object{}).After(job).After(live).Stage(-2),

		`{"apiVersion":"v1","kind":"Secret","metadata":{"annotations":{"@hold":"true"},"name":"s"}}`: plugin.Held(secrets, "s"),

		`{"apiVersion":"v1","kind":"Pod","metadata":{"annotations":{"@patch":"true"},"name":"a","namespace":"n","uid":"1"},"x":1}`: plugin.PatchOf(live, plugin.Object{"x": 1}),

		`{"apiVersion":"v1","kind":"Pod","metadata":{"annotations":{"@evict":"true"},"name":"a","namespace":"n","uid":"1"}}`: plugin.EvictionOf(live),
	} {
		if got, err := json.Marshal(value); string(got) != strings.ReplaceAll(wanted, "@", "output.trimtab.dev/") {
			t.Errorf("%s is not %s: %v", got, wanted, err)
		}
	}
	if live.Name() != "a" || live["status"] == nil {
		t.Errorf("the live object has changed: %v", live)
	}
}

func TestAValueIsGeneratedOnce(t *testing.T) {
	stored := secrets.Named("db")
	stored.Set("b2xk", "data", "the.key")
	for wanted, dependents := range map[string][]any{"bmV3": nil, "b2xk": {stored}} {
		result := plugintest.Reconcile(t, plugintest.Scene{Dependents: dependents}, func(cx *plugin.Context, _ plugin.Object) (plugin.Objects, error) {
			secret := plugin.Instruct(secrets.Named("db"))
			_, err := secret.GenerateOnce(cx, "the.key", func() ([]byte, error) { return []byte("new"), nil })
			return plugin.Objects{secret}, err
		})
		got := plugintest.Output[plugin.Object](t, result, "db", secrets)
		generated := got.Text("metadata", "annotations", "output.trimtab.dev/generated")
		if got.Text("data", "the.key") != wanted || generated != "the.key" {
			t.Errorf("%s: %v", wanted, got)
		}
	}
}

func TestAnOutputCannotRemoveAGeneratedKey(t *testing.T) {
	scene := plugintest.Scene{Parent: parsed(t, `{"metadata": {"name": "p", "namespace": "home"}}`)}
	db := func() *plugin.Dependent { return plugin.Instruct(secrets.Named("db")) }
	for index, row := range []struct {
		output    any
		isRefused bool
	}{
		{secrets.Named("db"), true},
		{db().InNamespace("home"), true},
		{db().InNamespace("other"), false},
		{db().Named("other"), false},
		{db().Hold(), false},
		{parsed(t, `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"k": "new"}}`), false},
	} {
		failure := plugintest.Reconcile(t, scene, func(cx *plugin.Context, _ plugin.Object) (plugin.Objects, error) {
			_, err := db().GenerateOnce(cx, "k", func() ([]byte, error) { return []byte("new"), nil })
			return plugin.Objects{row.output}, err
		}).Failure
		if (failure != nil) != row.isRefused {
			t.Errorf("%d: %v", index, failure)
		} else if failure != nil && !(failure.Terminal && strings.Contains(failure.Message, `Secret/db without its generated key "k"`)) {
			t.Errorf("%d: %#v", index, failure)
		}
	}
}
