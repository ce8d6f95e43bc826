/** What is added to jco's bundling. */

import { existsSync, readFileSync, readdirSync, writeFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, join, relative } from "node:path";

import { withDiscards } from "./discards.mjs";
import { PLACEHOLDER, stretches } from "./places.mjs";

/** @import { Plugin, RolldownOptions } from "rolldown" */

/** For Node's other modules, jco has portable ones. */
const NEEDS_A_SYSTEM = /^(node:)?(child_process|cluster|dgram|dns|fs|http2?|https|net|tls|worker_threads)(\/|$)/;

/**
 * @param {string} project
 * @param {string} placesFile
 * @returns {RolldownOptions}
 */
export function bundling(project, placesFile) {
  return {
    external: /^trimtab:/,
    // jco's default would turn each `async` and private field into slower code, which the engine does not need.
    transform: { target: "es2023" },
    plugins: [onlyPortable(project), supervised(project, dirname(placesFile)), placed(project, placesFile)],
    output: { sourcemap: "hidden" },
  };
}

/**
 * Refuses imports that could only fail in a call.
 * @param {string} project
 * @returns {Plugin}
 */
function onlyPortable(project) {
  /** The project and its packages, apart from what jco adds for globals such as `Buffer`. */
  const reached = new Set();
  return {
    name: "only-portable",
    async resolveId(id, importer, options) {
      const isWritten = importer && reached.has(importer) && mentions(importer, id);
      if (importer && !isWritten) return null;
      const found = id.startsWith("node:") ? null : await this.resolve(id, importer, options);
      const isFile = found !== null && !found.external && existsSync(found.id);
      if (importer && (isFile ? found.id.endsWith(".node") : NEEDS_A_SYSTEM.test(id) || id.endsWith(".node"))) {
        this.error(`cannot bundle: ${refusal(project, importer, id)}`);
      }
      if (isFile) reached.add(found.id);
      return found;
    },
    onLog(_, { code, exporter, id }) {
      if (code === "UNRESOLVED_IMPORT" && id)
        throw new Error(`cannot bundle: ${refusal(project, id, String(exporter))}`);
    },
  };
}

/**
 * @param {string} file
 * @param {string} id
 */
function mentions(file, id) {
  const text = readFileSync(file, "utf8");
  return ['"', "'", "`"].some((quote) => text.includes(quote + id + quote));
}

/**
 * @param {string} project
 * @param {string} importer
 * @param {string} id
 */
function refusal(project, importer, id) {
  const [, folder, name] = /^(.*\/node_modules\/((?:@[^/]+\/)?[^/]+))\//.exec(importer) ?? [];
  const who = name ? `the package ${name}` : relative(project, importer);
  if (id.endsWith(".node") || (folder && isNative(folder))) {
    return `${who} has native code, which cannot run in WebAssembly; use a package in pure JavaScript`;
  }
  if (!isBuiltin(id)) return `${who} imports ${id}, which cannot be found`;
  return `${who} imports ${id}, which a plugin lacks; use web APIs, or a package that runs in browsers`;
}

/** @param {string} folder */
function isNative(folder) {
  const manifest = join(folder, "package.json");
  const { gypfile, napi } = existsSync(manifest) ? JSON.parse(readFileSync(manifest, "utf8")) : {};
  const files = readdirSync(folder, { recursive: true, encoding: "utf8" });
  return Boolean(gypfile || napi) || files.some((file) => file === "binding.gyp" || file.endsWith(".node"));
}

/**
 * Lets the SDK see the promises that the author's code does not await.
 * @param {string} project
 * @param {string} out
 * @returns {Plugin}
 */
function supervised(project, out) {
  return {
    name: "supervised",
    transform(code, id, { moduleType: lang }) {
      if ((lang !== "ts" && lang !== "js") || !isAuthors(project, relative(project, id), out)) return null;
      return { code: withDiscards(code, this.parse(code, { lang: lang === "ts" ? "ts" : "js" })), map: null };
    },
  };
}

/**
 * Puts the author's places into the bundle, in exchange for its source map.
 * @param {string} project
 * @param {string} placesFile
 * @returns {Plugin}
 */
function placed(project, placesFile) {
  return {
    name: "placed",
    options({ plugins }) {
      // jco rewrites some regular expressions within their lines. Unless it says so, their files lose all places.
      for (const plugin of /** @type {Plugin[][]} */ (plugins).flat()) {
        const { transform } = plugin;
        if (!plugin.name.startsWith("jco-") || typeof transform !== "function") continue;
        plugin.transform = async function (...module) {
          const code = await transform.apply(this, module);
          return typeof code === "string" ? { code, map: null } : code;
        };
      }
    },
    generateBundle({ dir = "dist" }, bundle) {
      for (const chunk of Object.values(bundle)) {
        if (chunk.type !== "chunk" || !chunk.map) continue;
        const out = dirname(placesFile);
        const files = chunk.map.sources.map((source) => relative(project, join(out, dir, source ?? "")));
        const own = files.map((file) => (isAuthors(project, file, out) ? file : ""));
        const places = JSON.stringify(stretches(chunk.code, chunk.map.mappings, own));
        writeFileSync(placesFile, places);
        // It comes after all of the author's code, so no place moves.
        chunk.code = chunk.code.replace(PLACEHOLDER, () => JSON.stringify(places));
        Reflect.deleteProperty(bundle, `${chunk.fileName}.map`);
      }
    },
  };
}

/**
 * @param {string} project
 * @param {string} file
 * @param {string} out
 */
function isAuthors(project, file, out) {
  const path = join(project, file);
  return !/^(\.\.|sdk)\/|(^|\/)node_modules\//.test(file) && !path.startsWith(`${out}/`) && existsSync(path);
}
