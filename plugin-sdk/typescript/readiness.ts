/** Whether an object is ready, by the kstatus conventions. */

import { type Condition, conditionsOf } from "./condition.ts";
import { at, groupOf } from "./object.ts";

/** `why` is the rest of a sentence that starts with the object's name. What has failed will not recover by waiting. */
export type Readiness = { state: "Ready"; why?: undefined } | { state: "Pending" | "Failed"; why: string };

const UNSEEN = "has changes that its controller has not seen";

/** Judges a live object as the host does for `Ready` and `after`, but without its schema or a `readyWhen`. */
export function readiness(object: object): Readiness {
  if (at(object, "metadata", "deletionTimestamp") != null) return pending("is being deleted");
  if (isBehind(object, observedGeneration(at(object, "status")))) return pending(UNSEEN);
  const stalled = current(object, "Stalled", "True");
  if (stalled) return failed(stalled);
  if (current(object, "Reconciling", "True")) return pending("is reconciling");
  return byKind(object);
}

function byKind(object: object): Readiness {
  const phase = at(object, "status", "phase");
  switch (`${groupOf(text(at(object, "apiVersion")))}/${text(at(object, "kind"))}`) {
    case "apps/Deployment":
      return deployment(object);
    case "apps/StatefulSet":
      return statefulSet(object);
    case "apps/DaemonSet":
      return daemonSet(object);
    case "apps/ReplicaSet":
      return counts(object, replicas(object), ["readyReplicas", "availableReplicas"]);
    case "batch/Job": {
      const cause = current(object, "Failed", "True");
      return cause ? failed(cause) : readyIf(current(object, "Complete", "True"), "is not complete");
    }
    case "/Pod":
      if (phase === "Failed") return failed(at(object, "status"));
      return readyIf(phase === "Succeeded" || current(object, "Ready", "True"), "is not ready");
    case "/PersistentVolumeClaim":
      return readyIf(phase === "Bound", "is not bound");
    case "/Service": {
      const hasAddress = typeof at(object, "spec", "clusterIP") === "string";
      return readyIf(at(object, "spec", "type") !== "LoadBalancer" || hasAddress, "has no address");
    }
    case "apiextensions.k8s.io/CustomResourceDefinition": {
      const cause = current(object, "NamesAccepted", "False");
      return cause ? failed(cause) : readyIf(current(object, "Established", "True"), "is not established");
    }
    default:
      if (hasOutdatedConditions(object)) return pending(UNSEEN);
      return readyIf(!current(object, "Ready", "False") && !current(object, "Ready", "Unknown"), "is not ready");
  }
}

function deployment(object: object): Readiness {
  const stuck = current(object, "Progressing", "False");
  if (stuck?.reason === "ProgressDeadlineExceeded") return failed(stuck);
  if (current(object, "Available", "False")) return pending("is not available");
  return counts(object, replicas(object), ["updatedReplicas", "readyReplicas", "availableReplicas"]);
}

function statefulSet(object: object): Readiness {
  const partition = integer(at(object, "spec", "updateStrategy", "rollingUpdate", "partition")) ?? 0;
  const counted = counts(object, replicas(object), ["readyReplicas"]);
  return counted.why ? counted : rolledOut(object, "updatedReplicas", replicas(object) - partition);
}

function daemonSet(object: object): Readiness {
  if (at(object, "status", "observedGeneration") == null) return pending("has not been seen by its controller");
  const wanted = count(object, "desiredNumberScheduled");
  const counted = counts(object, wanted, ["numberReady", "numberAvailable"]);
  return counted.why ? counted : rolledOut(object, "updatedNumberScheduled", wanted);
}

function rolledOut(object: object, field: string, wanted: number): Readiness {
  const isManual = at(object, "spec", "updateStrategy", "type") === "OnDelete";
  return readyIf(isManual || count(object, field) >= wanted, "is rolling out");
}

function counts(object: object, wanted: number, fields: string[]): Readiness {
  // The counts stay out of the text, or each step of a rollout would rewrite the parent's status.
  if (fields.some((field) => count(object, field) < wanted)) return pending("has replicas that are not ready");
  return readyIf(count(object, "replicas") <= wanted, "has old replicas left");
}

function count(object: object, field: string): number {
  return integer(at(object, "status", field)) ?? 0;
}

function replicas(object: object): number {
  return integer(at(object, "spec", "replicas")) ?? 1;
}

/** A condition that was not set for an earlier generation. */
function current(object: object, type: string, status: string): Condition | undefined {
  return conditionsOf(object).find(
    (found) => found.type === type && found.status === status && !isBehind(object, generationOf(found)),
  );
}

/** `Ready` decides if it names a generation, then the status as a whole, and then the newest condition. */
function hasOutdatedConditions(object: object): boolean {
  const dated = conditionsOf(object).filter((found) => generationOf(found) !== undefined);
  const ready = dated.find((found) => found.type === "Ready");
  if (ready) return isBehind(object, generationOf(ready));
  if (dated.length === 0 || observedGeneration(at(object, "status")) !== undefined) return false;
  return dated.every((found) => isBehind(object, generationOf(found)));
}

function isBehind(object: object, seen: number | undefined): boolean {
  const generation = integer(at(object, "metadata", "generation"));
  return generation !== undefined && seen !== undefined && generation > seen;
}

/** Generations start at 1, so 0 is Go's way to say nothing. */
function generationOf(condition: Condition): number | undefined {
  return observedGeneration(condition) || undefined;
}

/** Some controllers write it as text. */
function observedGeneration(holder: unknown): number | undefined {
  const seen = at(holder, "observedGeneration");
  return /^[+-]?\d+$/.test(text(seen)) ? Number(seen) : integer(seen);
}

function integer(value: unknown): number | undefined {
  return Number.isInteger(value) || typeof value === "bigint" ? Number(value) : undefined;
}

function text(value: unknown): string {
  return typeof value === "string" ? value : "";
}

function readyIf(holds: unknown, otherwise: string): Readiness {
  return holds ? { state: "Ready" } : pending(otherwise);
}

function pending(why: string): Readiness {
  return { state: "Pending", why };
}

function failed(cause: unknown): Readiness {
  const said = ["has failed", text(at(cause, "reason")), text(at(cause, "message"))].filter(Boolean).join(": ");
  return { state: "Failed", why: [...said].slice(0, 300).join("") };
}
