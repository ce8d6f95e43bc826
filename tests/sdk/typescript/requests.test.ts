import assert from "node:assert/strict";
import { test } from "node:test";

import { ABSENT, type Context, encode } from "@trimtab/sdk";
import { Scene } from "@trimtab/sdk/testing";

import { Connection } from "../../../plugin-sdk/typescript/endpoint.ts";
import { external } from "../../conformance/typescript/external/plugin.ts";

test("a scene answers each kind of request, and lists only the actions", async () => {
  const scene = new Scene(
    {},
    {
      service: ({ headers, text }) => ({ headers: { "X-Type": headers["content-type"] ?? "none" }, body: text }),
      listener: ({ target, text }) => `${target} ${text}`,
      commands: ({ name, text }) => ({ code: 3, stdout: text, stderr: name }),
    },
  );
  await scene.reconcile((cx) => {
    const [api, pod] = [cx.endpoint("api"), cx.endpoint("db").at("db-0")];
    assert.equal(api.http("GET", "/").query().header("X-Type"), "none");
    const put = api.http("PUT", "/a", { json: { n: 1 } }).act();
    assert.deepEqual([put.header("x-type"), put.json()], ["application/json", { n: 1 }]);
    const line = pod.connection();
    line.query("PING\n");
    line.act("SET\n");
    assert.deepEqual([line.readLine(), line.readLine(), line.read().length], ["db-0 PING\n", "db-0 SET\n", 0]);
    const { code, stdout, stderr } = pod.command("copy", "é").act();
    assert.deepEqual([code, stdout, stderr], [3, "é", "copy"]);
    return [];
  });
  assert.deepEqual(scene.effects.actions, ['api: PUT /a {"n":1}', "db db-0: write SET", "db db-0: run copy é"]);
});

test("what nothing answers is unreachable", async () => {
  const hooks: ((cx: Context) => unknown)[] = [
    (cx) => cx.endpoint("a").http("GET", "/").query(),
    (cx) => cx.endpoint("a").command("b").act(),
    (cx) => cx.endpoint("a").connection().query("b"),
  ];
  for (const hook of hooks) await assert.rejects(new Scene({}).reconcile(hook), { reason: "Unreachable" });
});

test("a connection joins what arrives in pieces, and takes no part for the whole", () => {
  const pieces = [...new TextEncoder().encode("é\nabc")].map((byte) => Uint8Array.of(byte));
  const connection = new Connection(() => pieces.shift() ?? new Uint8Array());
  assert.equal(connection.readLine(), "é\n");
  assert.deepEqual([...connection.readExactly(2)], [97, 98]);
  assert.throws(() => connection.readLine(), { reason: "Unreachable" });
  assert.deepEqual([...connection.read()], [99]);
});

test("only a 404 means that there is no resource", async () => {
  const observe = (status: number, json: unknown = { name: "a/b" }) => {
    const service = ({ path }: { path: string }) => (path === "/monitors/a%2Fb" ? { status, json } : undefined);
    return new Scene({ spec: { name: "a/b" } }, { service }).external(external).observe();
  };
  assert.equal(await observe(404), ABSENT);
  assert.deepEqual(await observe(200), { spec: { name: "a/b" }, status: null });
  await assert.rejects(observe(200, null), /must return \{ spec \}/);
  for (const [status, reason, terminal] of [
    [400, "Refused", true],
    [422, "Refused", true],
    [302, "RequestFailed", false],
  ] as const) {
    await assert.rejects(observe(status), { reason, terminal });
  }
  for (const slip of [undefined, null, false]) {
    await assert.rejects(new Scene({}).external({ ...external, observe: () => slip as never }).observe(), /or ABSENT/);
  }
});

test("an external resource's other hooks get the parent as their target", async () => {
  const sent: string[] = [];
  const service = ({ method, path, text }: Record<"method" | "path" | "text", string>) => {
    sent.push(`${method} ${path} ${text}`);
    return {};
  };
  const hooks = new Scene({ spec: { name: "a" } }, { service }).external(external);
  assert.equal(await hooks.create(), null);
  await hooks.update({});
  await hooks.delete();
  assert.deepEqual(sent, ['POST /monitors {"name":"a"}', 'PUT /monitors/a {"name":"a"}', "DELETE /monitors/a "]);
});

test("encode leaves only unreserved characters, and takes only text", () => {
  assert.equal(encode("a-._~/ é!*"), "a-._~%2F%20%C3%A9%21%2A");
  assert.throws(() => encode(undefined as never), /not undefined/);
});
