import assert from "node:assert/strict";
import { test } from "node:test";

import { readiness } from "@trimtab/sdk";

const UNSEEN = "Pending: has changes that its controller has not seen";
const FEW = "Pending: has replicas that are not ready";
const rolled = { replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1 };
const oldPods = { observedGeneration: 2, desiredNumberScheduled: 1, numberReady: 1, numberAvailable: 1 };

const has = (type: string, status: string, reason = "") => ({ conditions: [{ type, status, reason }] });
const dated = (seen: Record<string, number>) => ({
  conditions: Object.entries(seen).map(([type, observedGeneration]) => ({ type, status: "True", observedGeneration })),
});

const cases: [kind: string, status: unknown, wanted: string, spec?: object][] = [
  ["v1 ConfigMap", null, "Ready"],
  ["apps/v1 Deployment", {}, FEW],
  ["apps/v1 Deployment", {}, "Ready", { replicas: 0 }],
  ["apps/v1 Deployment", rolled, "Ready"],
  ["apps/v1 Deployment", { ...rolled, replicas: 2 }, "Pending: has old replicas left"],
  ["apps/v1 Deployment", has("Available", "False"), "Pending: is not available"],
  [
    "apps/v1 Deployment",
    has("Progressing", "False", "ProgressDeadlineExceeded"),
    "Failed: has failed: ProgressDeadlineExceeded",
  ],
  ["apps/v1 ReplicaSet", { readyReplicas: 1 }, FEW],
  ["apps/v1 StatefulSet", { readyReplicas: 1 }, "Pending: is rolling out"],
  ["apps/v1 StatefulSet", { readyReplicas: 1 }, "Ready", { updateStrategy: { type: "OnDelete" } }],
  ["apps/v1 StatefulSet", { readyReplicas: 1 }, "Ready", { updateStrategy: { rollingUpdate: { partition: 1 } } }],
  ["apps/v1 DaemonSet", {}, "Pending: has not been seen by its controller"],
  ["apps/v1 DaemonSet", { observedGeneration: 2 }, "Ready"],
  ["apps/v1 DaemonSet", oldPods, "Pending: is rolling out"],
  ["batch/v1 Job", { active: 1 }, "Pending: is not complete"],
  ["batch/v1 Job", has("Complete", "True"), "Ready"],
  ["batch/v1 Job", has("Failed", "True", "😀".repeat(400)), `Failed: has failed: ${"😀".repeat(288)}`],
  ["v1 Pod", { phase: "Failed", reason: "Evicted", message: "no room" }, "Failed: has failed: Evicted: no room"],
  ["v1 Pod", { phase: "Succeeded" }, "Ready"],
  ["v1 Pod", { phase: "Running" }, "Pending: is not ready"],
  ["v1 PersistentVolumeClaim", { phase: "Pending" }, "Pending: is not bound"],
  ["v1 Service", {}, "Pending: has no address", { type: "LoadBalancer" }],
  ["apiextensions.k8s.io/v1 CustomResourceDefinition", {}, "Pending: is not established"],
  ["apiextensions.k8s.io/v1 CustomResourceDefinition", has("NamesAccepted", "False"), "Failed: has failed"],
  ["a.io/v1 Job", {}, "Ready"],
  ["a.io/v1 Thing", { conditions: [null, "odd"] }, "Ready"],
  ["a.io/v1 Thing", { observedGeneration: 1 }, UNSEEN],
  ["a.io/v1 Thing", { observedGeneration: "1" }, UNSEEN],
  ["a.io/v1 Thing", has("Ready", "Unknown"), "Pending: is not ready"],
  ["a.io/v1 Thing", has("Reconciling", "True"), "Pending: is reconciling"],
  ["a.io/v1 Thing", has("Stalled", "True"), "Failed: has failed"],
  ["a.io/v1 Thing", { observedGeneration: 2, ...dated({ Ready: 1 }) }, UNSEEN],
  ["a.io/v1 Thing", { observedGeneration: 2, ...dated({ Stalled: 1 }) }, "Ready"],
  ["a.io/v1 Thing", dated({ Ready: 2, Stalled: 1 }), "Ready"],
  ["a.io/v1 Thing", dated({ Ready: 1, Synced: 2 }), UNSEEN],
  ["a.io/v1 Thing", dated({ Ready: 0 }), "Ready"],
  ["a.io/v1 Thing", dated({ Ready: 0, Synced: 1 }), UNSEEN],
  ["a.io/v1 Thing", dated({ Accepted: 2, Other: 1 }), "Ready"],
];

test("each kind is judged by its own status", () => {
  for (const [type, status, wanted, spec] of cases) {
    const [apiVersion, kind] = type.split(" ");
    const { state, why } = readiness({ apiVersion, kind, metadata: { generation: 2 }, spec, status });
    assert.equal(why ? `${state}: ${why}` : state, wanted, `${type} ${JSON.stringify(status)}`);
  }
});

test("an object that is being deleted is not ready", () => {
  assert.deepEqual(readiness({ metadata: { deletionTimestamp: "2000-01-01T00:00:00Z" } }), {
    state: "Pending",
    why: "is being deleted",
  });
});
