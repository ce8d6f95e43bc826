package plugin_test

import (
	"fmt"
	"testing"

	"trimtab.dev/sdk/plugin"
)

func TestEachKindIsJudgedByItsOwnStatus(t *testing.T) {
	const (
		unseen = "has changes that its controller has not seen"
		rolled = `"replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1`
	)
	condition := func(conditionType, status, reason string) string {
		return fmt.Sprintf(`"conditions": [{"type": %q, "status": %q, "reason": %q}]`, conditionType, status, reason)
	}
	dated := func(first string, firstSeen int, second string, secondSeen int) string {
		const one = `{"type": %q, "status": "True", "observedGeneration": %d}`
		return fmt.Sprintf(`"conditions": [`+one+`, `+one+`]`, first, firstSeen, second, secondSeen)
	}
	ready := plugin.Readiness{Ready: true}
	pending := func(why string) plugin.Readiness { return plugin.Readiness{Why: why} }
	failed := func(why string) plugin.Readiness { return plugin.Readiness{Failed: true, Why: "has failed" + why} }
	for _, row := range []struct {
		apiVersion, kind, status string
		wanted                   plugin.Readiness
	}{
		{"v1", "ConfigMap", ``, ready},
		{"apps/v1", "Deployment", ``, pending("has replicas that are not ready")},
		{"apps/v1", "Deployment", rolled, ready},
		{"apps/v1", "Deployment", rolled + `, "replicas": 2`, pending("has old replicas left")},
		{"apps/v1", "Deployment", condition("Progressing", "False", "ProgressDeadlineExceeded"), failed(": ProgressDeadlineExceeded")},
		{"apps/v1", "StatefulSet", `"replicas": 1, "readyReplicas": 1`, pending("is rolling out")},
		{"apps/v1", "StatefulSet", rolled, ready},
		{"apps/v1", "DaemonSet", ``, pending("has not been seen by its controller")},
		{"apps/v1", "DaemonSet", `"observedGeneration": 2`, ready},
		{"batch/v1", "Job", `"active": 1`, pending("is not complete")},
		{"batch/v1", "Job", condition("Complete", "True", ""), ready},
		{"v1", "Pod", `"phase": "Failed"`, failed("")},
		{"v1", "PersistentVolumeClaim", `"phase": "Pending"`, pending("is not bound")},
		{"a.io/v1", "Job", ``, ready},
		{"a.io/v1", "Thing", `"observedGeneration": "1"`, pending(unseen)},
		{"a.io/v1", "Thing", condition("Ready", "Unknown", ""), pending("is not ready")},
		{"a.io/v1", "Thing", condition("Stalled", "True", "Stuck"), failed(": Stuck")},
		{"a.io/v1", "Thing", dated("Ready", 2, "Stalled", 1), ready},
		{"a.io/v1", "Thing", dated("Synced", 2, "Ready", 1), pending(unseen)},
		{"a.io/v1", "Thing", dated("Ready", 0, "Synced", 1), pending(unseen)},
		{"a.io/v1", "Thing", dated("Accepted", 2, "Other", 1), ready},
	} {
		const form = `{"apiVersion": %q, "kind": %q, "metadata": {"generation": 2}, "status": {%s}}`
		if got := plugin.ReadinessOf(parsed(t, fmt.Sprintf(form, row.apiVersion, row.kind, row.status))); got != row.wanted {
			t.Errorf("%+v: %+v", row, got)
		}
	}
	if plugin.ReadinessOf((*plugin.Object)(nil)).Ready {
		t.Error("an object that does not exist is ready")
	}
}
