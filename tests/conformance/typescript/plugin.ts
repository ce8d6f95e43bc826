/** The conformance plugin. Those in the other languages do the same. */

import type { AdmissionRequest, Context, Kind, KubeObject, Output, Parent } from "@trimtab/sdk";
import { Failure, condition, conditionOf, copyOf, evictionOf, generateOnce } from "@trimtab/sdk";
import { held, instruct, patchOf, readiness } from "@trimtab/sdk";

interface Spec {
  mode?: string;
  text?: string;
  judge?: object[];
  source: KubeObject;
}

const CONFIG_MAP: Kind = ["v1", "ConfigMap"];
const SECRET: Kind = ["v1", "Secret"];

const names = (objects: KubeObject[]) => objects.map((object) => object.metadata.name);

function configMap(name: string, text: string | undefined): KubeObject {
  return { apiVersion: "v1", kind: "ConfigMap", metadata: { name }, data: { text: text ?? null } };
}

function failureOf(attempt: () => unknown): Failure | undefined {
  try {
    attempt();
    return undefined;
  } catch (error) {
    if (error instanceof Failure) return error;
    throw error;
  }
}

// The parent has no type of its own, so that the build leaves the tests' CRD as it is.
export function reconcile(cx: Context, parent: KubeObject): Output | undefined {
  const spec = parent.spec as Spec;
  const text = spec.text ?? "";
  switch (spec.mode) {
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
    case "spin":
      cx.watchdog(50, "spinning");
      for (;;);
    case "tour":
      return tour(cx, spec);
    case "generate":
      return generate(cx);
    case "refused":
      return refused(cx);
    case "patch":
      return patch(cx);
    case "request":
      return request(cx, text);
  }
  cx.log("logged", "warning");
  cx.event("Noted", text, "Warning");
  cx.setStatus({
    seen: {
      dependents: names(cx.dependents(CONFIG_MAP)),
      references: names(cx.references(SECRET)),
      config: cx.config(),
      cause: cx.cause(),
      got: ["a", "absent"].map((name) => cx.get(CONFIG_MAP, name) !== undefined),
      found: names(cx.find(SECRET, "tier=web")),
      selected: [undefined, {}, { matchLabels: { tier: "web" } }].map((one) => names(cx.select(SECRET, one))),
      undeclared: failureOf(() => cx.get(["v1", "Service"], "a"))?.reason ?? null,
    },
  });
  const first = configMap("a", spec.text);
  const second = instruct(configMap("b", spec.text), { ignoreFieldDrift: ["data.text"], after: [first] });
  return spec.mode === "prune" ? [first] : [first, second];
}

function tour(cx: Context, { judge = [], source }: Spec): Output {
  const instructed = instruct(configMap("i", "x"), {
    ignoreFieldDrift: ["data.a", "data.b"],
    ignoreFields: ["data.c"],
    additiveMembers: ["metadata.finalizers"],
    after: [held(["batch/v1", "Job"], "migrate")],
    stage: -2,
    run: "first",
    deletionPolicy: "WithParent",
  });
  const found = ["Good", "Bad", "Absent"].map((type) => conditionOf(source, type));
  cx.setStatus({
    conditions: [condition("Toured", true, "Done", "all was seen")],
    seen: {
      asset: new TextDecoder().decode(cx.asset("note")),
      noAsset: failureOf(() => cx.asset("absent"))?.reason ?? null,
      keepsDependents: cx.keepsDependents(),
      version: cx.serverVersion().startsWith("v1."),
      apps: cx.apiVersions().includes("apps/v1"),
      serves: [cx.serves(["apps/v1", "Deployment"]), cx.serves(["apps/v1", "Nothing"])],
      readiness: judge.map(readiness).map(({ state, why }) => (why ? `${state}: ${why}` : state)),
      condition: found.map((one) => (one ? one.status === "True" : null)),
      copy: copyOf(source, { name: "copy", namespace: "elsewhere" }),
      instructed: instructed.metadata.annotations,
      held: held(["batch/v1", "Job"], "done"),
    },
  });
  cx.setStatusOnSuccess({ succeeded: true });
  cx.removeAnnotationOnSuccess("example.com/trigger");
  cx.setGauge("conformance", 1.5, { part: "tour" });
  cx.event("Toured", "normally");
  return [];
}

function generate(cx: Context): Output {
  const secret = { apiVersion: "v1", kind: "Secret", metadata: { name: "generated" } };
  const value = generateOnce(cx, secret, "the.key", () => cx.random(16));
  cx.setStatus({ seen: { length: value.length } });
  return [secret];
}

function refused(cx: Context): Output {
  cx.setStatus({ seen: { errors: cx.writeErrors().map((one) => [one.kind, one.name, one.reason, one.current]) } });
  return [configMap("Bad", "x")];
}

function patch(cx: Context): Output {
  const first = configMap("first", "x");
  const [secret, pod] = [cx.get(SECRET, "other"), cx.get(["v1", "Pod"], "victim")];
  const labelled =
    secret && instruct(patchOf(secret, { metadata: { labels: { patched: "yes" } } }), { after: [first] });
  return [first, labelled, pod && evictionOf(pod)].filter((one) => one !== undefined);
}

function request(cx: Context, text: string): Output {
  const [api, shell] = [cx.endpoint("api"), cx.endpoint("shell").at("db-0")];
  const looked = api.http("GET", "/look", { headers: { "x-asked": "yes" } }).query();
  const done = api.http("POST", "/do", { json: { n: 1 } }).act();
  const line = cx.endpoint("line").at("db-0").connection();
  line.query("PING\n");
  const pong = line.readLine();
  line.act("SET\n");
  const stored = line.readLine();
  const [status, copied] = [shell.command("status").query(), shell.command("copy", text).act()];
  const refusal = failureOf(() => done.success());
  cx.setStatus({
    seen: {
      looked: [looked.status, looked.header("x-answered") ?? null, looked.json()],
      done: refusal ? [refusal.reason, refusal.terminal] : null,
      lines: [pong, stored],
      status: [status.code, status.stdout, status.stderr],
      copied: copied.stdout,
      ungranted: failureOf(() => cx.endpoint("absent").http("GET", "/").query())?.reason ?? null,
    },
  });
  return [];
}

export async function finalize(cx: Context, parent: Parent) {
  return parent.spec.mode === "release" ? undefined : [configMap("a", cx.cause())];
}

export function validate(_: Context, { object, operation }: AdmissionRequest<Partial<Parent>>) {
  if (object.spec?.mode === "deny") throw new Failure("Denied", `no ${operation}`);
}

export const mutate = () => ({ spec: { mutated: true } });

export function convert(object: Partial<Parent>, apiVersion: string) {
  if (object.spec?.mode === "deny") throw new Failure("Denied", `no ${apiVersion}`);
  return { ...object, apiVersion, spec: object.spec && { ...object.spec, convertedTo: apiVersion } };
}
