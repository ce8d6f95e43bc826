/** The shapes of Kubernetes objects. */

/** An `apiVersion` and a `kind`: `["apps/v1", "Deployment"]`. */
export type Kind = readonly [apiVersion: string, kind: string];

/** A number that the CRD declares as an integer. */
export type Integer = number & { readonly __integer?: never };

/** Such as a port, or a quantity. */
export type IntOrString = Integer | string;

export interface Metadata {
  name: string;
  namespace?: string;
  uid?: string;
  generation?: number;
  deletionTimestamp?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  [field: string]: unknown;
}

/** Any Kubernetes object. */
export interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: Metadata;
  [field: string]: unknown;
}

/** `trimtab plugin build` derives the CRD from these two types. */
export interface Parent<Spec = Record<string, unknown>, Status = Record<string, unknown>> extends KubeObject {
  spec: Spec;
  status?: Status;
}

/** Empty for the core group. */
export function groupOf(apiVersion: string): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf("/")));
}

/** Whether it is a JSON object. */
export function isMap(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** The value under these keys, or undefined where the JSON has another shape. */
export function at(value: unknown, ...keys: string[]): unknown {
  return keys.reduce((inner, key) => (isMap(inner) && Object.hasOwn(inner, key) ? inner[key] : undefined), value);
}
