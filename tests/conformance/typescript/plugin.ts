/** The conformance plugin. Those in the other languages do the same. */

import { type AdmissionRequest, type Context, Failure, type KubeObject, type Parent, instruct } from "@trimtab/sdk";

type Probe = Parent<{ mode?: string; text: string }>;

const CONFIG_MAP = ["v1", "ConfigMap"] as const;
const configMap = (name: string, text: string) => ({ apiVersion: "v1", kind: "ConfigMap", metadata: { name }, data: { text } });
const names = (objects: KubeObject[]) => objects.map((object) => object.metadata.name);

function refusal(cx: Context) {
  try {
    cx.get(["v1", "Pod"], "a");
  } catch (error) {
    return (error as Failure).reason;
  }
}

export function reconcile(cx: Context, { spec: { mode, text } }: Probe) {
  switch (mode) {
    case "fail":
      throw new Failure("Refused", text, { terminal: true });
    case "crash":
      throw new RangeError(text);
    case "forget":
      return;
    case "wait":
      return { wait: text };
    case "chance":
      cx.setStatus({ seen: { now: Math.floor(cx.now().getTime() / 1000), random: [...cx.random(8)] } });
      return [];
    case "count":
      cx.setStatus({ count: Math.min(3, (cx.managed<{ status?: { count?: number } }>().status?.count ?? 0) + 1) });
      cx.requeueAfter(100);
      return [];
  }
  cx.log("logged", "warning");
  cx.event("Noted", text, "Warning");
  cx.setStatus({
    seen: {
      dependents: names(cx.dependents(CONFIG_MAP)),
      references: names(cx.references(["v1", "Secret"])),
      config: cx.config(),
      cause: cx.cause(),
      got: ["a", "absent"].map((name) => cx.get(CONFIG_MAP, name) !== undefined),
      found: names(cx.find(["v1", "Secret"], "tier=web")),
      selected: [undefined, {}, { matchLabels: { tier: "web" } }].map((one) => names(cx.select(["v1", "Secret"], one))),
      undeclared: refusal(cx),
    },
  });
  const second = instruct(configMap("b", text), { ignoreFieldDrift: ["data.text"], after: ["ConfigMap/a"] });
  return [configMap("a", text), ...(mode === "prune" ? [] : [second])];
}

export async function finalize(cx: Context, parent: Probe) {
  return parent.spec.mode === "release" ? undefined : [configMap("a", cx.cause())];
}

export function validate(_: Context, request: AdmissionRequest<Probe>) {
  if (request.object.spec.mode === "deny") throw new Failure("Denied", `no ${request.operation}`);
}

export const mutate = () => ({ spec: { mutated: true } });
