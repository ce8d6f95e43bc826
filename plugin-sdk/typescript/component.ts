/** The exports of the component. `trimtab plugin build` starts here. */

import { context } from "./context.ts";
import { session } from "./external.ts";
import { Failure } from "./failure.ts";
import { type Hooks, admissionRequest, conversion, creation, mergePatch } from "./hooks.ts";
import { observation, outcome, progress, verdict, withParent } from "./hooks.ts";
import { digits, parse, stringify } from "./json.ts";
import { placeOf } from "./place.ts";
import { supervise } from "./supervision.ts";
import type { Host, Requests, Session } from "./wire.ts";

const EXTERNAL = ["describe", "observe", "create", "update", "delete"] as const;

// Before the author's modules run, since they may keep a reference to `setTimeout`.
const supervised = supervise(globalThis);

/** The build takes only the interfaces of the hooks that are `exported`. */
export function bind(hooks: Required<Hooks>, exported: (keyof Hooks)[], requests: Requests, places: string) {
  for (const name of exported) {
    if (name !== "external") mustBeFunction(name, hooks[name]);
    else for (const part of EXTERNAL) mustBeFunction(`external.${part}`, hooks.external[part]);
  }
  // So that the author's own `JSON.stringify` takes whatever the SDK has read.
  Object.defineProperty(BigInt.prototype, "toJSON", {
    configurable: true,
    writable: true,
    value(this: bigint) {
      return digits(this);
    },
  });

  async function answer<T>(call: () => unknown, encode: (result: unknown) => T): Promise<T> {
    try {
      return encode(await supervised(call));
    } catch (error) {
      // jco takes a thrown value that is no Error for the `failure` of the contract.
      if (error instanceof Failure)
        throw { reason: String(error.reason), message: error.message, terminal: error.terminal };
      const place = placeOf(error, places);
      throw { reason: "PluginError", message: place ? `${String(error)} (${place})` : String(error), terminal: false };
    }
  }

  const cx = (host: Host) => context(host, requests);
  // The engine prepares code at its first use. What it does now is in the snapshot, and no call repeats it.
  outcome([parse('{"a": 1}')]);
  cx({} as Host);
  // The first digest sets up OpenSSL, which takes a millisecond.
  void crypto.subtle.digest("SHA-256", new TextEncoder().encode(""));

  const nothing = () => undefined;
  return {
    reconciler: { reconcile: (host: Host) => answer(() => withParent(hooks.reconcile, cx(host), host), outcome) },
    finalizer: { finalize: (host: Host) => answer(() => withParent(hooks.finalize, cx(host), host), progress) },
    validator: {
      validate: (host: Host, json: string) =>
        answer(() => hooks.validate(cx(host), admissionRequest(host, json)), verdict),
    },
    mutator: {
      mutate: (host: Host, json: string) =>
        answer(() => hooks.mutate(cx(host), admissionRequest(host, json)), mergePatch),
    },
    converter: {
      convert: (object: string, apiVersion: string) =>
        answer(() => hooks.convert(parse(object), apiVersion), conversion),
    },
    external: {
      describe: () => stringify(hooks.external.describe()),
      observe: (host: Session, target: string) =>
        answer(() => hooks.external.observe(session(host), parse(target)), observation),
      create: (host: Session, target: string) =>
        answer(() => hooks.external.create(session(host), parse(target)), creation),
      update: (host: Session, target: string, observed: string) =>
        answer(() => hooks.external.update(session(host), parse(target), parse(observed)), nothing),
      delete: (host: Session, target: string) =>
        answer(() => hooks.external.delete(session(host), parse(target)), nothing),
    },
  };
}

function mustBeFunction(name: string, hook: unknown): void {
  if (typeof hook !== "function") throw new TypeError(`${name} in plugin.ts must be a function`);
}
