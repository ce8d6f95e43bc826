/** JSON that loses nothing silently. An integer that a `number` cannot hold is read as a `bigint`. */

const LONG_NUMBER = /[:,[]\s*-?\d{16}/;
const { rawJSON } = JSON as { rawJSON?: (text: string) => unknown };

export function parse<T>(text: string): T {
  // A reviver costs a call for each value.
  return JSON.parse(text, LONG_NUMBER.test(text) ? exact : undefined) as T;
}

function exact(_: string, value: unknown, { source = "" }: { source?: string } = {}): unknown {
  return typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;
}

/** What to give `JSON.stringify` in place of a `bigint`. Node.js 20 can only round it. */
export function digits(value: bigint): unknown {
  return rawJSON ? rawJSON(String(value)) : Number(value);
}

/** Refuses what `JSON.stringify` would write as `null` or `{}`, since either removes fields. */
export function stringify(value: unknown): string {
  try {
    const text = JSON.stringify(value);
    if (!text.includes("null") && !text.includes("{}")) return text;
  } catch {
    // The slower way takes a `bigint`, and repeats any other error.
  }
  return JSON.stringify(value, checked);
}

function checked(key: string, value: unknown): unknown {
  if (typeof value === "bigint") return digits(value);
  const isLost =
    typeof value === "number"
      ? !Number.isFinite(value)
      : value instanceof Promise || value instanceof Map || value instanceof Set;
  if (isLost || (key === "" && (value === undefined || typeof value === "function"))) {
    throw new TypeError(`${key ? `the field ${key}` : "the value"} is ${kindOf(value)}, which JSON cannot hold`);
  }
  return value;
}

/** For messages. It never shows a text, which may be a secret. */
export function kindOf(value: unknown): string {
  if (value == null || typeof value === "number" || typeof value === "boolean") return String(value);
  const name = typeof value === "object" ? (value.constructor?.name ?? "Object") : typeof value;
  return `${/^[aeio]/i.test(name) ? "an" : "a"} ${name}`;
}
