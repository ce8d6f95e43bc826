import assert from "node:assert/strict";
import { test } from "node:test";

import { Scene } from "@trimtab/sdk/testing";

import { reconcile } from "./plugin.ts";

const team = (name: string) => ({
  metadata: { name },
  spec: { members: [{ kind: "User", name: "ada" }], quota: { pods: 5 } },
});
const source = {
  apiVersion: "v1",
  kind: "Secret",
  metadata: { name: "pull-secret", namespace: "platform" },
  data: { a: "Yg==" },
};

test("a team gets its namespace, with all the rest inside", async () => {
  const output = await new Scene(team("shop"), { references: [source] }).reconcile(reconcile);
  assert.deepEqual(
    output.objects.map(({ kind, metadata }) => `${kind} ${metadata.namespace ?? metadata.name}`),
    ["Namespace", "ResourceQuota", "NetworkPolicy", "RoleBinding", "Secret"].map((kind) => `${kind} team-shop`),
  );
  assert.deepEqual(output.object("Secret", "pull-secret").data, source.data);
});

test("without the source, the copy stays and the members are still kept current", async () => {
  const output = await new Scene(team("shop")).reconcile(reconcile);
  assert.equal(output.object("Secret", "pull-secret").metadata.annotations?.["output.trimtab.dev/hold"], "true");
  assert.deepEqual(output.object("RoleBinding", "members").subjects, [
    { apiGroup: "rbac.authorization.k8s.io", kind: "User", name: "ada" },
  ]);
});

test("a name that no namespace can have is refused for good", async () => {
  for (const name of ["a.b", "a".repeat(59)]) {
    await assert.rejects(new Scene(team(name)).reconcile(reconcile), { reason: "InvalidName", terminal: true });
  }
});
