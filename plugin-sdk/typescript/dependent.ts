/** Objects of the output, with instructions for the host. */

import { fromBase64, toBase64, toBytes } from "./bytes.ts";
import type { Context } from "./context.ts";
import { Failure } from "./failure.ts";
import { parse, stringify } from "./json.ts";
import { type Kind, type KubeObject, at, groupOf, isMap } from "./object.ts";

export const INSTRUCTION = "output.trimtab.dev/";

/** How trimtab, kubectl, Helm, Argo CD and Flux tell which objects are theirs, as prefixes of labels and annotations. */
const MARKS = [
  "trimtab.dev/",
  "state.trimtab.dev/",
  INSTRUCTION,
  "kubectl.kubernetes.io/last-applied-configuration",
  "applyset.kubernetes.io/",
  "app.kubernetes.io/managed-by",
  "app.kubernetes.io/instance",
  "meta.helm.sh/",
  "argocd.argoproj.io/",
  "kustomize.toolkit.fluxcd.io/",
  "helm.toolkit.fluxcd.io/",
];

export interface Instructions {
  /** Paths that are set once, and then left to others. */
  ignoreFieldDrift?: readonly string[];
  /** Paths that are never set. */
  ignoreFields?: readonly string[];
  /** Atomic lists that are shared with others, member by member. */
  additiveMembers?: readonly string[];
  /** Holds it until these objects of the same output are ready. Each is the object, or its `Kind/name`. */
  after?: readonly (KubeObject | string)[];
  /** Holds it until all objects of lower stages are written. The default is 0, after which comes pruning. */
  stage?: number;
  /** Makes it stand for one run. It is never updated, and one from a run of another name is replaced. */
  run?: string;
  /** Neither creates, writes nor prunes it. */
  hold?: boolean;
  /** It can only make deletion rarer than the Reconciler has it. */
  deletionPolicy?: "Delete" | "WithParent" | "Retain";
}

/** A copy of the object with instructions for the host. Lists are added to those that it has. */
export function instruct(dependent: KubeObject, instructions: Instructions): KubeObject {
  const annotations = { ...dependent.metadata.annotations };
  for (const [name, value] of Object.entries(instructions)) {
    const key = INSTRUCTION + name.replace(/[A-Z]/g, "-$&").toLowerCase();
    if (Array.isArray(value)) {
      if (value.length > 0) annotations[key] = [annotations[key] ?? [], value.map(entry)].flat().join("\n");
    } else if (value != null) {
      annotations[key] = String(value);
    }
  }
  return { ...dependent, metadata: { ...dependent.metadata, annotations } };
}

function entry(value: KubeObject | string): string {
  if (typeof value === "string") return value;
  const { apiVersion, kind, metadata } = value;
  const qualified = [kind, groupOf(apiVersion)].filter(Boolean).join(".");
  return [qualified, metadata.namespace, metadata.name].filter(Boolean).join("/");
}

/** An object that the host neither creates, writes nor prunes, such as a Job that has run. */
export function held([apiVersion, kind]: Kind, name: string, namespace?: string): KubeObject {
  return instruct({ apiVersion, kind, metadata: { name, ...(namespace && { namespace }) } }, { hold: true });
}

/**
 * The content of a live object, by default under its name and in the parent's namespace. Its status, identity, owners
 * and finalizers stay behind, and so do the labels and annotations by which a tool would take the copy for its own.
 */
export function copyOf(live: KubeObject, { name, namespace }: { name?: string; namespace?: string } = {}): KubeObject {
  const copy = parse<KubeObject>(stringify({ ...live, status: undefined }));
  copy.metadata = {
    name: name ?? live.metadata.name,
    ...(namespace && { namespace }),
    labels: unmarked(live.metadata.labels),
    annotations: unmarked(live.metadata.annotations),
  };
  return copy;
}

function unmarked(map?: Record<string, string>): Record<string, string> {
  return Object.fromEntries(Object.entries(map ?? {}).filter(([key]) => !MARKS.some((mark) => key.startsWith(mark))));
}

const generated = new WeakMap<Context, [namespace: string | undefined, name: string, key: string][]>();

/** Puts a value that is made once into `secret`, and returns it. Later calls get the stored one, also after an edit. */
export function generateOnce(
  cx: Context,
  secret: KubeObject,
  key: string,
  make: () => string | Uint8Array,
): Uint8Array {
  const data = secret.data ?? {};
  if (secret.kind !== "Secret" || !isMap(data)) {
    throw new Failure("InvalidOutput", "only a Secret can hold a value that is generated once", { terminal: true });
  }
  const stored = at(
    cx.get(["v1", "Secret"], secret.metadata.name, secret.metadata.namespace || undefined),
    "data",
    key,
  );
  const value = typeof stored === "string" ? fromBase64(stored) : toBytes(make());
  secret.data = { ...data, [key]: toBase64(value) };
  // A call that has not seen the Secret yet must not replace the value.
  secret.metadata = instruct(secret, { generated: [key] } as Instructions).metadata;
  generated.set(cx, [...(generated.get(cx) ?? []), [secret.metadata.namespace, secret.metadata.name, key]]);
  return value;
}

/** Refuses an output that would remove a generated key from its Secret. `home` gives the parent's namespace. */
export function checkKeys(cx: Context, output: unknown[], home: () => unknown): void {
  for (const [namespace, name, key] of generated.get(cx) ?? []) {
    for (const one of output) {
      if (at(one, "kind") !== "Secret" || at(one, "metadata", "name") !== name) continue;
      if (["data", "stringData"].some((part) => at(one, part, key) != null)) continue;
      if (["hold", "patch"].some((flag) => at(one, "metadata", "annotations", INSTRUCTION + flag) === "true")) continue;
      if ((at(one, "metadata", "namespace") || home()) !== (namespace || home())) continue;
      const fault = `the output has Secret/${name} without its generated key "${key}"`;
      throw new Failure("InvalidOutput", `${fault}; return the object that generateOnce changed`, { terminal: true });
    }
  }
}
