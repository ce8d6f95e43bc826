import { toBytes } from "../bytes.ts";
import type { WriteError } from "../context.ts";
import { Failure } from "../failure.ts";
import { parse, stringify } from "../json.ts";
import { type Kind, type KubeObject, at } from "../object.ts";
import type * as wire from "../wire.ts";
import { type Peers, fakeRequests, serve } from "./peers.ts";
import { matcher } from "./selector.ts";

/** All that surrounds a parent. An object with no namespace is found in any. */
export interface Setting extends Peers {
  dependents?: KubeObject[];
  /** Other objects that the plugin may read. */
  references?: KubeObject[];
  /** Reads of these fail with `Unavailable`. */
  unreadable?: Kind[];
  /** By default each is a current `ApplyFailed` in the parent's namespace. */
  writeErrors?: (Pick<WriteError, "kind" | "name"> & Partial<WriteError>)[];
  config?: object;
  assets?: Record<string, string | Uint8Array>;
  /** By default `v1.34.0`. */
  serverVersion?: string;
  /** The kinds that the plugin is told are served. */
  serves?: Kind[];
  keepsDependents?: boolean;
  /** What the plugin has set on the parent before. */
  managed?: object;
  /** By default `Changed`. */
  cause?: string;
  /** For `cx.now()`. By default the start of the year 2000. */
  now?: Date;
}

/** What a call asked for besides its result. */
export interface Effects {
  /** The fields set on the parent. */
  parent?: Record<string, unknown>;
  statusOnSuccess?: Record<string, unknown>;
  removedAnnotations: string[];
  /** Each by `name`, or by `name{a="x",b="y"}` with the labels sorted. */
  gauges: Record<string, number>;
  /** Each as `Type Reason: message`. */
  events: string[];
  /** Without their levels. */
  logs: string[];
  /** The shortest, in milliseconds. */
  requeueAfter?: number;
  /** Each as `endpoint target: request content`. */
  actions: string[];
}

/** The host of one call. */
export class FakeHost implements wire.Host, wire.Session {
  readonly effects: Effects = { removedAnnotations: [], gauges: {}, events: [], logs: [], actions: [] };
  readonly requests: wire.Requests;
  readonly #parent: object;
  readonly #namespace: string | undefined;
  readonly #setting: Setting;

  constructor(parent: object, setting: Setting) {
    this.requests = fakeRequests(setting, this.effects.actions);
    this.#parent = parent;
    this.#namespace = at(parent, "metadata", "namespace") as string | undefined;
    this.#setting = setting;
  }

  object = () => stringify(this.#parent);
  cause = () => this.#setting.cause ?? "Changed";
  managed = () => stringify(this.#setting.managed ?? {});
  config = () => stringify(this.#setting.config ?? {});
  keepsDependents = () => this.#setting.keepsDependents ?? false;
  serverVersion = () => this.#setting.serverVersion ?? "v1.34.0";
  apiVersions = () => [...new Set(this.#setting.serves?.map(([apiVersion]) => apiVersion))].sort();
  dependents = (kind: wire.Kind) => this.#read(kind, this.#setting.dependents ?? []);
  references = (kind: wire.Kind) => this.#read(kind, this.#setting.references ?? []);
  now = () => BigInt(this.#setting.now?.getTime() ?? Date.UTC(2000, 0));
  random = (length: number) => Uint8Array.from({ length }, (_, index) => index);
  send = (request: wire.HttpRequest & { endpoint: string }) => serve(this.#setting, { ...request, target: "" });
  /** A scene has no limits. */
  watchdog = () => undefined;

  asset(name: string) {
    const found = at(this.#setting.assets, name) as string | Uint8Array | undefined;
    return found === undefined ? undefined : toBytes(found);
  }

  kinds(apiVersion: string) {
    return (this.#setting.serves ?? []).filter(([served]) => served === apiVersion).map(([, kind]) => kind);
  }

  get(kind: wire.Kind, namespace: string | undefined, name: string) {
    return this.#read(
      kind,
      this.#within(namespace).filter(({ metadata }) => metadata.name === name),
    ).at(-1);
  }

  find(kind: wire.Kind, namespace: string | undefined, selector: string) {
    const matches = matcher(selector);
    return this.#read(
      kind,
      this.#within(namespace).filter(({ metadata }) => matches(metadata.labels ?? {})),
    );
  }

  writeErrors() {
    const usual = { group: "", namespace: this.#namespace ?? "", reason: "ApplyFailed", message: "", current: true };
    return stringify((this.#setting.writeErrors ?? []).map((error) => ({ ...usual, ...error })));
  }

  setParent(fields: string) {
    this.effects.parent = parse(fields);
  }

  setStatusOnSuccess(status: string) {
    this.effects.statusOnSuccess = parse(status);
  }

  removeAnnotationOnSuccess(key: string) {
    this.effects.removedAnnotations.push(key);
  }

  setGauge(name: string, labels: wire.Pairs, value: number) {
    const spelled = labels.map(([key, text]) => `${key}=${JSON.stringify(text)}`).sort();
    this.effects.gauges[spelled.length > 0 ? `${name}{${spelled.join(",")}}` : name] = value;
  }

  event(warning: boolean, reason: string, message: string) {
    this.effects.events.push(`${warning ? "Warning" : "Normal"} ${reason}: ${message}`);
  }

  requeueAfter(milliseconds: bigint) {
    this.effects.requeueAfter = Math.min(this.effects.requeueAfter ?? Infinity, Number(milliseconds));
  }

  log(_: wire.Level, message: string) {
    this.effects.logs.push(message);
  }

  #within(namespace = this.#namespace): KubeObject[] {
    const all = [...(this.#setting.references ?? []), ...(this.#setting.dependents ?? [])];
    if (namespace === undefined || namespace === "*") return all;
    return all.filter(({ metadata }) => (metadata.namespace ?? namespace) === namespace);
  }

  #read({ apiVersion, kind }: wire.Kind, objects: KubeObject[]): string[] {
    if (this.#setting.unreadable?.some(([, unreadable]) => unreadable === kind)) {
      throw new Failure("Unavailable", `cannot read ${kind}`);
    }
    const key = ({ metadata }: KubeObject) => `${metadata.namespace ?? ""} ${metadata.name}`;
    return objects
      .filter((object) => object.apiVersion === apiVersion && object.kind === kind)
      .sort((a, b) => Number(key(a) > key(b)) - Number(key(a) < key(b)))
      .map(stringify);
  }
}
