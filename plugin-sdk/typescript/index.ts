/**
 * Write a trimtab plugin: a function from a parent to the objects that should exist for it.
 * `plugin.ts` exports the members of `Hooks`, and `@trimtab/sdk/testing` calls them under `npm test`.
 */

export { type Condition, condition, conditionOf } from "./condition.ts";
export type { Context, Selector, WriteError } from "./context.ts";
export { type Instructions, copyOf, generateOnce, held, instruct } from "./dependent.ts";
export type { Connection, Endpoint, Exit, Unsent } from "./endpoint.ts";
export {
  ABSENT,
  type Comparator,
  type Description,
  type External,
  type Observed,
  type Session,
  type Target,
} from "./external.ts";
export { Failure } from "./failure.ts";
export type { AdmissionRequest, Hooks, Output } from "./hooks.ts";
export { type HttpContent, type HttpResponse, encode } from "./http.ts";
export type { IntOrString, Integer, Kind, KubeObject, Metadata, Parent } from "./object.ts";
export { type Readiness, readiness } from "./readiness.ts";
export { evictionOf, patchOf } from "./reference.ts";
export type { Level } from "./wire.ts";
