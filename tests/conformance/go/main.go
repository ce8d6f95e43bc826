// The conformance plugin. Those in the other languages do the same.
package main

import (
	"errors"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"trimtab.dev/sdk/plugin"
	"trimtab.dev/sdk/plugin/converter"
	"trimtab.dev/sdk/plugin/finalizer"
	"trimtab.dev/sdk/plugin/mutator"
	"trimtab.dev/sdk/plugin/validator"
	"trimtab.dev/sdk/plugin/web"
)

func init() {
	plugin.Reconcile(reconcile)
	finalizer.Register(finalize)
	validator.Register(validate)
	mutator.Register(mutate)
	converter.Register(convert)
}

func main() {}

type object = plugin.Object

type probe struct {
	Spec struct {
		Mode, Text string
		Judge      []object
		Source     object
	}
}

// returned carries an error from must or check up to reconcile, which keeps the modes short.
type returned struct{ err error }

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(returned{err})
	}
}

// reasonOf is for an error that is expected.
func reasonOf(cx *plugin.Context, err error) any {
	cx.Tolerate(err)
	if failure, isFailure := errors.AsType[*plugin.Failure](err); isFailure {
		return failure.Reason
	}
	return nil
}

func configMap(name, text string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"text": text}}
}

func names[T any, Pointer interface {
	*T
	GetName() string
}](objects []T, err error) []string {
	found := []string{}
	for _, one := range must(objects, err) {
		found = append(found, Pointer(&one).GetName())
	}
	return found
}

func report(cx *plugin.Context, seen object, objects ...any) (plugin.Objects, error) {
	return append(plugin.Objects{}, objects...), cx.SetStatus(object{"seen": seen})
}

func reconcile(cx *plugin.Context, parent probe) (_ plugin.Objects, err error) {
	defer func() {
		cause := recover()
		if carried, isError := cause.(returned); isError {
			err = carried.err
		} else if cause != nil {
			panic(cause)
		}
	}()
	text := parent.Spec.Text
	switch parent.Spec.Mode {
	case "fail":
		return nil, plugin.Terminal("Refused", text)
	case "crash":
		panic(text)
	case "forget":
		return nil, nil
	case "wait":
		return nil, plugin.Wait(text)
	case "chance":
		return report(cx, object{"now": cx.Now().Unix(), "random": [8]byte(cx.Random(8))})
	case "count":
		var managed struct{ Status struct{ Count int } }
		check(cx.Managed(&managed))
		cx.RequeueAfter(100 * time.Millisecond)
		return plugin.Objects{}, cx.SetStatus(object{"count": min(3, managed.Status.Count+1)})
	case "spin":
		cx.Watchdog(50*time.Millisecond, "spinning")
		for {
		}
	case "tour":
		return tour(cx, parent)
	case "generate":
		secret := plugin.Instruct(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "generated"}})
		value := must(secret.GenerateOnce(cx, "the.key", func() ([]byte, error) { return cx.Random(16), nil }))
		return report(cx, object{"length": len(value)}, secret)
	case "refused":
		refused := []any{}
		for _, one := range must(cx.WriteErrors()) {
			refused = append(refused, []any{one.Kind, one.Name, one.Reason, one.Current})
		}
		return report(cx, object{"errors": refused}, configMap("Bad", "x"))
	case "patch":
		return patch(cx)
	case "request":
		return request(cx, text)
	}
	cx.Log(plugin.Warning, "logged")
	cx.Warning("Noted", text)
	first := configMap("a", text)
	if parent.Spec.Mode == "prune" {
		return report(cx, look(cx), first)
	}
	return report(cx, look(cx), first, plugin.Instruct(configMap("b", text)).IgnoreFieldDrift("data.text").After(first))
}

func look(cx *plugin.Context) object {
	var config object
	check(cx.Config(&config))
	var got, selected []any
	for _, name := range []string{"a", "absent"} {
		got = append(got, must(plugin.Get[corev1.ConfigMap](cx, "", name)) != nil)
	}
	for _, selector := range []*metav1.LabelSelector{nil, {}, {MatchLabels: map[string]string{"tier": "web"}}} {
		selected = append(selected, names(plugin.Select[corev1.Secret](cx, "", selector)))
	}
	_, undeclared := plugin.Get[object](cx, plugin.Kind{APIVersion: "v1", Kind: "Service"}, "", "a")
	return object{
		"dependents": names(plugin.Dependents[corev1.ConfigMap](cx)),
		"references": names(plugin.References[corev1.Secret](cx)),
		"config":     config,
		"cause":      cx.Cause(),
		"got":        got,
		"found":      names(plugin.Find[corev1.Secret](cx, "", "tier=web")),
		"selected":   selected,
		"undeclared": reasonOf(cx, undeclared),
	}
}

func tour(cx *plugin.Context, parent probe) (plugin.Objects, error) {
	judged, conditions := []string{}, []any{nil, nil, nil}
	for _, one := range parent.Spec.Judge {
		switch readiness := plugin.ReadinessOf(one); {
		case readiness.Ready:
			judged = append(judged, "Ready")
		case readiness.Failed:
			judged = append(judged, "Failed: "+readiness.Why)
		default:
			judged = append(judged, "Pending: "+readiness.Why)
		}
	}
	for at, conditionType := range []string{"Good", "Bad", "Absent"} {
		if found := plugin.ConditionOf(parent.Spec.Source, conditionType); found != nil {
			conditions[at] = found.IsTrue()
		}
	}
	var instructed object
	check(instructed.UnmarshalJSON(must(plugin.Instruct(configMap("i", "x")).
		IgnoreFieldDrift("data.a").
		IgnoreFieldDrift("data.b").
		IgnoreField("data.c").
		AdditiveMembers("metadata.finalizers").
		After(&batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "migrate"}}).
		Stage(-2).
		Run("first").
		DeletionPolicy(plugin.WithParent).
		MarshalJSON())))
	serves := func(kind string) bool { return must(cx.Serves(plugin.Kind{APIVersion: "apps/v1", Kind: kind})) }
	_, noAsset := cx.Asset("absent")
	cx.SetStatus(object{
		"conditions": []plugin.Condition{plugin.NewCondition("Toured", true, "Done", "all was seen")},
		"seen": object{
			"asset":           string(must(cx.Asset("note"))),
			"noAsset":         reasonOf(cx, noAsset),
			"keepsDependents": cx.KeepsDependents(),
			"version":         strings.HasPrefix(must(cx.ServerVersion()), "v1."),
			"apps":            slices.Contains(must(cx.APIVersions()), "apps/v1"),
			"serves":          []bool{serves("Deployment"), serves("Nothing")},
			"readiness":       judged,
			"condition":       conditions,
			"copy":            plugin.CopyOf(parent.Spec.Source).Named("copy").InNamespace("elsewhere"),
			"instructed":      instructed.At("metadata", "annotations"),
			"held":            plugin.Held(plugin.Kind{APIVersion: "batch/v1", Kind: "Job"}, "done"),
		},
	})
	cx.SetStatusOnSuccess(object{"succeeded": true})
	cx.RemoveAnnotationOnSuccess("example.com/trigger")
	cx.SetGauge("conformance", map[string]string{"part": "tour"}, 1.5)
	cx.Event("Toured", "normally")
	return plugin.Objects{}, nil
}

func patch(cx *plugin.Context) (plugin.Objects, error) {
	first := configMap("first", "x")
	objects := plugin.Objects{first}
	if secret := must(plugin.Get[corev1.Secret](cx, "", "other")); secret != nil {
		fields := corev1.Secret{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"patched": "yes"}}}
		objects = append(objects, plugin.PatchOf(secret, fields).After(first))
	}
	if pod := must(plugin.Get[corev1.Pod](cx, "", "victim")); pod != nil {
		objects = append(objects, plugin.EvictionOf(pod))
	}
	return objects, nil
}

func request(cx *plugin.Context, text string) (plugin.Objects, error) {
	api, shell := cx.Endpoint("api"), cx.Endpoint("shell").At("db-0")
	looked := must(api.Query(web.NewRequest("GET", "/look").Header("x-asked", "yes")))
	var body, done any
	check(looked.JSON(&body))
	refusal := must(api.Act(web.NewRequest("POST", "/do").JSON(object{"n": 1}))).Err()
	if failure, isFailure := errors.AsType[*plugin.Failure](refusal); isFailure {
		done = []any{failure.Reason, failure.Terminal}
	}
	line := cx.Endpoint("line").At("db-0").Connection()
	check(line.Query([]byte("PING\n")))
	pong := must(line.ReadString('\n'))
	check(line.Act([]byte("SET\n")))
	stored := must(line.ReadString('\n'))
	status, copied := must(shell.Command("status").Query()), must(shell.Command("copy").Stdin([]byte(text)).Act())
	_, ungranted := cx.Endpoint("absent").Query(web.NewRequest("GET", "/"))
	return report(cx, object{
		"looked":    []any{looked.Status, looked.Header("x-answered"), body},
		"done":      done,
		"lines":     []string{pong, stored},
		"status":    []any{status.Code, string(status.Stdout), string(status.Stderr)},
		"copied":    string(copied.Stdout),
		"ungranted": reasonOf(cx, ungranted),
	})
}

func finalize(cx *plugin.Context, parent probe) (plugin.Objects, bool, error) {
	if parent.Spec.Mode == "release" {
		return nil, true, nil
	}
	return plugin.Objects{configMap("a", cx.Cause())}, false, nil
}

func validate(_ *plugin.Context, request plugin.Request[probe]) error {
	if request.Object.Spec.Mode == "deny" {
		return &plugin.Failure{Reason: "Denied", Message: "no " + request.Operation}
	}
	return nil
}

func mutate(*plugin.Context, plugin.Request[probe]) (object, error) {
	return object{"spec": object{"mutated": true}}, nil
}

func convert(converted object, apiVersion string) (object, error) {
	if converted.Text("spec", "mode") == "deny" {
		return nil, &plugin.Failure{Reason: "Denied", Message: "no " + apiVersion}
	}
	converted["apiVersion"] = apiVersion
	if spec := converted.Map("spec"); spec != nil {
		spec["convertedTo"] = apiVersion
	}
	return converted, nil
}
