/** The part of the bundle's source map that leads to the author's lines. The SDK's `place.ts` reads it. */

import { SourceMap } from "node:module";

/** In the entry, until the places are known. */
export const PLACEHOLDER = '"<the places of trimtab>"';

/** @typedef {[line: number, column: number, place: string]} Stretch */

/**
 * Where each stretch of `code` starts, from 1 as in a stack, with its `file:line`, or `""` if it is not the author's.
 * @param {string} code
 * @param {string} mappings
 * @param {string[]} sources With `""` for those of others.
 * @returns {Stretch[]}
 */
export function stretches(code, mappings, sources) {
  const map = new SourceMap({ version: 3, file: "", sourceRoot: "", sources, sourcesContent: [], names: [], mappings });
  /** @type {Stretch[]} */
  const found = [];
  for (const [line, text] of code.split("\n").entries()) {
    for (const { index: column } of text.matchAll(/\w+|\S/g)) {
      const entry = map.findEntry(line, column);
      const isOwn = "originalSource" in entry && entry.originalSource && entry.generatedLine === line;
      const place = isOwn ? `${entry.originalSource}:${entry.originalLine + 1}` : "";
      if (place !== (found.at(-1)?.[2] ?? "")) found.push([line + 1, column + 1, place]);
    }
  }
  return found;
}

/**
 * Rewrites the frames in what the engine says of an exception in top-level code.
 * @param {string} text
 * @param {string} places
 */
export function withPlaces(text, places) {
  const known = /** @type {Stretch[]} */ (JSON.parse(places));
  return text.replace(/[^\s@]*entry\.js:(\d+):(\d+)/g, (frame, line, column) => {
    return known.findLast((start) => start[0] < +line || (start[0] === +line && start[1] <= +column))?.[2] || frame;
  });
}
