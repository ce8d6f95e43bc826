/** Plugins for resources outside the cluster. The host decides which hook to call, and enforces the field rules. */

import { type HttpContent, HttpResponse, httpRequest } from "./http.ts";
import type { Metadata } from "./object.ts";
import { type Surroundings, surroundings } from "./surroundings.ts";
import * as wire from "./wire.ts";

/** What `observe` returns when the service says that there is no such resource. No slip can give this value. */
export const ABSENT: unique symbol = Symbol("ABSENT");

/**
 * A kind of resource. `export const external: External<Spec> = { … }` makes it the plugin, in place of `reconcile`.
 * A field that is ignored may be missing from a `spec`. `Identity` is the part of it that says which resource it is.
 */
export interface External<Spec = Record<string, unknown>, Status = Record<string, unknown>, Identity = Spec> {
  describe(): Description;
  /** The resource as it is. It must change nothing. */
  observe(session: Session, target: Target<Identity, Status>): Awaitable<Observed<Spec, Status> | typeof ABSENT>;
  /** May return the parent's status. An identifier that the service chose goes there. */
  create(session: Session, target: Target<Spec, Status>): Awaitable<Status | undefined> | Awaitable<void>;
  /** The target's `spec` differs from the observed one only where there is something to change. */
  update(session: Session, target: Target<Spec, Status>, observed: Spec): Awaitable<void>;
  /** The target is as observed. */
  delete(session: Session, target: Target<Spec, Status>): Awaitable<void>;
}

export type Awaitable<T> = T | Promise<T>;

export interface Target<Spec = Record<string, unknown>, Status = Record<string, unknown>> {
  metadata: Pick<Metadata, "name" | "namespace" | "uid">;
  spec: Spec;
  status?: Status | null;
}

export interface Observed<Spec = Record<string, unknown>, Status = Record<string, unknown>> {
  /** In the form of the parent's `spec`. */
  spec: Spec;
  /** Without it, the parent's status stays. */
  status?: Status;
}

/** Paths start with `spec`. */
export interface Description {
  /** The fields that name the resource. They can neither change nor be ignored. */
  identity: readonly string[];
  /** Fields that the service cannot change. */
  immutable?: readonly string[];
  /** Fields that the service gives a default, which the host copies into a `spec` that lacks them. */
  lateInitialized?: readonly string[];
  /** By path. Each holds for all that is under it. */
  comparators?: Record<string, Comparator>;
}

/** How the host tells whether a value has changed. */
export type Comparator = "document" | "iamPolicy" | "unordered" | "quantity" | "writeOnly";

/** The way out, for the length of one call. */
export interface Session extends Surroundings {
  /**
   * `endpoint` is a name in the Reconciler's `external.endpoints`, and `path` is added to its URL. Text from a parent
   * goes into a path through `encode`. It throws only if there is no answer.
   */
  send(endpoint: string, method: string, path: string, content?: HttpContent): HttpResponse;
}

export function session(host: wire.Session): Session {
  return {
    ...surroundings(host),
    send: (endpoint, method, path, content) =>
      new HttpResponse(wire.ask(() => host.send({ endpoint, ...httpRequest(method, path, content) }))),
  };
}
