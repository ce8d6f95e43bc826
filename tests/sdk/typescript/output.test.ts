import assert from "node:assert/strict";
import { test } from "node:test";
import { runInNewContext } from "node:vm";

import { type Context, type KubeObject, copyOf, evictionOf, generateOnce, held, instruct, patchOf } from "@trimtab/sdk";
import { Scene } from "@trimtab/sdk/testing";

import { context } from "../../../plugin-sdk/typescript/context.ts";
import { FakeHost } from "../../../plugin-sdk/typescript/testing/host.ts";

const secret = (fields = {}): KubeObject => ({ apiVersion: "v1", kind: "Secret", metadata: { name: "db" }, ...fields });
const pod = {
  apiVersion: "v1",
  kind: "Pod",
  metadata: { name: "db-0", namespace: "shop", uid: "1", labels: { a: "b" } },
};

test("instructions become annotations, and lists add up", () => {
  const once = instruct(secret(), { ignoreFields: ["a"], after: [], run: undefined, stage: 0 });
  const twice = instruct(once, { ignoreFields: ["b"], after: ["Job/x", held(["batch/v1", "Job"], "y"), pod] });
  assert.deepEqual(once.metadata.annotations, {
    "output.trimtab.dev/ignore-fields": "a",
    "output.trimtab.dev/stage": "0",
  });
  assert.deepEqual(twice.metadata.annotations, {
    "output.trimtab.dev/ignore-fields": "a\nb",
    "output.trimtab.dev/stage": "0",
    "output.trimtab.dev/after": "Job/x\nJob.batch/y\nPod/shop/db-0",
  });
});

test("a copy has the content, and shares nothing with its source", () => {
  const metadata = {
    name: "a",
    namespace: "x",
    uid: "1",
    labels: { team: "t", "trimtab.dev/reconciler": "r" },
    finalizers: ["f"],
  };
  const live = secret({ metadata, unknown: { kept: true }, status: {} });
  const copy = copyOf(live);
  assert.deepEqual(
    copy,
    secret({ metadata: { name: "a", labels: { team: "t" }, annotations: {} }, unknown: { kept: true } }),
  );
  assert.notEqual(copy.unknown, live.unknown);
});

test("patches and evictions are aimed at one object", async () => {
  const output = await new Scene({}).reconcile(() => [
    patchOf(pod, { metadata: { name: "other" }, spec: { a: 1 } }),
    evictionOf(pod),
  ]);
  const metadata = { name: "db-0", namespace: "shop", uid: "1", annotations: { "output.trimtab.dev/patch": "true" } };
  assert.deepEqual(output.patches, [{ apiVersion: "v1", kind: "Pod", metadata, spec: { a: 1 } }]);
  assert.deepEqual(output.evictions, ["db-0"]);
});

test("a value is generated only while none is stored", async () => {
  const hook = (cx: Context) => {
    const made = secret();
    generateOnce(cx, made, "constructor", () => "new");
    return [made];
  };
  const cases: [KubeObject[], string][] = [
    [[], "bmV3"],
    [[secret({ data: { other: "eA==" } })], "bmV3"],
    [[secret({ data: { constructor: "/wA=" } })], "/wA="],
    [[secret({ data: { constructor: "" } })], ""],
  ];
  for (const [dependents, wanted] of cases) {
    const { data, metadata } = (await new Scene({}, { dependents }).reconcile(hook)).object("Secret", "db");
    assert.deepEqual(data, { constructor: wanted });
    assert.deepEqual(metadata.annotations, { "output.trimtab.dev/generated": "constructor" });
  }
  await assert.rejects(new Scene({}, { unreadable: [["v1", "Secret"]] }).reconcile(hook), { reason: "Unavailable" });
});

test("an output cannot remove a generated key", async () => {
  const call = (output: KubeObject) =>
    new Scene({ metadata: { namespace: "home" } }).reconcile(async (cx) => {
      generateOnce(cx, secret(), "k", () => "new");
      return [output];
    });
  const within = (namespace: string) => secret({ metadata: { name: "db", namespace } });
  for (const output of [secret(), within("home")]) {
    const message = /Secret\/db without its generated key "k"/;
    await assert.rejects(call(output), { reason: "InvalidOutput", terminal: true, message });
  }
  for (const output of [within("other"), held(["v1", "Secret"], "db"), secret({ stringData: { k: "new" } })]) {
    assert.deepEqual((await call(output)).objects, [output]);
  }
});

test("bytes from the bindings' own globals are this one's Uint8Array", () => {
  const foreign = () => runInNewContext("Uint8Array.of(1)") as Uint8Array;
  const host = Object.assign(new FakeHost({}, {}), { random: foreign, asset: foreign });
  const cx = context(host, host.requests);
  assert.deepEqual([cx.random(1), cx.asset("a")], [Uint8Array.of(1), Uint8Array.of(1)]);
});

test("no slip passes for an output", async () => {
  const cases: [(cx: Context) => unknown, RegExp][] = [
    [() => undefined, /must return a list of objects or \{ wait \}, not undefined/],
    [() => secret(), /not an Object/],
    [() => [secret(), undefined], /item 1 of the output must be an object, not undefined/],
    [() => new Array(1), /item 0/],
    [() => [[secret()]], /not an Array/],
    [() => [Promise.resolve(secret())], /is a Promise/],
    [() => [secret({ replicas: NaN })], /the field replicas is NaN/],
    [() => [secret({ data: new Map([["a", "b"]]) })], /the field data is a Map/],
    [(cx) => cx.setStatus(undefined as never), /must be an object, not undefined/],
    [(cx) => cx.select(["v1", "Pod"], { matchLabels: { app: undefined } }), /label app is undefined/],
    [(cx) => cx.requeueAfter(NaN), /NaN/],
    [(cx) => cx.random(NaN), /NaN random bytes/],
    [(cx) => generateOnce(cx, secret(), "a", () => undefined as never), /a string or a Uint8Array, not undefined/],
    [(cx) => generateOnce(cx, pod, "a", () => "b"), /only a Secret/],
    [() => patchOf(pod, undefined as never), /must be maps/],
  ];
  for (const [hook, message] of cases) await assert.rejects(new Scene({}).reconcile(hook), message);
});

test("a large integer is as exact as this Node.js can read it", async () => {
  const [large, isExact] = [2n ** 53n + 1n, "rawJSON" in JSON];
  const parent = secret({ numbers: [large, -large, 2 ** 53 - 1, 1e21, String(large)] });
  const output = await new Scene(parent).reconcile((_, live: KubeObject) => [copyOf(live)]);
  const ends = isExact ? [large, -large] : [2 ** 53, -(2 ** 53)];
  assert.deepEqual(output.object("Secret", "db").numbers, [...ends, 2 ** 53 - 1, 1e21, String(large)]);
});
