package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"
)

// The host's stages. Each hook has one of its own, and pruning comes after stage 0.
const (
	releaseStage = -20_000 + iota
	crdStage
	firstPreStage

	settingsStage  = -2
	mainStage      = -1
	lastStage      = 0
	firstPostStage = 1
)

// The host's note of the instruction `run`.
const runMark = "state.trimtab.dev/run-v1"

// Pods read the first at their start. The last would stand in the way of the pods that serve them.
var (
	settingsKinds = []string{
		"Namespace", "PriorityClass", "ResourceQuota", "LimitRange", "ServiceAccount", "Secret", "ConfigMap",
		"ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding",
	}
	lastKinds = []string{"APIService", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"}
	dataKinds = []string{"PersistentVolumeClaim", "PersistentVolume", "Namespace", "CustomResourceDefinition"}
)

// arranger turns a render into an output, and notes in the release which runs are done.
type arranger struct {
	cluster *cluster
	release *release
	now     time.Time
	// By id. One object can be a hook twice, and an ordinary object besides.
	placed map[string]bool
	output []object
	// What hooks need, and what goes once they have all run.
	props []object
	// Finished runs that stay, unless a later one takes their name.
	finished []object
}

func arrange(cluster *cluster, rendered *rendered, release *release, now time.Time) ([]object, error) {
	a := arranger{cluster: cluster, release: release, now: now, placed: map[string]bool{}}
	release.Pending, release.Done = nil, slices.Clone(release.Done)
	release.HasDeleteHooks = slices.ContainsFunc(rendered.hooks, func(one hook) bool {
		return slices.Contains(one.Events, helmrelease.HookPreDelete) || slices.Contains(one.Events, helmrelease.HookPostDelete)
	})
	hooks := slices.Clone(rendered.hooks)
	slices.SortStableFunc(hooks, func(one, other hook) int {
		return cmp.Or(cmp.Compare(one.Weight, other.Weight), cmp.Compare(one.Name, other.Name))
	})
	ordinary := map[string]object{}
	if release.Event != deletion {
		for _, one := range rendered.objects {
			ordinary[one.id(cluster.namespace)] = one
		}
	}
	if err := a.addHooks(hooks, "pre-", firstPreStage, ordinary); err != nil {
		return nil, err
	}
	for _, one := range rendered.objects {
		// A duplicate in the chart stays, for the host to refuse.
		if id := one.id(cluster.namespace); ordinary[id] != nil && !a.placed[id] {
			if err := a.addOrdinary(one); err != nil {
				return nil, err
			}
		}
	}
	for id := range ordinary {
		a.placed[id] = true
	}
	if err := a.addHooks(hooks, "post-", firstPostStage, ordinary); err != nil {
		return nil, err
	}
	if len(release.Pending) > 0 {
		a.output = append(a.output, a.props...)
	}
	for _, live := range a.finished {
		if id := live.id(cluster.namespace); !a.placed[id] || ordinary[id] != nil {
			a.placed[id] = true
			metadata := map[string]any{"name": live.name(), "namespace": live.text("metadata", "namespace")}
			held := object{"apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": metadata}
			a.output = append(a.output, held.instruct("hold", "true"))
		}
	}
	return a.output, nil
}

func (a *arranger) addOrdinary(one object) error {
	kind, stage := one.text("kind"), mainStage
	switch {
	case expires(one):
		// It would come back each time that it is deleted.
		return a.addRun(one, "main", lastStage, true)
	case slices.Contains(settingsKinds, kind):
		stage = settingsStage
	case slices.Contains(lastKinds, kind):
		stage = lastStage
	}
	a.output = append(a.output, withPolicy(one).instruct("stage", strconv.Itoa(stage)))
	return nil
}

func (a *arranger) addHooks(hooks []hook, phase string, firstStage int, ordinary map[string]object) error {
	for index, one := range hooks {
		event := a.eventOf(one, phase)
		if event == "" {
			continue
		}
		object, stage := one.object, firstStage+index
		id, kind := object.id(a.cluster.namespace), object.groupKind()
		goes := slices.Contains(one.DeletePolicies, helmrelease.HookSucceeded)
		if (kind == "Job.batch" || kind == "Pod") && ordinary[id] == nil {
			if err := a.addRun(object, event, stage, !goes); err != nil {
				return err
			}
			continue
		}
		if a.placed[id] {
			continue
		}
		a.placed[id] = true
		switch {
		case ordinary[id] != nil:
			a.output = append(a.output, withPolicy(ordinary[id]).instruct("stage", strconv.Itoa(stage)))
		case goes && !slices.Contains(dataKinds, object.text("kind")):
			object.instruct("run", strconv.Itoa(a.release.Revision))
			a.props = append(a.props, object.instruct("stage", strconv.Itoa(stage)))
		default:
			// Helm never removes these. A Secret may have the password for a volume that stays.
			policy := "WithParent"
			if kind == "Secret" || slices.Contains(dataKinds, object.text("kind")) {
				policy = "Retain"
			}
			withPolicy(object).instruct("deletion-policy", policy)
			a.output = append(a.output, object.instruct("stage", strconv.Itoa(stage)))
		}
	}
	return nil
}

// eventOf is why the hook is due in this phase, or empty.
func (a *arranger) eventOf(one hook, phase string) string {
	has := func(name event) bool { return slices.Contains(one.Events, helmrelease.HookEvent(phase+string(name))) }
	switch now := a.release.Event; {
	case now == install && has(install) && has(upgrade):
		// Then it runs again if the install goes on with other inputs.
		return phase + string(upgrade)
	case has(now):
		return phase + string(now)
	case a.release.OwesInstall && phase == "post-" && now != deletion && has(install):
		return phase + string(install)
	}
	return ""
}

// addRun asks for a Job or a Pod until it has succeeded. Then it `stays` for this revision, or until its time to live ends.
func (a *arranger) addRun(declared object, event string, stage int, stays bool) error {
	id, run := declared.id(a.cluster.namespace), fmt.Sprintf("%d/%s", a.release.Revision, event)
	live, err := a.cluster.dependent(declared)
	if err != nil {
		return err
	}
	key := runKey(run, id)
	at, isFinished := finishedAt(live)
	isFinished = isFinished && live.annotation(runMark) == run
	// Helm has run those of a revision that was taken over.
	isDone := slices.Contains(a.release.Done, key) || a.release.Event == ""
	if isFinished && !isDone {
		a.release.Done, isDone = append(a.release.Done, key), true
	}
	if isDone {
		if lifetime, isLimited := timeToLive(declared); isLimited && isFinished && stays {
			if stays = at.Add(lifetime).After(a.now); stays {
				a.cluster.RequeueAfter(at.Add(lifetime).Sub(a.now))
			}
		}
		if isFinished && stays {
			a.finished = append(a.finished, live)
		}
		return nil
	}
	a.release.Pending = append(a.release.Pending, key)
	if !a.placed[id] {
		a.placed[id] = true
		// Kubernetes could delete the Job before its success is noted, and it would run again.
		if spec, isMap := declared["spec"].(map[string]any); isMap {
			delete(spec, "ttlSecondsAfterFinished")
		}
		a.output = append(a.output, declared.instruct("run", run).instruct("stage", strconv.Itoa(stage)))
	}
	return nil
}

// runKey has no revision, so that an install that goes on in the next one repeats nothing.
func runKey(run, id string) string {
	_, event, _ := strings.Cut(run, "/")
	return event + " " + id
}

func withPolicy(one object) object {
	if strings.EqualFold(strings.TrimSpace(one.annotation("helm.sh/resource-policy")), "keep") {
		one.instruct("deletion-policy", "Retain")
	}
	return one
}

func timeToLive(job object) (time.Duration, bool) {
	number, _ := job.at("spec", "ttlSecondsAfterFinished").(json.Number)
	seconds, err := strconv.ParseInt(string(number), 10, 32)
	return time.Duration(seconds) * time.Second, err == nil && job.groupKind() == "Job.batch"
}

func expires(one object) bool {
	_, isLimited := timeToLive(one)
	return isLimited
}

// finishedAt says whether a Job or a Pod has succeeded, and for a Job when.
func finishedAt(live object) (time.Time, bool) {
	conditions, _ := live.at("status", "conditions").([]any)
	for _, condition := range conditions {
		if fields, _ := condition.(map[string]any); fields["type"] == "Complete" && fields["status"] == "True" {
			at, _ := time.Parse(time.RFC3339, live.text("status", "completionTime"))
			return at, true
		}
	}
	return time.Time{}, live.text("status", "phase") == "Succeeded"
}

// isAtWork is false for one whose pod cannot start, so that a fixed image or value takes over.
func isAtWork(live object) bool {
	ready, _ := live.at("status", "ready").(float64)
	return ready > 0 || live.text("status", "phase") == "Running"
}
