import assert from "node:assert/strict";
import { test } from "node:test";

import { checkedProject } from "../../../plugin-sdk/build/typescript/project.mjs";
import { parentSchema } from "../../../plugin-sdk/build/typescript/schema.mjs";
import { project } from "./project.ts";

const write = project();
const OPEN = "x-kubernetes-preserve-unknown-fields";
const TEXT = { type: "string" };

const schemaOf = (source: string) => parentSchema(checkedProject(write({ "plugin.ts": source })));
const withSpec = (fields: string) => `
  import type { Context, IntOrString, Integer, Parent } from "@trimtab/sdk";
  /** Not a description. @maxLength 63 */
  type Name = string;
  enum Size { Small = "s", Large = "l" }
  interface Tree { children: Tree[] }
  interface Spec {\n${fields}\n}
  export const reconcile = (_: Context, parent: Parent<Spec>) => [];`;

test("each type and tag has its schema", () => {
  const cases: [before: string, type: string, wanted: object][] = [
    ["/** Whom. @see elsewhere */", "string", { ...TEXT, description: "Whom." }],
    ["", "boolean | null", { type: "boolean" }],
    ["/** @minimum -0.5 @maximum 2 */", "number", { type: "number", minimum: -0.5, maximum: 2 }],
    ["/** @default 0 */", "Integer", { type: "integer", default: 0 }],
    ["", "Integer | bigint", { type: "integer" }],
    ["", "IntOrString", { "x-kubernetes-int-or-string": true }],
    ["", '"b" | "a"', { ...TEXT, enum: ["a", "b"] }],
    ["", "10 | 2", { type: "integer", enum: [2, 10] }],
    ["", "Size", { ...TEXT, enum: ["l", "s"] }],
    ["/** @pattern ^\\w+@[a-z]{2,}$ */", "Name", { ...TEXT, maxLength: 63, pattern: "^\\w+@[a-z]{2,}$" }],
    [
      "/**\n * @minItems 1\n * @x-kubernetes-list-type set\n */",
      "readonly Name[]",
      { type: "array", items: { ...TEXT, maxLength: 63 }, minItems: 1, "x-kubernetes-list-type": "set" },
    ],
    ["", "Record<string, Name>", { type: "object", additionalProperties: { ...TEXT, maxLength: 63 } }],
    ["", "unknown", { [OPEN]: true }],
    ["", "Record<string, unknown>", { type: "object", [OPEN]: true }],
    ["", "object", { type: "object", [OPEN]: true }],
    [
      "",
      '{ "a-b": string; c?: string } & {\n/** @default "e" */\nd: string }',
      { type: "object", properties: { "a-b": TEXT, c: TEXT, d: { ...TEXT, default: "e" } }, required: ["a-b"] },
    ],
  ];
  const schema = schemaOf(withSpec(cases.map(([before, type], index) => `${before}\nf${index}?: ${type};`).join("\n")));
  assert.deepEqual(schema, {
    spec: { type: "object", properties: Object.fromEntries(cases.map(([, , wanted], index) => [`f${index}`, wanted])) },
    status: { type: "object", [OPEN]: true },
  });
});

test("what a CRD cannot have is an error that names the field", () => {
  const cases: [string, RegExp][] = [
    ["a: { when: Date }[]", /spec\.a\[\*\]\.when as Date/],
    ["a: { b: string } | { c: string }", /spec\.a as .*one type in each place/],
    ["a: [string, number]", /spec\.a as \[string, number\]/],
    ["a(): void", /spec\.a as \(\) => void/],
    ["a: Tree", /spec\.a\.children\[\*\] as Tree: it contains itself/],
    ["/** @minimum one */\na: number", /@minimum of spec\.a must be a number/],
    ["/** @default word */\na: string", /@default of spec\.a must be JSON/],
  ];
  for (const [fields, message] of cases) assert.throws(() => schemaOf(withSpec(fields)), message);
});

test("a parent without a type has no schema", () => {
  for (const parameters of ["", "_: unknown, p: any", '_: unknown, p: import("@trimtab/sdk").Parent']) {
    assert.equal(schemaOf(`export const reconcile = (${parameters}) => [];`), undefined);
  }
});

test("an external resource has the schema of its spec", () => {
  const schema = schemaOf(
    'export declare const external: import("@trimtab/sdk").External<{ a?: string }, { id?: string }>;',
  );
  assert.deepEqual(schema, {
    spec: { type: "object", properties: { a: TEXT } },
    status: { type: "object", properties: { id: TEXT } },
  });
});
