/**
 * Write a trimtab plugin: a function from a parent to the objects that should exist for it.
 * `plugin.ts` exports the functions of {@link Hooks}.
 */

/** An `apiVersion` and a `kind`: `["apps/v1", "Deployment"]`. */
export type Kind = readonly [apiVersion: string, kind: string];

export interface Metadata {
  name: string;
  namespace?: string;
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

export interface Parent<Spec = Record<string, unknown>, Status = Record<string, unknown>> extends KubeObject {
  spec: Spec;
  status?: Status;
}

export interface AdmissionRequest<Subject = Parent> {
  operation: "CREATE" | "UPDATE" | "DELETE";
  object: Subject;
  oldObject?: Subject | null;
  userInfo: { username: string; groups?: string[] };
  [field: string]: unknown;
}

/** All the objects that should exist, and others are pruned; or why no dependent is to be touched. */
export type Output = readonly KubeObject[] | { wait: string };

/** Only `reconcile` is required. Each may be `async`. */
export interface Hooks {
  reconcile(cx: Context, parent: KubeObject): Output | Promise<Output>;
  /** Returning nothing lets the parent go. An output is applied, and the call repeats. */
  finalize?(cx: Context, parent: KubeObject): unknown;
  /** An exception denies the request. */
  validate?(cx: Context, request: AdmissionRequest<KubeObject>): unknown;
  /** Returns a JSON merge patch. */
  mutate?(cx: Context, request: AdmissionRequest<KubeObject>): unknown;
}

/**
 * The host, for the length of one call. Whatever is read, a miss too, brings another call when it changes.
 * A read that cannot be answered throws a {@link Failure}.
 */
export interface Context {
  /** `Changed`, `Deleted` or `Unmatched`; more may come. */
  cause(): string;
  /** The Reconciler's `plugin.config`. */
  config<T = Record<string, unknown>>(): T;
  /** The fields of the parent that this plugin has set. */
  managed<T = Record<string, unknown>>(): T;
  /** This parent's live dependents of one kind. */
  dependents<T = KubeObject>(kind: Kind): T[];
  /** The objects that the parent names at the reference's `nameFieldPath`, if they exist. */
  references<T = KubeObject>(kind: Kind): T[];
  /** No namespace means the parent's, or cluster scope. */
  get<T = KubeObject>(kind: Kind, name: string, namespace?: string): T | undefined;
  /** By a label selector such as `tier in (web, db)`. The namespace `*` is all that are granted. */
  find<T = KubeObject>(kind: Kind, selector: string, namespace?: string): T[];
  /** `find` with `matchLabels` and `matchExpressions`. An absent selector selects nothing, and `{}` everything. */
  select<T = KubeObject>(kind: Kind, selector: object | null | undefined, namespace?: string): T[];
  /** Sets all the fields that the plugin manages on the parent, even if the call then fails. */
  setParent(fields: object): void;
  /** `setParent` with `status` as the only field. */
  setStatus(status: object): void;
  /** Records an Event on the parent. */
  event(reason: string, message: string, type?: "Normal" | "Warning"): void;
  /** Asks for another call. The shortest delay wins. */
  requeueAfter(milliseconds: number): void;
  /** Writes a line to the host's log, as `console.log` does too. */
  log(message: string, level?: "debug" | "info" | "warning" | "error"): void;
  now(): Date;
  /** Secure random bytes. */
  random(count: number): Uint8Array;
}

/** Leaves every dependent as it is. It is retried with back-off, or if terminal, on the next change. */
export class Failure extends Error {
  readonly reason: string;
  readonly terminal: boolean;

  constructor(reason: string, message: string, { terminal = false } = {}) {
    super(message);
    this.reason = reason;
    this.terminal = terminal;
  }
}

export interface Instructions {
  ignoreFieldDrift?: string[];
  ignoreFields?: string[];
  additiveMembers?: string[];
  /** Objects of the same output, as `Kind/name`. */
  after?: string[];
  hold?: boolean;
  deletionPolicy?: "Delete" | "WithParent" | "Retain";
}

/** The object with instructions for the host. */
export function instruct(dependent: KubeObject, instructions: Instructions): KubeObject {
  const annotations = { ...dependent.metadata.annotations };
  for (const [name, value] of Object.entries(instructions)) {
    const text = Array.isArray(value) ? value.join("\n") : String(value ?? "");
    if (text) annotations[`output.trimtab.dev/${name.replace(/[A-Z]/g, "-$&").toLowerCase()}`] = text;
  }
  return { ...dependent, metadata: { ...dependent.metadata, annotations } };
}
