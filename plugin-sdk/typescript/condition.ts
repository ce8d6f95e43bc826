import { type Integer, at, isMap } from "./object.ts";

/** An entry of `status.conditions`. The host merges by type, and adds the transition time. */
export interface Condition {
  /** Such as `Ready`. `Synced` and `Drifted` are the host's. */
  type: string;
  status: "True" | "False" | "Unknown";
  /** One word in UpperCamelCase, for programs. */
  reason?: string;
  /** The details, for people. */
  message?: string;
  observedGeneration?: Integer;
  lastTransitionTime?: string;
}

/** A condition that is true or false. */
export function condition(type: string, holds: boolean, reason: string, message: string): Condition {
  return { type, status: holds ? "True" : "False", reason, message };
}

/** That of a live object. */
export function conditionOf(object: object, type: string): Condition | undefined {
  return conditionsOf(object).find((found) => found.type === type);
}

export function conditionsOf(object: object): Condition[] {
  const conditions = at(object, "status", "conditions");
  return Array.isArray(conditions) ? (conditions as Condition[]).filter(isMap) : [];
}
