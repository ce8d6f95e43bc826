package plugintest

import (
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"trimtab.dev/sdk/plugin"
	"trimtab.dev/sdk/plugin/host"
	"trimtab.dev/sdk/plugin/web"
)

type fields = plugin.Object

var pods = plugin.Kind{APIVersion: "v1", Kind: "Pod"}

func pod(namespace, name, tier string) fields {
	made := pods.Named(name)
	made.Set(namespace, "metadata", "namespace")
	made.Set(tier, "metadata", "labels", "tier")
	return made
}

func call(t *testing.T, scene Scene, body func(*plugin.Context)) *Result {
	return Reconcile(t, scene, func(cx *plugin.Context, _ fields) (plugin.Objects, error) {
		body(cx)
		return plugin.Objects{}, nil
	})
}

func equal(t *testing.T, got, wanted any) {
	t.Helper()
	if !reflect.DeepEqual(got, wanted) {
		t.Errorf("%#v is not %#v", got, wanted)
	}
}

func TestFindSelectsAndSorts(t *testing.T) {
	scene := Scene{Parent: pod("n", "p", ""), References: []any{pod("n", "b", "web"), pod("m", "c", "web")}, Dependents: []any{pod("n", "a", "db")}}
	for wanted, queries := range map[string][][2]string{
		"ab": {{"", ""}, {"n", "tier"}, {"", "!x,tier in (db, web)"}, {"", "x!=1"}, {"", "{}"}},
		"b":  {{"", "tier == web"}, {"", "tier notin (db)"}, {"", `{"matchLabels": {"tier": "web"}}`}},
		"cb": {{"*", "tier=web"}},
		"":   {{"", "tier,x"}, {"", "tier="}, {"", `{"matchExpressions": [{"key": "tier", "operator": "DoesNotExist"}]}`}},
		"InvalidQuery": {
			{"", ","}, {"", "a,"}, {"", "=b"}, {"", "a in (b"}, {"", "a=b=c"}, {"", "a b"}, {"", `{"tier": "web"}`},
			{"", `{"matchExpressions": [{"key": "tier", "operator": "In"}]}`},
		},
	} {
		for _, query := range queries {
			got := ""
			result := call(t, scene, func(cx *plugin.Context) {
				found, _ := plugin.Find[fields](cx, pods, query[0], query[1])
				for _, one := range found {
					got += one.Name()
				}
			})
			if result.Failure != nil {
				got = result.Failure.Reason
			}
			if got != wanted {
				t.Errorf("%q gives %q, not %q", query, got, wanted)
			}
		}
	}
}

func TestAResultHasTheEffects(t *testing.T) {
	scene := Scene{WriteErrors: []plugin.WriteError{{Name: "run", Reason: "ApplyFailed"}}}
	result := call(t, scene, func(cx *plugin.Context) {
		refused, _ := cx.WriteErrors()
		cx.SetGauge("failed", map[string]string{"name": refused[0].Name, "group": "batch"}, 1)
		cx.SetStatusOnSuccess(fields{"after": refused[0].Reason})
		cx.SetStatus(fields{"at": cx.Now()})
		cx.RemoveAnnotationOnSuccess("example.com/run")
		cx.Warning("Late", "by far")
		cx.RequeueAfter(time.Second)
		cx.RequeueAfter(time.Hour)
	})
	equal(t, *result, Result{
		Parent:             fields{"status": map[string]any{"at": "2000-01-01T00:00:00Z"}},
		StatusOnSuccess:    fields{"after": "ApplyFailed"},
		RemovedAnnotations: []string{"example.com/run"},
		Gauges:             map[string]float64{`failed{group="batch",name="run"}`: 1},
		Events:             []string{"Warning Late: by far"},
		RequeueAfter:       time.Second,
		Requeues:           true,
	})
}

func TestPeersAnswerAndOnlyActionsAreListed(t *testing.T) {
	scene := Scene{
		Service: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(422)
			fmt.Fprint(w, r.Host, r.URL, r.Header.Get("content-type"))
		}),
		Listener: func(target string, written []byte) ([]byte, error) { return append([]byte(target), written...), nil },
		Commands: func(_, _ string, stdin []byte) host.Exit { return host.Exit{Code: 3, Stdout: stdin} },
	}
	result := call(t, scene, func(cx *plugin.Context) {
		admin := cx.Endpoint("admin").At("db-0")
		err := web.Success(admin.Act(web.NewRequest("PUT", "/"+web.Encode("a/b c")).JSON(1)))
		equal(t, err, plugin.Terminal("Refused", "the service answered 422: db-0/a%2Fb%20capplication/json"))
		connection := admin.Connection()
		equal(t, errors.Join(connection.Query([]byte(" PING")), connection.Act([]byte("SET\n"))), nil)
		line, _ := connection.ReadString('\n')
		equal(t, line, "db-0 PINGdb-0SET\n")
		exit, _ := admin.Command("copy").Stdin([]byte("in")).Query()
		equal(t, *exit, host.Exit{Code: 3, Stdout: []byte("in")})
	})
	equal(t, result.Actions, []string{"admin db-0: PUT /a%2Fb%20c 1", "admin db-0: write SET"})

	_, err := Session(t, Scene{}).Send("api", web.NewRequest("GET", "/"))
	equal(t, err, &plugin.Failure{Reason: "Unreachable", Message: "api: nothing in the scene answers"})
}

func TestAdmissionHooksSeeTheRequest(t *testing.T) {
	scene, admission := Scene{Parent: pods.Named("new")}, Admission{User: "ann", OldObject: pods.Named("old")}
	denied := Validate(t, scene, admission, func(_ *plugin.Context, request host.Request[fields]) error {
		old, err := request.OldObject()
		return errors.Join(err, fmt.Errorf("%s %s %s %s", request.User, request.Operation, old.Name(), request.Object.Name()))
	})
	equal(t, denied.Failure.Message, "ann UPDATE old new")
	unchanged := Mutate(t, scene, admission, func(*plugin.Context, host.Request[fields]) (fields, error) { return nil, nil })
	equal(t, unchanged.MergePatch, fields{})
}

func TestAConversionKeepsTheHostsRules(t *testing.T) {
	original := pod("n", "a", "web")
	original.Set("retain", "metadata", "annotations", "trimtab.dev/deletion-policy")
	original["big"] = int64(9007199254740993)
	for words, change := range map[string]func(fields){
		"big:9007199254740993":        func(fields) {},
		"name:a":                      func(o fields) { delete(o.Map("metadata"), "name") },
		"apiVersion is not v2":        func(o fields) { o["apiVersion"] = "v1" },
		"another kind":                func(o fields) { o["kind"] = "Other" },
		"changes metadata.name":       func(o fields) { o.Set("b", "metadata", "name") },
		"a map of texts":              func(o fields) { o.Set(1, "metadata", "labels", "tier") },
		"deletion-policy in metadata": func(o fields) { delete(o.Map("metadata"), "annotations") },
	} {
		got := fmt.Sprint(Convert(t, original, "v2", func(o map[string]any, apiVersion string) (map[string]any, error) {
			o["apiVersion"] = apiVersion
			change(o)
			return o, nil
		}))
		if !strings.Contains(got, words) {
			t.Errorf("%s: %s", words, got)
		}
	}
}
