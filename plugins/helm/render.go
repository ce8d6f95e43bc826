package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"sort"
	"strconv"
	"strings"
	"text/template"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	valuesutil "helm.sh/helm/v4/pkg/chart/common/util"
	helm "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/engine"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"sigs.k8s.io/yaml"
	"trimtab.dev/sdk/plugin"
)

// For loading the chart, and for each of its files. Making a key may take all that the Reconciler allows.
const stepLimit = 10 * time.Second

type rendered struct {
	objects []object
	hooks   []hook
	// The next call will need to know of this one.
	needsRelease bool
}

type hook struct {
	*helmrelease.Hook
	object object
}

func (r *rendered) all() []object {
	all := slices.Clone(r.objects)
	for _, hook := range r.hooks {
		all = append(all, hook.object)
	}
	return all
}

// renderRelease notes the generated values in the release.
func renderRelease(cluster *cluster, chart *chart, release *release, former helmRelease, now time.Time) (*rendered, error) {
	capabilities, err := newCapabilities(cluster, chart)
	if err != nil {
		return nil, err
	}
	usesRevision := chart.mentions(".Revision", ".IsInstall", ".IsUpgrade")
	markFiles(chart.Chart)
	earlier := func(declared object) (object, error) {
		if live, err := cluster.live(declared); live != nil || err != nil {
			return live, err
		}
		return former.objects[declared.id(cluster.namespace)], nil
	}
	var result *rendered
	generator := newGenerator(release.Generated, now, cluster.Watchdog)
	pass := func() ([]object, error) {
		if result, err = renderOnce(cluster, chart, capabilities, release, generator); err != nil {
			return nil, err
		}
		return result.all(), nil
	}
	if err := generator.run(cluster.namespace, pass, earlier); err != nil {
		return nil, err
	}
	release.Generated = generator.toStore()
	result.needsRelease = result.needsRelease || usesRevision || len(release.Generated) > 0
	if renewal, isDue := generator.nextRenewal(); isDue {
		cluster.RequeueAfter(renewal.Sub(now))
	}
	if former.isToTakeOver {
		release.Pins, err = pinDifferences(result.objects, former.objects, cluster.namespace, earlier)
	}
	applyPins(result.objects, release.Pins, cluster.namespace)
	keepPasswordsWithVolumes(result, release.Generated, cluster)
	return result, err
}

func renderOnce(cluster *cluster, chart *chart, capabilities *capabilities, release *release, generator *generator) (*rendered, error) {
	options := common.ReleaseOptions{
		Name: cluster.parent.Metadata.Name, Namespace: cluster.namespace, Revision: release.Revision,
		IsInstall: release.IsInstall, IsUpgrade: !release.IsInstall,
	}
	values, err := valuesutil.ToRenderValues(chart.Chart, chart.values, options, nil)
	if err != nil {
		return nil, plugin.Terminal("InvalidValues", err.Error())
	}
	values["Capabilities"] = capabilities

	result := &rendered{}
	functions := generator.functions()
	maps.Copy(functions, template.FuncMap{"lookup": cluster.lookup, "keys": sortedKeys, "values": sortedValues})
	functions["now"] = func() time.Time {
		result.needsRelease = true
		return release.Time
	}
	files, err := engine.Engine{CustomTemplateFuncs: functions}.Render(chart.Chart, values)
	cluster.Watchdog(stepLimit, "reading the chart's output")
	if err == nil {
		err = result.parse(files)
	}
	if err == nil {
		return result, nil
	}
	message := generator.mask().Replace(err.Error())
	if failure, isRead := errors.AsType[*plugin.Failure](cluster.failedRead); isRead {
		return nil, &plugin.Failure{Reason: failure.Reason, Message: message}
	}
	return nil, plugin.Terminal("TemplateError", message)
}

// markFiles has each file tell when it begins and ends, also where another includes it. Line numbers stay.
func markFiles(chart *helm.Chart) {
	each(chart, func(one *helm.Chart) {
		// Aliases of one subchart share these.
		one.Templates = slices.Clone(one.Templates)
		for index, file := range one.Templates {
			if !strings.HasPrefix(path.Base(file.Name), "_") {
				name := strconv.Quote(path.Join(one.ChartFullPath(), file.Name))
				marked := fmt.Appendf(nil, "{{%s %s}}%s{{%s}}", enterFile, name, file.Data, leaveFile)
				one.Templates[index] = &common.File{Name: file.Name, Data: marked}
			}
		}
	})
}

func (r *rendered) parse(files map[string]string) error {
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasSuffix(name, "NOTES.txt") })
	hooks, manifests, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	if err != nil {
		return err
	}
	for _, manifest := range manifests {
		objects, err := parse(manifest.Content)
		if err != nil {
			return fmt.Errorf("%s: %w", manifest.Name, err)
		}
		r.objects = append(r.objects, objects...)
		r.needsRelease = r.needsRelease || slices.ContainsFunc(objects, expires)
	}
	for _, one := range hooks {
		if !slices.ContainsFunc(one.Events, func(event helmrelease.HookEvent) bool { return event != helmrelease.HookTest }) {
			continue
		}
		objects, err := parse(one.Manifest)
		if err != nil {
			return fmt.Errorf("%s: %w", one.Path, err)
		}
		for _, object := range objects {
			r.hooks, r.needsRelease = append(r.hooks, hook{one, object}), true
		}
	}
	return nil
}

// parse gives the objects of one YAML document: none, one, or the items of a list.
func parse(document string) ([]object, error) {
	var found object
	keepNumbers := func(decoder *json.Decoder) *json.Decoder {
		decoder.UseNumber()
		return decoder
	}
	// Helm ends each document with a line break, which a block of text at its end keeps.
	if err := yaml.Unmarshal([]byte(document+"\n"), &found, keepNumbers); err != nil || len(found) == 0 {
		return nil, err
	}
	objects := []object{found}
	if items, hasItems := found["items"]; hasItems && strings.HasSuffix(found.text("kind"), "List") {
		listed, _ := items.([]any)
		objects = nil
		for _, item := range listed {
			fields, _ := item.(map[string]any)
			objects = append(objects, fields)
		}
	}
	for _, one := range objects {
		if one.text("apiVersion") == "" || one.text("kind") == "" || one.name() == "" {
			return nil, errors.New("an object needs apiVersion, kind and metadata.name")
		}
	}
	return objects, nil
}

func parseAll(stream string) (all []object, err error) {
	documents := releaseutil.SplitManifests(stream)
	order := slices.Collect(maps.Keys(documents))
	sort.Sort(releaseutil.BySplitManifestsOrder(order))
	for _, key := range order {
		objects, err := parse(documents[key])
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return all, nil
}

// In Helm these two have a random order, with which the output would never settle.
func sortedKeys(dicts ...map[string]any) []string {
	keys := []string{}
	for _, dict := range dicts {
		keys = append(keys, slices.Sorted(maps.Keys(dict))...)
	}
	return keys
}

func sortedValues(dict map[string]any) []any {
	values := []any{}
	for _, key := range sortedKeys(dict) {
		values = append(values, dict[key])
	}
	return values
}
