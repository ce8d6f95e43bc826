package plugin

// The readiness of the kinds that count pods.

func (o judged) deployment() Readiness {
	if condition := o.condition("Progressing", "False"); condition.Text("reason") == "ProgressDeadlineExceeded" {
		return failed(condition)
	}
	if o.condition("Available", "False") != nil {
		return pending("is not available")
	}
	return o.counts(o.replicas(), "updatedReplicas", "readyReplicas", "availableReplicas")
}

func (o judged) statefulSet() Readiness {
	if counted := o.counts(o.replicas(), "readyReplicas"); !counted.Ready {
		return counted
	}
	partition, _ := o.Int("spec", "updateStrategy", "rollingUpdate", "partition")
	return o.rolledOut(o.count("updatedReplicas") >= o.replicas()-partition)
}

func (o judged) daemonSet() Readiness {
	if o.At("status", "observedGeneration") == nil {
		return pending("has not been seen by its controller")
	}
	wanted := o.count("desiredNumberScheduled")
	if counted := o.counts(wanted, "numberReady", "numberAvailable"); !counted.Ready {
		return counted
	}
	return o.rolledOut(o.count("updatedNumberScheduled") >= wanted)
}

func (o judged) rolledOut(isUpdated bool) Readiness {
	return require(isUpdated || o.Text("spec", "updateStrategy", "type") == "OnDelete", "is rolling out")
}

// The counts stay out of the text, or each step of a rollout would rewrite the parent's status.
func (o judged) counts(wanted int64, fields ...string) Readiness {
	for _, field := range fields {
		if o.count(field) < wanted {
			return pending("has replicas that are not ready")
		}
	}
	return require(o.count("replicas") <= wanted, "has old replicas left")
}

func (o judged) count(field string) int64 {
	count, _ := o.Int("status", field)
	return count
}

func (o judged) replicas() int64 {
	if replicas, isSet := o.Int("spec", "replicas"); isSet {
		return replicas
	}
	return 1
}
