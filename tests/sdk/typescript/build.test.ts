import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";

import { rolldown } from "rolldown";

import { bundling } from "../../../plugin-sdk/build/typescript/bundle.mjs";
import { checkedProject } from "../../../plugin-sdk/build/typescript/project.mjs";
import { project } from "./project.ts";

const write = project();

test("hooks are found however they are exported", () => {
  const folder = write({
    "other.ts": "export const mutate = () => ({}); export type convert = string;",
    "plugin.ts":
      'export * from "./other.ts"; const f = () => []; export { f as reconcile, f as helper }; // export validate',
  });
  assert.deepEqual([...checkedProject(folder).hooks.keys()].sort(), ["mutate", "reconcile"]);
});

test("a project that cannot be a plugin is refused", () => {
  const cases: [string, RegExp][] = [
    ["export const reconcile: string = 1;", /plugin\.ts\(1,14\): error TS2322/],
    [
      "export const reconcile = () => [];\nexport function finalize(a: boolean) { if (a) return []; }",
      /Not all code paths/,
    ],
    ["export const reconciles = () => [];", /must export either `reconcile` or/],
    ["export const external = {}, finalize = () => [];", /takes the place of `finalize`/],
  ];
  for (const [source, message] of cases) assert.throws(() => checkedProject(write({ "plugin.ts": source })), message);
});

test("only what can run in a call is bundled", async () => {
  write({
    "node_modules/files/index.js": 'module.exports = require("fs");',
    "node_modules/addon/index.js": 'module.exports = require("./build/addon.node");',
    "node_modules/@a/loader/index.js": 'module.exports = require("path");',
    "node_modules/@a/loader/binding.gyp": "{}",
    "node_modules/events/index.js": 'module.exports = "a package with the name of a built-in";',
  });
  const bundle = async (id: string) => {
    const cwd = write({
      "plugin.ts": `export * as used from "${id}";`,
      ".trimtab/entry.ts": 'export * from "../plugin.ts";',
    });
    const options = bundling(cwd, join(cwd, ".trimtab/places.json"));
    const build = await rolldown({ ...options, cwd, input: "./.trimtab/entry.ts", platform: "neutral" });
    return (await build.generate()).output[0].code;
  };
  assert.match(await bundle("events"), /a package with the name/);
  const cases: [string, RegExp][] = [
    ["node:fs", /plugin\.ts imports node:fs, which a plugin lacks/],
    ["files", /the package files imports fs/],
    ["addon", /the package addon has native code/],
    ["@a/loader", /the package @a\/loader has native code/],
    ["missing", /plugin\.ts imports missing, which cannot be found/],
  ];
  for (const [id, message] of cases) await assert.rejects(bundle(id), message);
});
