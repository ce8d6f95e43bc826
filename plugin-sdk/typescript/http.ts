/** Requests and answers over HTTP, for endpoints and external resources alike. */

import { fromHost, toBytes, toText } from "./bytes.ts";
import { Failure } from "./failure.ts";
import { kindOf, parse, stringify } from "./json.ts";
import type * as wire from "./wire.ts";

/** `json` sets the content type too. Headers for routing, framing and credentials are the host's. */
export type HttpContent = { headers?: Record<string, string> } & (
  { json: unknown; body?: never } | { body?: string | Uint8Array; json?: never }
);

export function httpRequest(method: string, path: string, content: HttpContent = {}): wire.HttpRequest {
  const headers = Object.entries(content.headers ?? {});
  if (!("json" in content)) return { method, path, headers, body: toBytes(content.body ?? "") };
  if (!headers.some(([name]) => name.toLowerCase() === "content-type"))
    headers.push(["content-type", "application/json"]);
  return { method, path, headers, body: toBytes(stringify(content.json)) };
}

/** An answer, whatever its status. */
export class HttpResponse {
  readonly status: number;
  /** With names in lower case. */
  readonly headers: wire.Pairs;
  readonly body: Uint8Array;

  constructor({ status, headers, body }: wire.HttpResponse) {
    this.status = status;
    this.headers = headers;
    this.body = fromHost(body);
  }

  /** The first of this name. */
  header(name: string): string | undefined {
    return this.headers.find(([found]) => found === name.toLowerCase())?.[1];
  }

  /** Throws unless the status is 2xx: for good with 400 or 422, and otherwise to be retried. */
  success(): this {
    if (this.status >= 200 && this.status < 300) return this;
    const terminal = this.status === 400 || this.status === 422;
    const message = `the service answered ${this.status}: ${toText(this.body)}`;
    throw new Failure(terminal ? "Refused" : "RequestFailed", message, { terminal });
  }

  /** The body of a success. */
  text(): string {
    return toText(this.success().body);
  }

  /** The body of a success. */
  json<T = Record<string, unknown>>(): T {
    return parse(this.text());
  }
}

/** Makes text fit for one segment of a path, or one value of a query or form. */
export function encode(text: string): string {
  // A request for `/things/undefined` gets a 404, which would pass for "there is none".
  if (typeof text !== "string") throw new TypeError(`encode takes a string, not ${kindOf(text)}`);
  return encodeURIComponent(text).replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
}
