/** What the output can do to objects that the parent does not own. */

import { INSTRUCTION } from "./dependent.ts";
import { Failure } from "./failure.ts";
import { type KubeObject, type Metadata, isMap } from "./object.ts";

interface Fields {
  metadata?: Partial<Metadata>;
  [field: string]: unknown;
}

/**
 * Fields to keep on an object that the plugin has read, within the `writable` of its reference. They are withdrawn once
 * the output no longer has them. The only instruction that it takes is `after`.
 */
export function patchOf(object: KubeObject, fields: Fields): KubeObject {
  if (!isMap(fields) || !isMap(fields.metadata ?? {})) {
    throw new Failure("InvalidOutput", "the fields of a patch, and their metadata, must be maps", { terminal: true });
  }
  return aimed("patch", object, fields);
}

/** The eviction of a pod that the plugin has read, which its reference must make `evictable`. */
export function evictionOf({ metadata }: { metadata: Metadata }): KubeObject {
  return aimed("evict", { apiVersion: "v1", kind: "Pod", metadata }, {});
}

/** The UID keeps it from a later object of the same name. */
function aimed(instruction: string, object: KubeObject, fields: Fields): KubeObject {
  const { name, namespace, uid } = object.metadata;
  const annotations = { ...fields.metadata?.annotations, [INSTRUCTION + instruction]: "true" };
  const metadata = { ...fields.metadata, name, namespace, uid, annotations };
  return { ...fields, apiVersion: object.apiVersion, kind: object.kind, metadata };
}
