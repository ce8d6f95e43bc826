package plugin

import (
	"strconv"

	"trimtab.dev/sdk/plugin/object"
)

// Readiness says whether an object does its job. One that is neither ready nor failed is pending.
type Readiness struct {
	Ready bool
	// Failed means that it will not become ready by waiting.
	Failed bool
	// Why is the rest of a sentence that starts with the object's name.
	Why string
}

const unseen = "has changes that its controller has not seen"

// ReadinessOf judges a live object as the host does for Ready and After, but without its schema or a readyWhen. A nil
// one is pending.
func ReadinessOf(live any) Readiness {
	fields, err := object.From(live)
	if err != nil {
		return pending("does not exist")
	}
	o := judged{fields}
	if o.At("metadata", "deletionTimestamp") != nil {
		return pending("is being deleted")
	}
	if seen, isKnown := observedGeneration(o.Map("status")); isKnown && o.isNewerThan(seen) {
		return pending(unseen)
	}
	if stalled := o.condition("Stalled", "True"); stalled != nil {
		return failed(stalled)
	}
	if o.condition("Reconciling", "True") != nil {
		return pending("is reconciling")
	}
	return o.byKind()
}

type judged struct{ Object }

func (o judged) byKind() Readiness {
	switch o.Kind().Group() + "/" + o.Kind().Kind {
	case "apps/Deployment":
		return o.deployment()
	case "apps/StatefulSet":
		return o.statefulSet()
	case "apps/DaemonSet":
		return o.daemonSet()
	case "apps/ReplicaSet":
		return o.counts(o.replicas(), "readyReplicas", "availableReplicas")
	case "batch/Job":
		if condition := o.condition("Failed", "True"); condition != nil {
			return failed(condition)
		}
		return require(o.condition("Complete", "True") != nil, "is not complete")
	case "/Pod":
		phase := o.Text("status", "phase")
		if phase == "Failed" {
			return failed(o.Map("status"))
		}
		return require(phase == "Succeeded" || o.condition("Ready", "True") != nil, "is not ready")
	case "/PersistentVolumeClaim":
		return require(o.Text("status", "phase") == "Bound", "is not bound")
	case "/Service":
		_, hasAddress := o.At("spec", "clusterIP").(string)
		return require(o.Text("spec", "type") != "LoadBalancer" || hasAddress, "has no address")
	case "apiextensions.k8s.io/CustomResourceDefinition":
		if condition := o.condition("NamesAccepted", "False"); condition != nil {
			return failed(condition)
		}
		return require(o.condition("Established", "True") != nil, "is not established")
	}
	if o.hasOutdatedConditions() {
		return pending(unseen)
	}
	return require(o.condition("Ready", "False") == nil && o.condition("Ready", "Unknown") == nil, "is not ready")
}

func pending(why string) Readiness { return Readiness{Why: why} }

func require(isReady bool, otherwise string) Readiness {
	if isReady {
		return Readiness{Ready: true}
	}
	return pending(otherwise)
}

func failed(cause Object) Readiness {
	why := "has failed"
	for _, key := range []string{"reason", "message"} {
		if cause.Text(key) != "" {
			why += ": " + cause.Text(key)
		}
	}
	letters := []rune(why)
	return Readiness{Failed: true, Why: string(letters[:min(300, len(letters))])}
}

// Some controllers write it as text.
func observedGeneration(holder Object) (int64, bool) {
	if seen, isNumber := holder.Int("observedGeneration"); isNumber {
		return seen, true
	}
	seen, err := strconv.ParseInt(holder.Text("observedGeneration"), 10, 64)
	return seen, err == nil
}

// Generations start at 1, so 0 is Go's way to say nothing.
func generationOf(condition Object) (int64, bool) {
	seen, isKnown := observedGeneration(condition)
	return seen, isKnown && seen != 0
}

func (o judged) isNewerThan(seen int64) bool {
	generation, isKnown := o.Int("metadata", "generation")
	return isKnown && generation > seen
}

func (o judged) condition(conditionType, status string) Object {
	for _, found := range o.Maps("status", "conditions") {
		seen, isDated := generationOf(found)
		if found.Text("type") == conditionType && found.Text("status") == status && !(isDated && o.isNewerThan(seen)) {
			return found
		}
	}
	return nil
}

// Ready decides if it names a generation, then the status as a whole, and then the newest condition.
func (o judged) hasOutdatedConditions() bool {
	hasDated, areAllOutdated := false, true
	for _, found := range o.Maps("status", "conditions") {
		if seen, isDated := generationOf(found); isDated {
			if found.Text("type") == "Ready" {
				return o.isNewerThan(seen)
			}
			hasDated, areAllOutdated = true, areAllOutdated && o.isNewerThan(seen)
		}
	}
	_, isStatusDated := observedGeneration(o.Map("status"))
	return !isStatusDated && hasDated && areAllOutdated
}
