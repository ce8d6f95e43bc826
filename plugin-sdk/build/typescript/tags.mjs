/** The keywords of a schema that JSDoc tags give, on a field or on the name of its type. */

import { BuildError } from "./error.mjs";
import { resolved, ts } from "./project.mjs";

/** @import { Node, Program, TypeNode } from "typescript" */

const TEXTS = ["pattern", "format"];
const NUMBERS = ["minimum", "maximum"];
const COUNTS = ["minLength", "maxLength", "minItems", "maxItems", "maxProperties"];

/**
 * @param {Program} program
 * @param {Node | undefined} node A declaration, or a type as it is written.
 * @param {string} path
 * @returns {Record<string, unknown>}
 */
export function keywords(program, node, path) {
  if (!node) return {};
  const declaration = ts.isTypeNode(node) ? named(program, bare(node)) : node;
  if (!declaration) return {};
  const own = ts.getJSDocTags(declaration).flatMap((tag) => {
    const value = keyword(tag.tagName.text, ts.getTextOfJSDocComment(tag.comment)?.trim() ?? "", path);
    return value === undefined ? [] : [[tag.tagName.text, value]];
  });
  const inherited = ts.isTypeAliasDeclaration(declaration) && keywords(program, declaration.type, path);
  return { ...inherited, ...Object.fromEntries(own) };
}

/**
 * How the items of a list, or the values of a map, are written.
 * @param {Program} program
 * @param {TypeNode | undefined} written
 * @returns {TypeNode | undefined}
 */
export function partNode(program, written) {
  const node = written && bare(written);
  if (!node) return undefined;
  if (ts.isArrayTypeNode(node)) return node.elementType;
  if (ts.isTypeLiteralNode(node)) return node.members.find(ts.isIndexSignatureDeclaration)?.type;
  if (ts.isTypeReferenceNode(node) && /^(Array|ReadonlyArray|Record)$/.test(node.typeName.getText())) {
    return node.typeArguments?.at(-1);
  }
  const declaration = named(program, node);
  return declaration && ts.isTypeAliasDeclaration(declaration) ? partNode(program, declaration.type) : undefined;
}

/**
 * Without brackets, `readonly`, `| null` and `| undefined`.
 * @param {TypeNode} node
 * @returns {TypeNode}
 */
function bare(node) {
  if (ts.isParenthesizedTypeNode(node) || ts.isTypeOperatorNode(node)) return bare(node.type);
  const [only, other] = ts.isUnionTypeNode(node)
    ? node.types.filter((one) => !/^(null|undefined)$/.test(one.getText()))
    : [];
  return only && !other ? bare(only) : node;
}

/**
 * The declaration of the type that `node` names.
 * @param {Program} program
 * @param {TypeNode} node
 */
function named(program, node) {
  const checker = program.getTypeChecker();
  const symbol = ts.isTypeReferenceNode(node) && checker.getSymbolAtLocation(node.typeName);
  return symbol ? resolved(checker, symbol).declarations?.[0] : undefined;
}

/**
 * Undefined for a tag that is only documentation.
 * @param {string} name
 * @param {string} text
 * @param {string} path
 * @returns {unknown}
 */
function keyword(name, text, path) {
  /** @type {(holds: boolean, value: unknown, wanted: string) => unknown} */
  const checked = (holds, value, wanted) => {
    if (!holds) throw new BuildError(`@${name} of ${path} must be ${wanted}, not \`${text}\``);
    return value;
  };
  const json = parsed(text);
  if (TEXTS.includes(name)) return checked(text !== "", text, "a text");
  if (NUMBERS.includes(name)) return checked(typeof json === "number", json, "a number");
  if (COUNTS.includes(name)) return checked(/^\d+$/.test(text), Number(text), "a whole number");
  if (name === "default") return checked(json !== undefined, json, "JSON, with a text in double quotes");
  if (!name.startsWith("x-kubernetes-")) return undefined;
  return text === "" ? true : checked(json !== undefined || /^\w+$/.test(text), json ?? text, "JSON or one word");
}

/**
 * @param {string} text
 * @returns {unknown}
 */
function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
