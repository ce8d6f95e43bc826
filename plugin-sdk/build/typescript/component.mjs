/** Makes the component, with jco. */

import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import process from "node:process";
import { URL } from "node:url";

import { BuildError } from "./error.mjs";
import { PLACEHOLDER, withPlaces } from "./places.mjs";

/** @import { Project } from "./project.mjs" */

/** @type {Record<string, string>} */
const INTERFACES = {
  reconcile: "reconciler",
  finalize: "finalizer",
  validate: "validator",
  mutate: "mutator",
  convert: "converter",
  external: "external",
};

/**
 * @param {Project} project
 * @param {string} out
 */
export function componentize({ folder, hooks, sendsRequests }, out) {
  const names = [...hooks.keys()];
  const interfaces = names.map((name) => INTERFACES[name]);
  const imports = sendsRequests && hooks.has("reconcile");
  const contract = join(folder, "sdk/wit/plugin.wit");
  if (!existsSync(contract))
    throw new BuildError("sdk/wit/plugin.wit does not exist; `trimtab plugin sdk update` adds it");
  const wit = readFileSync(contract, "utf8");
  const version = /^package trimtab:plugin@(\S+);/m.exec(wit)?.[1];
  const items = [...(imports ? ["import requests;"] : []), ...interfaces.map((name) => `export ${name};`)];
  const placesFile = join(out, "places.json");
  const files = {
    "project.wit": [wit, `world project { ${items.join(" ")} }`],
    "entry.ts": [
      'import { bind } from "@trimtab/sdk/component";',
      `import * as hooks from ${JSON.stringify(relative(out, join(folder, "plugin.ts")))};`,
      imports ? `import * as requests from "trimtab:plugin/requests@${version}";` : "const requests = {};",
      `export const { ${interfaces.join(", ")} } = bind(hooks, ${JSON.stringify(names)}, requests, ${PLACEHOLDER});`,
    ],
    "bundle.config.mjs": [
      `import { bundling } from ${JSON.stringify(new URL("bundle.mjs", import.meta.url))};`,
      `export default bundling(${JSON.stringify(folder)}, ${JSON.stringify(placesFile)});`,
    ],
  };
  for (const [name, lines] of Object.entries(files)) writeFileSync(join(out, name), `${lines.join("\n")}\n`);

  const options = ["--wit", "project.wit", "--world-name", "project", "--bundle-config", "bundle.config.mjs"];
  const command = ["componentize", "entry.ts", ...options, "--disable", "http", "fetch-event", "--out", "built.wasm"];
  const jco = spawnSync("jco", command, { cwd: out, encoding: "utf8", maxBuffer: Infinity });
  if (jco.error)
    throw new BuildError(`cannot run jco: ${jco.error.message}; run \`npm install --save-dev @bytecodealliance/jco\``);
  if (jco.status === 0) return void process.stderr.write(jco.stderr);
  const said = jco.stderr || `jco ended with ${jco.signal ?? jco.status}`;
  throw new BuildError(explained(existsSync(placesFile) ? withPlaces(said, readFileSync(placesFile, "utf8")) : said));
}

/**
 * What jco has said, without the frames of its own code.
 * @param {string} said
 */
function explained(said) {
  const wanted = /unknown imported function: 'wasi:(random|clocks)/.exec(said)?.[1];
  if (wanted) {
    const what = wanted === "random" ? "random numbers" : "a timer or the clock";
    return `top-level code uses ${what}; it runs once, at build time, so move that into a hook`;
  }
  const refusals = [...said.matchAll(/Error: (cannot bundle: .*)/g)].map(([, refusal]) => refusal);
  return [...new Set(refusals)].join("\n") || said.replace(/^(\s+at |\s+\d+: +0x).*\n/gm, "");
}
