/** What a plugin exports, and how its results go on the wire. The component and the test kit share these checks. */

import type { Context } from "./context.ts";
import { checkKeys } from "./dependent.ts";
import { ABSENT, type Awaitable, type External } from "./external.ts";
import { kindOf, parse, stringify } from "./json.ts";
import { type KubeObject, type Parent, at, isMap } from "./object.ts";
import type * as wire from "./wire.ts";

/** All the objects that should exist, and others are pruned; or why no dependent is to be touched. */
export type Output = readonly KubeObject[] | { wait: string };

/** A write that the API server is about to make. */
export interface AdmissionRequest<Subject = Parent> {
  operation: "CREATE" | "UPDATE" | "DELETE";
  /** As it would be, or in a deletion as it is. */
  object: Subject;
  oldObject?: Subject | null;
  userInfo: { username: string; groups?: string[] };
  [field: string]: unknown;
}

/** A plugin has `reconcile` or `external`. Each function may be `async`. */
export interface Hooks {
  reconcile?(cx: Context, parent: KubeObject): Awaitable<Output>;
  /** Returning nothing lets the parent go. An output is applied, and the call repeats. */
  finalize?(cx: Context, parent: KubeObject): unknown;
  /** An exception denies the request. */
  validate?(cx: Context, request: AdmissionRequest<KubeObject>): unknown;
  /** Returns a JSON merge patch. */
  mutate?(cx: Context, request: AdmissionRequest<KubeObject>): unknown;
  /** Returns the object in that version. Any field may be missing, since the server also converts parts of objects. */
  convert?(object: KubeObject, apiVersion: string): Awaitable<object>;
  external?: External;
}

export function admissionRequest(host: wire.Host, json: string): AdmissionRequest<KubeObject> {
  const request = parse<AdmissionRequest<KubeObject>>(json);
  request.object ??= parse(host.object());
  return request;
}

/** Calls `reconcile` or `finalize`. Like the hook, it may give a promise. */
export function withParent<P>(hook: (cx: Context, parent: P) => unknown, cx: Context, host: wire.Host): unknown {
  const checked = (output: unknown) => {
    if (Array.isArray(output)) checkKeys(cx, output, () => at(parse(host.object()), "metadata", "namespace"));
    return output;
  };
  const output = hook(cx, parse(host.object()));
  return output instanceof Promise ? output.then(checked) : checked(output);
}

export function outcome(output: unknown): wire.Outcome {
  if (Array.isArray(output)) {
    return { tag: "objects", val: Array.from(output, (object, index) => json(object, `item ${index} of the output`)) };
  }
  if (isMap(output) && "wait" in output) return { tag: "wait", val: String(output.wait) };
  // Taking a forgotten `return` for an empty output would delete every dependent.
  throw new TypeError(`the hook must return a list of objects or { wait }, not ${kindOf(output)}`);
}

export function progress(output: unknown): wire.Progress {
  return output == null ? { tag: "done" } : { tag: "pending", val: outcome(output) };
}

export function verdict(result: unknown): undefined {
  // Both are meant to deny.
  if (result instanceof Error) throw result;
  if (result === false) throw new TypeError("validate returned false; throw a Failure to say why");
}

export function mergePatch(patch: unknown): string {
  return json(patch ?? {}, "the result of mutate");
}

export function conversion(object: unknown): string {
  return json(object, "the result of convert");
}

export function observation(observed: unknown): string | undefined {
  if (observed === ABSENT) return undefined;
  // Taking a forgotten `return` for "there is none" would create the resource again.
  if (!isMap(at(observed, "spec"))) throw new TypeError("observe must return { spec } with an object, or ABSENT");
  return stringify({ spec: at(observed, "spec"), status: at(observed, "status") ?? null });
}

export function creation(status: unknown): string {
  return status == null ? "null" : json(status, "the result of create");
}

function json(object: unknown, what: string): string {
  if (!isMap(object)) throw new TypeError(`${what} must be an object, not ${kindOf(object)}`);
  return stringify(object);
}
