import assert from "node:assert/strict";
import { test } from "node:test";

import { type AdmissionRequest, type Context, Failure, type KubeObject } from "@trimtab/sdk";
import { Scene, type Setting, convert } from "@trimtab/sdk/testing";

const POD = ["v1", "Pod"] as const;
const parent = { metadata: { name: "p", namespace: "here" } };

function pod(name: string, namespace?: string, labels = {}): KubeObject {
  return { apiVersion: "v1", kind: "Pod", metadata: { name, namespace, labels } };
}

async function seen<T>(setting: Setting, look: (cx: Context) => T): Promise<T | undefined> {
  let result: T | undefined;
  await new Scene(parent, setting).reconcile((cx) => {
    result = look(cx);
    return [];
  });
  return result;
}

test("reads keep to their namespace, and are sorted", async () => {
  const setting = { references: [pod("c", "there"), pod("b", "here")], dependents: [pod("a")] };
  const cases: [(cx: Context) => (KubeObject | undefined)[], unknown[]][] = [
    [(cx) => cx.references(POD), ["b", "c"]],
    [(cx) => cx.dependents(POD), ["a"]],
    [(cx) => cx.find(POD, ""), ["a", "b"]],
    [(cx) => cx.find(POD, "", "*"), ["a", "b", "c"]],
    [(cx) => cx.find(["v2", "Pod"], ""), []],
    [(cx) => cx.select(POD, undefined), []],
    [(cx) => [cx.get(POD, "c"), cx.get(POD, "c", "there")], [undefined, "c"]],
  ];
  for (const [look, wanted] of cases)
    assert.deepEqual(
      (await seen(setting, look))?.map((one) => one?.metadata.name),
      wanted,
    );
});

test("selectors select, reject or fail as the host's do", async () => {
  const count = (selector: string) =>
    seen({ references: [pod("a", "here", { tier: "web" })] }, (cx) => cx.find(POD, selector).length);
  const json = (operator: string, values?: string[]) =>
    JSON.stringify({ matchExpressions: [{ key: "tier", operator, values }] });
  for (const text of [
    "",
    "{}",
    "tier",
    "!x",
    "tier == web",
    "x!=1",
    "tier in (db, web),!x",
    "tier notin (db)",
    json("Exists"),
  ]) {
    assert.equal(await count(text), 1, text);
  }
  for (const text of [
    "x",
    "toString",
    "!tier",
    "tier=db",
    "tier!=web",
    "tier notin (db,web)",
    "tier,x",
    json("In", ["db"]),
  ]) {
    assert.equal(await count(text), 0, text);
  }
  for (const text of [
    ",",
    "a,",
    "=b",
    "a in (b",
    "a within (b)",
    "a=b=c",
    "a b",
    "!",
    '{"tier": "web"}',
    json("In"),
    json("Is"),
  ]) {
    await assert.rejects(count(text), { reason: "InvalidQuery" }, text);
  }
});

test("the setting is what the context shows", async () => {
  const error = {
    group: "",
    kind: "Pod",
    namespace: "here",
    name: "a",
    reason: "ApplyFailed",
    message: "",
    current: true,
  };
  const cases: [Setting, (cx: Context) => unknown, unknown][] = [
    [{}, (cx) => [cx.cause(), cx.config(), cx.managed(), cx.keepsDependents()], ["Changed", {}, {}, false]],
    [{}, (cx) => [cx.now().toISOString(), cx.serverVersion()], ["2000-01-01T00:00:00.000Z", "v1.34.0"]],
    [{ cause: "Deleted", keepsDependents: true }, (cx) => [cx.cause(), cx.keepsDependents()], ["Deleted", true]],
    [{ config: { a: 1 }, managed: { b: 2 } }, (cx) => [cx.config(), cx.managed()], [{ a: 1 }, { b: 2 }]],
    [{ now: new Date(5) }, (cx) => cx.now().getTime(), 5],
    [{ assets: { note: "a" } }, (cx) => [...cx.asset("note")], [97]],
    [{ serves: [POD] }, (cx) => [cx.apiVersions(), cx.serves(POD), cx.serves(["v1", "Node"])], [["v1"], true, false]],
    [{ writeErrors: [{ kind: "Pod", name: "a" }] }, (cx) => cx.writeErrors(), [error]],
  ];
  for (const [setting, look, wanted] of cases) assert.deepEqual(await seen(setting, look), wanted);
  await assert.rejects(
    seen({}, (cx) => cx.asset("note")),
    { reason: "InvalidConfig", terminal: true },
  );
});

test("the effects are those of the last call, also if it fails", async () => {
  const scene = new Scene(parent);
  const failing = scene.reconcile((cx) => {
    cx.setStatus({ a: 1 });
    cx.setStatusOnSuccess({ b: 2 });
    cx.removeAnnotationOnSuccess("run");
    cx.setGauge("lag", 0.5, { z: "1", a: "2" });
    cx.event("Seen", "it", "Warning");
    cx.log("line");
    for (const delay of [Infinity, 1.5, 9]) cx.requeueAfter(delay);
    throw new Failure("No", "no");
  });
  await assert.rejects(failing, { reason: "No", terminal: false });
  assert.deepEqual(scene.effects, {
    parent: { status: { a: 1 } },
    statusOnSuccess: { b: 2 },
    removedAnnotations: ["run"],
    gauges: { 'lag{a="2",z="1"}': 0.5 },
    events: ["Warning Seen: it"],
    logs: ["line"],
    requeueAfter: 2,
    actions: [],
  });
  assert.equal((await scene.reconcile(() => ({ wait: "later" }))).wait, "later");
  assert.deepEqual(scene.effects.events, []);
});

test("finalize and the admission hooks can be called", async () => {
  const scene = new Scene(parent);
  assert.equal(await scene.finalize(() => undefined), "done");
  assert.notEqual(await scene.finalize(() => []), "done");
  await assert.rejects(
    scene.finalize(() => false),
    /must return a list/,
  );
  await assert.rejects(
    scene.validate(() => false),
    /returned false/,
  );
  await assert.rejects(
    scene.validate(() => new Failure("Denied", "no")),
    { reason: "Denied" },
  );
  const echo = (_: Context, { operation, object }: AdmissionRequest) => ({ [operation]: object.metadata.name });
  assert.deepEqual(await scene.mutate(echo, { operation: "DELETE" }), { DELETE: "p" });
});

test("a conversion changes only labels and annotations, and not the host's", async () => {
  const annotations = { "trimtab.dev/paused": "true" };
  const object = (apiVersion: string, metadata: object) => ({ apiVersion, kind: "A", metadata });
  const to = (result: unknown) =>
    convert(() => result, object("x/v1", { name: "a", labels: { a: "1" }, annotations }), "x/v2");
  assert.deepEqual(await to(object("x/v2", { annotations })), object("x/v2", { name: "a", annotations }));
  const cases: [unknown, RegExp][] = [
    [undefined, /must be an object/],
    [object("x/v1", {}), /apiVersion is not x\/v2/],
    [{ apiVersion: "x/v2", kind: "B" }, /another kind/],
    [object("x/v2", { finalizers: ["x"] }), /metadata.finalizers/],
    [object("x/v2", { labels: { a: 1 } }), /a map of texts/],
    [object("x/v2", {}), /trimtab.dev\/paused/],
    [object("x/v2", { labels: { "state.trimtab.dev/v1": "" } }), /state.trimtab.dev\/v1/],
  ];
  for (const [result, message] of cases) await assert.rejects(to(result), message);
});
