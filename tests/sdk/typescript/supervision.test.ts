import assert from "node:assert/strict";
import { test } from "node:test";

import { parseAst } from "rolldown/parseAst";

import { withDiscards } from "../../../plugin-sdk/build/typescript/discards.mjs";
import { supervise } from "../../../plugin-sdk/typescript/supervision.ts";

const START = `const out = ["é😀"], sleep = () => new Promise((done) => setTimeout(done, 1))
  const add = async () => { await sleep(); out.push(1) }, refuse = async () => { throw new Error("refused") }`;

/** Runs the body of a hook as the build leaves it, with globals of its own. */
function call(body: string): Promise<unknown> {
  const source = `(async () => { ${START}\n${body}\nreturn out.length })`;
  const global = { setTimeout, setInterval, clearTimeout, clearInterval };
  const supervised = supervise(global);
  const code = `with (globalThis) return ${withDiscards(source, parseAst(source))}`;
  return supervised(new Function("globalThis", code)(global) as () => unknown);
}

test("work that is left behind fails the call", async () => {
  const cases: [string, RegExp][] = [
    ["refuse()", /refused/],
    ["void refuse()", /refused/],
    [";(refuse())", /refused/],
    ["out.length && refuse()", /refused/],
    ["out?.forEach(refuse)", /refused/],
    ["out.map(refuse)", /refused/],
    ["sleep().then(refuse); await sleep(); await sleep()", /refused/],
    ["setTimeout(() => out.a.b); await sleep(); await sleep()", /TypeError/],
    ["out.forEach(async () => { await add() })", /before a promise that nothing awaits/],
    ["const forgotten = add()", /before a timer/],
    ["setInterval(() => {}, 1); await sleep()", /before a timer/],
    ["await new Promise(() => {})", /nothing will resolve/],
  ];
  for (const [body, message] of cases) await assert.rejects(call(body), message, body);
});

test("work that has ended does not", async () => {
  const cases: [string, number][] = [
    ["await Promise.all(out.map(add))", 2],
    ["try { await refuse() } catch { out.pop() }", 0],
    ["refuse().catch(() => out.pop()); await sleep()", 0],
    ["out.forEach(async (one) => out.push(one))", 2],
    ["out.forEach(function () { this.push(1) }, out)", 2],
    ["clearTimeout(setTimeout(refuse, 1))", 1],
    ["await new Promise((done) => setTimeout(done, 350))", 1],
  ];
  for (const [body, length] of cases) assert.equal(await call(body), length, body);
});
