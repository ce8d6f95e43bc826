/** Queries and actions. A call may be repeated at any point, so query first, and act only on a difference. */

import { concat, fromHost, toBytes, toText } from "./bytes.ts";
import { Failure } from "./failure.ts";
import { type HttpContent, HttpResponse, httpRequest } from "./http.ts";
import type * as wire from "./wire.ts";

type How = keyof wire.Requests;
type Send = (how: How, to: wire.Address, message: wire.Message) => wire.Answer;
type Answers = { [Answer in wire.Answer as Answer["tag"]]: Answer["val"] };

/** A request that has yet to be sent. Any status or exit code is an answer. */
export interface Unsent<Answer> {
  /** Only reads, and is sent in previews too. */
  query(): Answer;
  /** Has effects. A preview lists it, and ends the call. */
  act(): Answer;
}

/** How a command has ended. */
export interface Exit {
  code: number;
  stdout: string;
  stderr: string;
  /** For output that is not UTF-8. */
  bytes: { stdout: Uint8Array; stderr: Uint8Array };
}

/** One of the Reconciler's `external.endpoints`. */
export class Endpoint {
  readonly #address: wire.Address;
  readonly #send: Send;

  constructor(address: wire.Address, send: Send) {
    this.#address = address;
    this.#send = send;
  }

  /** In the pod or Service of this name, or `namespace/name`. It must descend from the parent. */
  at(target: string): Endpoint {
    return new Endpoint({ ...this.#address, target }, this.#send);
  }

  /** Text from a parent goes into a path through `encode`. */
  http(method: string, path: string, content?: HttpContent): Unsent<HttpResponse> {
    const message = { tag: "http", val: httpRequest(method, path, content) } as const;
    return unsent((how) => new HttpResponse(expected("http", this.#send(how, this.#address, message))));
  }

  /** One of the endpoint's `commands`. */
  command(name: string, stdin: string | Uint8Array = ""): Unsent<Exit> {
    const message = { tag: "run", val: { name, stdin: toBytes(stdin) } } as const;
    return unsent((how) => {
      const { code, stdout, stderr } = expected("exited", this.#send(how, this.#address, message));
      const bytes = { stdout: fromHost(stdout), stderr: fromHost(stderr) };
      return { code, stdout: toText(stdout), stderr: toText(stderr), bytes };
    });
  }

  /** A call has one connection to each pod or Service of an endpoint. */
  connection(): Connection {
    return new Connection((how, message) => fromHost(expected("bytes", this.#send(how, this.#address, message))));
  }
}

/** A TCP or TLS connection. It opens with its first use and closes with the call. */
export class Connection {
  readonly #send: (how: How, message: wire.Message) => Uint8Array;
  #unread: Uint8Array = new Uint8Array();

  constructor(send: (how: How, message: wire.Message) => Uint8Array) {
    this.#send = send;
  }

  /** Writes bytes that change nothing. The host cannot check that. */
  query(content: string | Uint8Array): void {
    this.#send("query", { tag: "write", val: toBytes(content) });
  }

  /** Writes bytes that have effects. */
  act(content: string | Uint8Array): void {
    this.#send("act", { tag: "write", val: toBytes(content) });
  }

  /** The next bytes to arrive, or none at the end of the stream. */
  read(): Uint8Array {
    return this.#unread.length > 0 ? this.#take(this.#unread.length) : this.#send("query", { tag: "read" });
  }

  /** Throws if the stream ends first. */
  readExactly(count: number): Uint8Array {
    if (!Number.isInteger(count) || count < 0) throw new RangeError(`cannot read ${count} bytes`);
    while (this.#unread.length < count) this.#receive();
    return this.#take(count);
  }

  /** With its `\n`. Throws if the stream ends first. */
  readLine(): string {
    const newline = "\n".charCodeAt(0);
    while (!this.#unread.includes(newline)) this.#receive();
    return toText(this.#take(this.#unread.indexOf(newline) + 1));
  }

  #receive(): void {
    const more = this.#send("query", { tag: "read" });
    if (more.length === 0) throw new Failure("Unreachable", "the connection closed before the answer was complete");
    this.#unread = concat(this.#unread, more);
  }

  #take(count: number): Uint8Array {
    const taken = this.#unread.slice(0, count);
    this.#unread = this.#unread.subarray(count);
    return taken;
  }
}

function unsent<Answer>(send: (how: How) => Answer): Unsent<Answer> {
  return { query: () => send("query"), act: () => send("act") };
}

function expected<Tag extends keyof Answers>(tag: Tag, answer: wire.Answer): Answers[Tag] {
  if (answer.tag !== tag) throw new Failure("Unreachable", "the answer does not fit the request");
  return answer.val as Answers[Tag];
}
