// The helm plugin runs the chart in the asset `chart`, with one release for each parent.
package main

import (
	"io"
	"log"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"trimtab.dev/sdk/plugin"
	"trimtab.dev/sdk/plugin/finalizer"
)

func init() {
	// Helm's warnings would come again with each call.
	log.SetOutput(io.Discard)
	debug.SetGCPercent(200)
	plugin.Reconcile(reconcile)
	finalizer.Register(finalize)
}

func main() {}

type parent struct {
	Kind     string
	Metadata struct{ Name, Namespace string }
	Spec     map[string]any
	Status   struct {
		// The host keeps it at 0 until the parent is first synced.
		ObservedGeneration *int64
	}
}

func reconcile(cx *plugin.Context, parent parent) ([]any, error) {
	cluster, now := newCluster(cx, parent), time.Now().UTC().Truncate(time.Second)
	stored, err := cluster.release()
	if err != nil {
		return nil, err
	}
	chart, err := loadChart(cx, parent)
	if err != nil {
		return nil, err
	}
	former, err := findHelmRelease(cluster, chart, stored)
	if err != nil {
		return nil, err
	}
	var release release
	if former.isToTakeOver {
		release = former.start(chart.inputs)
	} else if release, err = advance(cluster, stored, chart.inputs, now); err != nil {
		return nil, err
	}
	rendered, err := renderRelease(cluster, chart, &release, former, now)
	if err != nil {
		return nil, err
	}
	output, err := arrange(cluster, rendered, &release, now)
	if err != nil {
		return nil, err
	}
	crds, err := missingCRDs(cluster, chart)
	if err != nil {
		return nil, err
	}
	output = slices.Concat(crds, output, former.records())
	if stored != nil || rendered.needsRelease || release.TakenOverAt != 0 {
		return withRelease(cluster, release, output)
	}
	return toOutput(output), nil
}

func finalize(cx *plugin.Context, parent parent) ([]any, bool, error) {
	if cx.KeepsDependents() {
		return nil, true, nil
	}
	cluster, now := newCluster(cx, parent), time.Now().UTC().Truncate(time.Second)
	stored, err := cluster.release()
	if err != nil {
		return nil, false, err
	}
	release := release{Revision: 1, Time: now}
	if stored != nil {
		release = *stored
	}
	// A foreground deletion takes the Secret first, so its absence proves nothing.
	mayHaveHooks := release.HasDeleteHooks || stored == nil
	if !mayHaveHooks || (!parent.wasSynced(stored != nil) && (stored == nil || release.TakenOverAt != 0)) {
		return nil, true, nil
	}
	if isNamespaceGoing(cx) {
		cx.Warning("HooksSkipped", "the delete hooks cannot run, since the namespace is being deleted")
		return nil, true, nil
	}
	if release.Event != deletion {
		release.Event, release.Done = deletion, nil
	}
	var rendered *rendered
	chart, err := loadChart(cx, parent)
	if err == nil {
		rendered, err = renderRelease(cluster, chart, &release, helmRelease{}, now)
	}
	if err != nil {
		if stored == nil && isTerminal(err) {
			return nil, true, nil
		}
		return nil, false, err
	}
	hooks, err := arrange(cluster, rendered, &release, now)
	if err != nil || len(release.Pending) == 0 {
		return nil, err == nil, err
	}
	output, err := withRelease(cluster, release, hooks)
	return output, false, err
}

// wasSynced gives the answer `otherwise` where the CRD has no room for the field that tells.
func (p parent) wasSynced(otherwise bool) bool {
	if p.Status.ObservedGeneration == nil {
		return otherwise
	}
	return *p.Status.ObservedGeneration > 0
}

func isNamespaceGoing(cx *plugin.Context) bool {
	refused, _ := cx.WriteErrors()
	return slices.ContainsFunc(refused, func(one plugin.WriteError) bool {
		return strings.Contains(one.Message, "is being terminated")
	})
}
