/** What answers a scene's queries and actions. */

import { concat, toBytes, toText } from "../bytes.ts";
import { Failure } from "../failure.ts";
import { stringify } from "../json.ts";
import type * as wire from "../wire.ts";

type Content = string | Uint8Array;

/** Where a request goes, and what it carries: a body, a command's stdin, or what is written to a connection. */
interface Sent extends wire.Address {
  text: string;
  bytes: Uint8Array;
}

/** A request that none of these answers fails with `Unreachable`. */
export interface Peers {
  /** Answers each request over HTTP, by default with 200. Names of headers are in lower case. */
  service?(
    request: Sent & { method: string; path: string; headers: Record<string, string> },
  ): { status?: number; headers?: Record<string, string>; body?: Content; json?: unknown } | undefined;
  /** Answers each write to a connection with what can then be read. */
  listener?(written: Sent): Content | undefined;
  /** Answers each command, by default with the exit code 0. */
  commands?(command: Sent & { name: string }): { code?: number; stdout?: Content; stderr?: Content } | undefined;
}

export function serve(peers: Peers, { method, path, headers, body, ...to }: wire.HttpRequest & wire.Address) {
  const request = { ...sent(to, body), method, path, headers: Object.fromEntries(lowered(headers)) };
  const answer = peers.service?.(request) ?? unreachable(to);
  return {
    status: answer.status ?? 200,
    headers: lowered(Object.entries(answer.headers ?? {})),
    body: toBytes("json" in answer ? stringify(answer.json) : (answer.body ?? "")),
  };
}

/** It adds each action to `actions`, whether or not that is answered. */
export function fakeRequests(peers: Peers, actions: string[]): wire.Requests {
  const unread = new Map<string, Uint8Array>();

  function answer(to: wire.Address, message: wire.Message): wire.Answer {
    const waiting = unread.get(label(to)) ?? new Uint8Array();
    switch (message.tag) {
      case "http":
        return { tag: "http", val: serve(peers, { ...to, ...message.val }) };
      case "write":
        unread.set(label(to), concat(waiting, toBytes(peers.listener?.(sent(to, message.val)) ?? unreachable(to))));
        return { tag: "bytes", val: new Uint8Array() };
      case "read":
        unread.delete(label(to));
        return { tag: "bytes", val: waiting };
      case "run": {
        const { name, stdin } = message.val;
        const {
          code = 0,
          stdout = "",
          stderr = "",
        } = peers.commands?.({ ...sent(to, stdin), name }) ?? unreachable(to);
        return { tag: "exited", val: { code, stdout: toBytes(stdout), stderr: toBytes(stderr) } };
      }
    }
  }

  return {
    query: (_, to, message) => answer(to, message),
    act(_, to, message) {
      actions.push(`${label(to)}: ${summary(message)}`.trimEnd());
      return answer(to, message);
    },
  };
}

function summary(message: wire.Message): string {
  switch (message.tag) {
    case "http":
      return `${message.val.method} ${message.val.path} ${toText(message.val.body)}`;
    case "write":
      return `write ${toText(message.val)}`;
    case "read":
      return "read";
    case "run":
      return `run ${message.val.name} ${toText(message.val.stdin)}`;
  }
}

function sent({ endpoint, target }: wire.Address, bytes: Uint8Array): Sent {
  return { endpoint, target, text: toText(bytes), bytes };
}

function lowered(headers: wire.Pairs): wire.Pairs {
  return headers.map(([name, value]) => [name.toLowerCase(), value]);
}

function label({ endpoint, target }: wire.Address): string {
  return `${endpoint} ${target}`.trimEnd();
}

function unreachable(to: wire.Address): never {
  throw new Failure("Unreachable", `nothing in the scene answers at ${label(to)}`);
}
