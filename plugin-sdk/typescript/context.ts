import { fromHost } from "./bytes.ts";
import { Endpoint } from "./endpoint.ts";
import { kindOf, parse, stringify } from "./json.ts";
import { type Kind, type KubeObject, at, isMap } from "./object.ts";
import { type Surroundings, surroundings } from "./surroundings.ts";
import * as wire from "./wire.ts";

/** A label selector, as a parent's `spec` may have one. */
export interface Selector {
  matchLabels?: Record<string, string>;
  matchExpressions?: { key: string; operator: "In" | "NotIn" | "Exists" | "DoesNotExist"; values?: string[] }[];
}

/** Why the host could not write an object of an earlier output. */
export interface WriteError {
  /** Empty for the core group. */
  group: string;
  kind: string;
  /** Empty at cluster scope. */
  namespace: string;
  name: string;
  /** As in the parent's `Synced` condition, such as `ApplyFailed`. */
  reason: string;
  message: string;
  /** Whether the last output still asked for that write. An output that follows it never settles. */
  current: boolean;
}

/**
 * The host, for the length of one call. Whatever is read, a miss too, brings another call when it changes.
 * A read that cannot be answered throws a `Failure`.
 */
export interface Context<Status extends object = object> extends Surroundings {
  /** `Changed`, `Deleted` or `Unmatched`; more may come. */
  cause(): string;
  /** Whether the parent's deletion leaves its dependents: it is retained, or deleted with `--cascade=orphan`. */
  keepsDependents(): boolean;
  /** Such as `v1.34.3`. */
  serverVersion(): string;
  /** All that the API server serves, such as `apps/v1`. */
  apiVersions(): string[];
  /** Whether the API server serves this kind in this version. */
  serves(kind: Kind): boolean;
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
  /** `find` with a {@link Selector}. An absent one selects nothing, and `{}` everything. */
  select<T = KubeObject>(kind: Kind, selector: object | null | undefined, namespace?: string): T[];
  /** One of the Reconciler's `external.endpoints`. */
  endpoint(name: string): Endpoint;
  /** Sets all the fields that the plugin manages on the parent, even if the call then fails. */
  setParent(fields: object): void;
  /** `setParent` with `status` as the only field. */
  setStatus(status: Status): void;
  /** More fields of the status, which are stored only once every write of the output has worked. */
  setStatusOnSuccess(status: Partial<Status>): void;
  /** Takes an annotation off the parent after those writes, unless its value has changed meanwhile. */
  removeAnnotationOnSuccess(key: string): void;
  /** Each stays until the same write works, or the parent is edited. */
  writeErrors(): WriteError[];
  /** The host exports it as `trimtab_custom_<name>`, until a call for this parent does not set it. */
  setGauge(name: string, value: number, labels?: Record<string, string>): void;
  /** Records an Event on the parent. */
  event(reason: string, message: string, type?: "Normal" | "Warning"): void;
  /** Asks for another call. The shortest delay wins. */
  requeueAfter(milliseconds: number): void;
  /** Ends the call if it computes for this much longer, and says what it was `doing`. 0 lifts that. */
  watchdog(milliseconds: number, doing: string): void;
  now(): Date;
  /** Secure random bytes. */
  random(count: number): Uint8Array;
}

export function context(host: wire.Host, requests: wire.Requests): Context {
  return {
    ...surroundings(host),
    cause: () => host.cause(),
    keepsDependents: () => host.keepsDependents(),
    serverVersion: () => wire.ask(() => host.serverVersion()),
    apiVersions: () => wire.ask(() => host.apiVersions()),
    serves: ([apiVersion, kind]) => wire.ask(() => host.kinds(apiVersion)).includes(kind),
    managed: () => parse(host.managed()),
    dependents: (kind) => read(kind, (kind) => host.dependents(kind)),
    references: (kind) => read(kind, (kind) => host.references(kind)),
    get: <T>(kind: Kind, name: string, namespace?: string) =>
      read<T>(kind, (kind) => [host.get(kind, namespace, name) ?? []].flat())[0],
    find: (kind, selector, namespace) => read(kind, (kind) => host.find(kind, namespace, selector)),
    select: (kind, selector, namespace) =>
      selector ? read(kind, (kind) => host.find(kind, namespace, selectorText(selector))) : [],
    endpoint: (endpoint) =>
      new Endpoint({ endpoint, target: "" }, (how, to, message) => wire.ask(() => requests[how](host, to, message))),
    setParent: (fields) => host.setParent(stringify(map(fields))),
    setStatus: (status) => host.setParent(stringify({ status: map(status) })),
    setStatusOnSuccess: (status) => host.setStatusOnSuccess(stringify(map(status))),
    removeAnnotationOnSuccess: (key) => host.removeAnnotationOnSuccess(key),
    writeErrors: () => parse(host.writeErrors()),
    setGauge: (name, value, labels = {}) => host.setGauge(name, Object.entries(labels), value),
    event: (reason, message, type) => host.event(type === "Warning", reason, message),
    requeueAfter: (milliseconds) => host.requeueAfter(duration(milliseconds)),
    watchdog: (milliseconds, doing) => host.watchdog(duration(milliseconds), doing),
    now: () => new Date(Number(host.now())),
    random(count) {
      // The binding would take NaN for 0, and so make an empty password.
      if (!(count >= 0 && count < 2 ** 32)) throw new RangeError(`cannot make ${count} random bytes`);
      return fromHost(host.random(count));
    },
  };
}

function read<T>([apiVersion, kind]: Kind, query: (kind: wire.Kind) => string[]): T[] {
  return wire.ask(() => query({ apiVersion, kind })).map(parse<T>);
}

function selectorText(selector: object): string {
  for (const [key, value] of Object.entries(at(selector, "matchLabels") ?? {})) {
    // JSON would leave it out, and the selector would match more.
    if (value === undefined) throw new TypeError(`the selector's label ${key} is undefined`);
  }
  return stringify(selector);
}

function map(fields: unknown): object {
  if (!isMap(fields)) throw new TypeError(`the fields to set must be an object, not ${kindOf(fields)}`);
  return fields;
}

function duration(milliseconds: number): bigint {
  if (Number.isNaN(milliseconds)) throw new RangeError("the number of milliseconds is NaN");
  return BigInt(Math.min(Math.max(0, Math.ceil(milliseconds)), Number.MAX_SAFE_INTEGER));
}
