/** The exports of the component. `trimtab plugin build` starts here. */

import { type Context, Failure, type Hooks, type Kind } from "./index.ts";

interface WireKind {
  apiVersion: string;
  kind: string;
}

/** The `context` of the contract, as jco binds it. */
interface Host {
  object(): string;
  cause(): string;
  managed(): string;
  config(): string;
  dependents(kind: WireKind): string[];
  references(kind: WireKind): string[];
  get(kind: WireKind, namespace: string | undefined, name: string): string | undefined;
  find(kind: WireKind, namespace: string | undefined, selector: string): string[];
  setParent(fields: string): void;
  event(warning: boolean, reason: string, message: string): void;
  requeueAfter(milliseconds: bigint): void;
  log(level: string, message: string): void;
  now(): bigint;
  random(bytes: number): Uint8Array;
}

function read<T>([apiVersion, kind]: Kind, query: (kind: WireKind) => string[]): T[] {
  try {
    return query({ apiVersion, kind }).map((text) => JSON.parse(text) as T);
  } catch (error) {
    const refusal = (error as { payload?: { reason: string; message: string } }).payload;
    throw refusal ? new Failure(refusal.reason, refusal.message) : error;
  }
}

function context(host: Host): Context {
  return {
    cause: () => host.cause(),
    config: () => JSON.parse(host.config()),
    managed: () => JSON.parse(host.managed()),
    dependents: (kind) => read(kind, (wire) => host.dependents(wire)),
    references: (kind) => read(kind, (wire) => host.references(wire)),
    get: <T>(kind: Kind, name: string, namespace?: string) =>
      read<T>(kind, (wire) => [host.get(wire, namespace, name) ?? []].flat())[0],
    find: (kind, selector, namespace) => read(kind, (wire) => host.find(wire, namespace, selector)),
    select: (kind, selector, namespace) =>
      selector ? read(kind, (wire) => host.find(wire, namespace, JSON.stringify(selector))) : [],
    setParent: (fields) => host.setParent(JSON.stringify(fields)),
    setStatus: (status) => host.setParent(JSON.stringify({ status })),
    event: (reason, message, type) => host.event(type === "Warning", reason, message),
    requeueAfter: (milliseconds) => host.requeueAfter(BigInt(Math.max(0, Math.ceil(milliseconds)))),
    log: (message, level = "info") => host.log(level, message),
    now: () => new Date(Number(host.now())),
    random: (count) => host.random(count),
  };
}

function outcome(output: unknown): object {
  if (Array.isArray(output)) return { tag: "objects", val: output.map((object) => JSON.stringify(object ?? null)) };
  if (output instanceof Object && "wait" in output) return { tag: "wait", val: String(output.wait) };
  // Taking a forgotten `return` for an empty output would delete every dependent.
  throw new TypeError(`the hook must return a list of objects or { wait }, not ${typeof output}`);
}

async function answer<T>(result: () => unknown, convert: (result: unknown) => T): Promise<T> {
  try {
    return convert(await result());
  } catch (error) {
    const { reason, message, terminal } = error instanceof Failure ? error : new Failure("PluginError", String(error));
    // jco takes a thrown value that is no Error for the `failure` of the contract.
    throw { reason, message, terminal };
  }
}

/** `exported` names the hooks that the build has found. */
export function bind(hooks: Hooks, exported: string[]) {
  for (const hook of ["finalize", "validate", "mutate"]) {
    if (hook in hooks && !exported.includes(hook)) {
      throw new SyntaxError(`${hook} counts as a hook only if a line of plugin.ts starts with \`export function ${hook}\``);
    }
  }
  const progress = (output: unknown) => (output == null ? { tag: "done" } : { tag: "pending", val: outcome(output) });
  return {
    reconciler: {
      reconcile: (host: Host) => answer(() => hooks.reconcile(context(host), JSON.parse(host.object())), outcome),
    },
    finalizer: {
      finalize: (host: Host) => answer(() => hooks.finalize?.(context(host), JSON.parse(host.object())), progress),
    },
    validator: {
      validate: (host: Host, request: string) =>
        answer(() => hooks.validate?.(context(host), JSON.parse(request)), () => undefined),
    },
    mutator: {
      mutate: (host: Host, request: string) =>
        answer(() => hooks.mutate?.(context(host), JSON.parse(request)), (patch) => JSON.stringify(patch ?? {})),
    },
  };
}
