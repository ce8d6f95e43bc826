/** Checks a project's types, and finds its hooks. */

import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import process from "node:process";

import { BuildError } from "./error.mjs";

/** An `import` would first scan all of the compiler for its exports. */
export const ts = /** @type {typeof import("typescript")} */ (createRequire(import.meta.url)("typescript"));

/** @import { Diagnostic, Program, Symbol, Type, TypeChecker } from "typescript" */

/**
 * @typedef {object} Project
 * @property {string} folder
 * @property {Program} program
 * @property {Map<string, Type>} hooks The exports of `plugin.ts` that the project's copy of the SDK takes for hooks.
 * @property {boolean} sendsRequests Whether that copy has endpoints.
 */

/**
 * @param {string} folder
 * @returns {Project}
 */
export function checkedProject(folder) {
  const [plugin, sdk] = [join(folder, "plugin.ts"), join(folder, "sdk/index.ts")];
  if (!existsSync(plugin)) throw new BuildError("plugin.ts does not exist");
  if (!existsSync(sdk)) throw new BuildError("sdk/index.ts does not exist; `trimtab plugin sdk update` adds it");
  const { config, error } = ts.readConfigFile(join(folder, "tsconfig.json"), ts.sys.readFile);
  report(folder, error ? [error] : []);
  const { fileNames, options, errors } = ts.parseJsonConfigFileContent(config, ts.sys, folder, {}, "tsconfig.json");
  report(folder, errors);
  const program = ts.createProgram([...fileNames, plugin, sdk], {
    ...options,
    noEmit: true,
    skipDefaultLibCheck: true,
  });
  report(folder, ts.getPreEmitDiagnostics(program));

  const checker = program.getTypeChecker();
  const known = members(checker, exportsOf(program, sdk), "Hooks");
  const exported = exportsOf(program, plugin).filter((one) => known.includes(one.name) && isValue(checker, one));
  const hooks = new Map(exported.map((one) => [one.name, checker.getTypeOfSymbol(one)]));
  if (hooks.has("reconcile") === hooks.has("external")) {
    throw new BuildError("plugin.ts must export either `reconcile` or, for a resource outside the cluster, `external`");
  }
  if (hooks.has("external") && hooks.has("finalize")) {
    throw new BuildError("plugin.ts exports `external`, whose `delete` takes the place of `finalize`");
  }
  return {
    folder,
    program,
    hooks,
    sendsRequests: members(checker, exportsOf(program, sdk), "Context").includes("endpoint"),
  };
}

/**
 * What an import or a re-export stands for.
 * @param {TypeChecker} checker
 * @param {Symbol} symbol
 */
export function resolved(checker, symbol) {
  return symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;
}

/**
 * @param {Program} program
 * @param {string} path
 */
function exportsOf(program, path) {
  const [checker, file] = [program.getTypeChecker(), program.getSourceFile(path)];
  const module = file && checker.getSymbolAtLocation(file);
  return module ? checker.getExportsOfModule(module) : [];
}

/**
 * @param {TypeChecker} checker
 * @param {Symbol} symbol
 */
function isValue(checker, symbol) {
  return (resolved(checker, symbol).flags & ts.SymbolFlags.Value) !== 0;
}

/**
 * The names in one of the exported interfaces.
 * @param {TypeChecker} checker
 * @param {Symbol[]} exported
 * @param {string} name
 */
function members(checker, exported, name) {
  const symbol = exported.find((one) => one.name === name);
  if (!symbol) throw new BuildError(`sdk/index.ts has no ${name}; \`trimtab plugin sdk update\` restores it`);
  return checker
    .getDeclaredTypeOfSymbol(resolved(checker, symbol))
    .getProperties()
    .map((member) => member.name);
}

/**
 * @param {string} folder
 * @param {readonly Diagnostic[]} diagnostics
 */
function report(folder, diagnostics) {
  if (diagnostics.length === 0) return;
  const format = process.stderr.isTTY ? ts.formatDiagnosticsWithColorAndContext : ts.formatDiagnostics;
  const host = { getCurrentDirectory: () => folder, getCanonicalFileName: String, getNewLine: () => "\n" };
  throw new BuildError(format(diagnostics, host));
}
