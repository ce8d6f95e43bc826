/** `wit/plugin.wit` as jco binds it. The test kit implements the same. */

import { Failure } from "./failure.ts";

export type Level = "debug" | "info" | "warning" | "error";
export type Pairs = [name: string, value: string][];

export interface Kind {
  apiVersion: string;
  kind: string;
}

/** What a `context` and a `session` both have. */
export interface Surroundings {
  config(): string;
  asset(name: string): Uint8Array | undefined;
  log(level: Level, message: string): void;
}

export interface Host extends Surroundings {
  object(): string;
  cause(): string;
  managed(): string;
  keepsDependents(): boolean;
  serverVersion(): string;
  apiVersions(): string[];
  kinds(apiVersion: string): string[];
  dependents(kind: Kind): string[];
  references(kind: Kind): string[];
  get(kind: Kind, namespace: string | undefined, name: string): string | undefined;
  find(kind: Kind, namespace: string | undefined, selector: string): string[];
  setParent(fields: string): void;
  setStatusOnSuccess(status: string): void;
  removeAnnotationOnSuccess(key: string): void;
  writeErrors(): string;
  setGauge(name: string, labels: Pairs, value: number): void;
  event(warning: boolean, reason: string, message: string): void;
  requeueAfter(milliseconds: bigint): void;
  watchdog(milliseconds: bigint, doing: string): void;
  now(): bigint;
  random(bytes: number): Uint8Array;
}

export interface Address {
  endpoint: string;
  target: string;
}

export interface HttpRequest {
  method: string;
  path: string;
  headers: Pairs;
  body: Uint8Array;
}

export interface HttpResponse {
  status: number;
  headers: Pairs;
  body: Uint8Array;
}

export type Message =
  | { tag: "http"; val: HttpRequest }
  | { tag: "write"; val: Uint8Array }
  | { tag: "read" }
  | { tag: "run"; val: { name: string; stdin: Uint8Array } };

export type Answer =
  | { tag: "http"; val: HttpResponse }
  | { tag: "bytes"; val: Uint8Array }
  | { tag: "exited"; val: { code: number; stdout: Uint8Array; stderr: Uint8Array } };

export type Requests = Record<"query" | "act", (host: Host, to: Address, message: Message) => Answer>;

export interface Session extends Surroundings {
  send(request: HttpRequest & { endpoint: string }): HttpResponse;
}

export type Outcome = { tag: "objects"; val: string[] } | { tag: "wait"; val: string };
export type Progress = { tag: "done" } | { tag: "pending"; val: Outcome };

/** Makes a call that the host may refuse, and throws the refusal as a `Failure`. */
export function ask<T>(call: () => T): T {
  try {
    return call();
  } catch (error) {
    const refusal = (error as { payload?: { reason: string; message: string; terminal?: boolean } }).payload;
    throw refusal ? new Failure(refusal.reason, refusal.message, refusal) : error;
  }
}
