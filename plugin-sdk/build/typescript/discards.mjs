/** Hands the values that the author's code discards to the SDK's `supervision.ts`, which looks for promises. */

/** @typedef {{ type: string, start: number, end: number, expression?: Node, argument?: Node, operator?: string }} Part */
/** @typedef {Part & { callee?: Node, property?: { name?: string }, arguments?: Node[] }} Node */

const MAY_START_WORK = /^(Call|Chain|New|Logical|Conditional)Expression$/;

/**
 * The code with each line where it was.
 * @param {string} code
 * @param {object} program Its syntax tree.
 */
export function withDiscards(code, program) {
  /** @type {[at: number, text: string][]} */
  const insertions = [];

  /** @param {Node} node */
  function visit(node) {
    const value = discardedBy(node);
    const callback = callbackOf(node, "forEach") ?? callbackOf(value, "map");
    // An SDK may lack the functions. `void` keeps the statement apart from a line before it that has no semicolon.
    if (value) insertions.push([value.start, "void (globalThis.trimtabDiscard ?? Object)(("]);
    if (callback) insertions.push([callback.start, "(globalThis.trimtabDiscarding ?? ((f) => f))(("]);
    for (const child of Object.values(node).flat()) if (isNode(child)) visit(child);
    for (const wrapped of [callback, value]) if (wrapped) insertions.push([wrapped.end, "))"]);
  }

  visit(/** @type {Node} */ (program));
  insertions.sort(([one], [other]) => one - other);
  const parts = insertions.map(([at, text], index) => code.slice(insertions[index - 1]?.[0] ?? 0, at) + text);
  return parts.join("") + code.slice(insertions.at(-1)?.[0] ?? 0);
}

/** @param {Node} node */
function discardedBy(node) {
  const value = node.type === "ExpressionStatement" ? node.expression : node.operator === "void" ? node.argument : undefined;
  return value && MAY_START_WORK.test(value.type) && value.callee?.type !== "Super" ? value : undefined;
}

/**
 * @param {Node | undefined} call
 * @param {string} method
 */
function callbackOf(call, method) {
  const first = call?.callee?.property?.name === method ? call.arguments?.[0] : undefined;
  return first?.type === "SpreadElement" ? undefined : first;
}

/**
 * @param {unknown} value
 * @returns {value is Node}
 */
function isNode(value) {
  return typeof value === "object" && value !== null && "type" in value;
}
