import assert from "node:assert/strict";
import { test } from "node:test";

import { Scene } from "@trimtab/sdk/testing";

import { reconcile } from "./plugin.ts";

test("greets by name", async () => {
  const scene = new Scene({ metadata: { name: "a" }, spec: { who: "you" } });
  const output = await scene.reconcile(reconcile);
  assert.deepEqual(output.object("ConfigMap", "a").data, { greeting: "Hello, you!" });
});
