import { Failure } from "../failure.ts";
import { conversion } from "../hooks.ts";
import { parse, stringify } from "../json.ts";
import { type KubeObject, type Metadata, at, isMap } from "../object.ts";

const MAY_CHANGE = ["labels", "annotations"];

/** Calls `convert`, and holds its result to the host's rules for `apiVersion`, `kind` and `metadata`. */
export async function convert<P>(
  hook: (object: P, apiVersion: string) => unknown,
  object: object,
  apiVersion: string,
): Promise<KubeObject> {
  const json = stringify(object);
  const [original, converted] = [
    parse<KubeObject>(json),
    parse<KubeObject>(conversion(await hook(parse(json), apiVersion))),
  ];
  if (converted.apiVersion !== apiVersion) refuse(`the result's apiVersion is not ${apiVersion}`);
  if (converted.kind !== original.kind) refuse("the result has another kind");
  return { ...converted, metadata: convertedMetadata(original.metadata ?? {}, converted.metadata ?? {}) };
}

/** The result's own labels and annotations, and the rest as it was. */
function convertedMetadata(before: Metadata, after: Metadata): Metadata {
  for (const [key, value] of Object.entries(after)) {
    if (!MAY_CHANGE.includes(key) && value !== null && !isSame(before[key], value)) {
      refuse(`it changes metadata.${key}, and only labels and annotations may change`);
    }
  }
  for (const name of MAY_CHANGE) {
    const map = after[name] ?? {};
    if (!isMap(map) || Object.values(map).some((value) => typeof value !== "string")) {
      refuse(`metadata.${name} must be a map of texts`);
    }
    for (const key of [...Object.keys(before[name] ?? {}), ...Object.keys(map)]) {
      if (/^([^/]*\.)?trimtab\.dev\//.test(key) && at(before, name, key) !== map[key]) {
        refuse(`it changes ${key} in metadata.${name}, which is for the host`);
      }
    }
  }
  return parse(
    stringify({ ...before, labels: after.labels ?? undefined, annotations: after.annotations ?? undefined }),
  );
}

function isSame(a: unknown, b: unknown): boolean {
  if (Array.isArray(a) && Array.isArray(b))
    return a.length === b.length && a.every((item, index) => isSame(item, b[index]));
  return isMap(a) && isMap(b) ? Object.keys({ ...a, ...b }).every((key) => isSame(a[key], b[key])) : a === b;
}

function refuse(fault: string): never {
  throw new Failure("InvalidConversion", fault, { terminal: true });
}
