/** Between text and bytes. */

import { kindOf } from "./json.ts";

/** Text becomes UTF-8. */
export function toBytes(content: string | Uint8Array): Uint8Array {
  if (typeof content === "string") return new TextEncoder().encode(content);
  if (content instanceof Uint8Array) return content;
  throw new TypeError(`expected a string or a Uint8Array, not ${kindOf(content)}`);
}

/** The bindings have globals of their own, so what they return fails `instanceof Uint8Array`. */
export function fromHost(bytes: Uint8Array): Uint8Array {
  return new Uint8Array(bytes);
}

export function toText(bytes: Uint8Array): string {
  return new TextDecoder().decode(bytes);
}

export function toBase64(bytes: Uint8Array): string {
  return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
}

export function fromBase64(text: string): Uint8Array {
  return Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
}

export function concat(first: Uint8Array, second: Uint8Array): Uint8Array {
  const both = new Uint8Array(first.length + second.length);
  both.set(first);
  both.set(second, first.length);
  return both;
}
