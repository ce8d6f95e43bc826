/** The JSON Schemas of `spec` and `status`, from the type of the parent. */

import { BuildError } from "./error.mjs";
import { ts } from "./project.mjs";
import { keywords, partNode } from "./tags.mjs";

/** @import { Program, Symbol, Type, TypeNode } from "typescript" */
/** @import { Project } from "./project.mjs" */
/** @typedef {Record<string, unknown>} Schema */

/**
 * @typedef {object} Place
 * @property {Program} program
 * @property {string} path Such as `spec.ports[*].name`.
 * @property {Type[]} outer The types that it is in.
 * @property {TypeNode} [node] How its type is written, since the checker forgets an alias of `string`.
 */

const OPEN = "x-kubernetes-preserve-unknown-fields";
const ANYTHING = ts.TypeFlags.Any | ts.TypeFlags.Unknown;

/**
 * Undefined if the parent's `spec` has no type of its own.
 * @param {Project} project
 * @returns {{ spec: Schema, status: Schema } | undefined}
 */
export function parentSchema({ program, hooks }) {
  const checker = program.getTypeChecker();
  /** @type {(type: Type | undefined, name: string) => Type | undefined} */
  const member = (type, name) => {
    const found = type?.getProperty(name);
    return found && checker.getTypeOfSymbol(found);
  };
  const [signature] = (hooks.get("reconcile") ?? member(hooks.get("external"), "create"))?.getCallSignatures() ?? [];
  const parameter = signature?.parameters[1];
  const parent = parameter && checker.getTypeOfSymbol(parameter);
  const [spec, status] = ["spec", "status"].map((path) => {
    const type = member(parent, path);
    return type ? describe(type, { program, path, outer: [] }) : { [OPEN]: true };
  });
  if (!spec || !status || (spec[OPEN] && !spec.properties)) return undefined;
  if (spec.type !== "object") throw new BuildError("the type of spec must be an object");
  if ((status.type ?? "object") !== "object") throw new BuildError("the type of status must be an object");
  return { spec, status: { type: "object", ...status } };
}

/**
 * @param {Type} type
 * @param {Place} place
 * @returns {Schema}
 */
function describe(type, place) {
  return { ...shape(type, place), ...keywords(place.program, place.node, place.path) };
}

/**
 * @param {Type} type
 * @param {Place} place
 * @returns {Schema}
 */
function shape(type, place) {
  if (type.flags & ANYTHING) return { [OPEN]: true };
  const choices = (type.isUnion() ? type.types : [type]).filter(
    (one) => !(one.flags & (ts.TypeFlags.Undefined | ts.TypeFlags.Null)),
  );
  const scalars = new Set(choices.map(scalar));
  const [only] = choices;
  if (only && choices.length === 1 && scalars.has(undefined)) return composite(only, place);
  const values = choices.flatMap((one) => (one.isStringLiteral() || one.isNumberLiteral() ? [one.value] : []));
  // The checker's order changes with edits elsewhere.
  values.sort((a, b) => Number(a > b) - Number(a < b));
  if (scalars.has("number")) scalars.delete("integer");
  if (scalars.size === 1 && !scalars.has(undefined)) {
    return { type: [...scalars][0], ...(values.length === choices.length && { enum: values }) };
  }
  if (scalars.size === 2 && scalars.has("string") && (scalars.has("integer") || scalars.has("number"))) {
    return { "x-kubernetes-int-or-string": true };
  }
  return unsupported(type, place, "a CRD has one type in each place; use optional fields, or `unknown`");
}

/**
 * @param {Type} type
 * @returns {string | undefined}
 */
function scalar(type) {
  if (type.isIntersection()) {
    const base = type.types.map(scalar).find(Boolean);
    return base === "number" && type.getProperty("__integer") ? "integer" : base;
  }
  if (type.flags & ts.TypeFlags.StringLike) return "string";
  if (type.flags & ts.TypeFlags.BooleanLike) return "boolean";
  if (type.flags & ts.TypeFlags.BigInt || (type.isNumberLiteral() && Number.isInteger(type.value))) return "integer";
  return type.flags & ts.TypeFlags.NumberLike ? "number" : undefined;
}

/**
 * @param {Type} type
 * @param {Place} place
 * @returns {Schema}
 */
function composite(type, place) {
  const { program, path, outer, node } = place;
  const checker = program.getTypeChecker();
  if (type.flags & ts.TypeFlags.NonPrimitive) return { type: "object", [OPEN]: true };
  // A generic type can recur without ever being the same.
  if (outer.includes(type) || outer.length > 50) unsupported(type, place, "it contains itself; use `unknown` there");
  const inner = { program, path: `${path}[*]`, outer: [...outer, type], node: partNode(program, node) };
  const item = checker.isArrayType(type) && type.getNumberIndexType();
  if (item) return { type: "array", items: describe(item, inner) };
  if (!isPlain(program, type)) unsupported(type, place, "only JSON's types can be stored");

  const fields = type.getProperties().map((symbol) => ({ symbol, schema: field(symbol, { ...inner, path }) }));
  const required = fields.filter(({ symbol, schema }) => isRequired(program, symbol) && !("default" in schema));
  const value = type.getStringIndexType() ?? type.getNumberIndexType();
  return {
    type: "object",
    ...(fields.length > 0 && {
      properties: Object.fromEntries(fields.map(({ symbol, schema }) => [symbol.name, schema])),
    }),
    ...(required.length > 0 && { required: required.map(({ symbol }) => symbol.name) }),
    // A CRD cannot have both named fields and a type for the others.
    ...(value &&
      !(value.flags & ts.TypeFlags.Never) &&
      (fields.length > 0 || value.flags & ANYTHING
        ? { [OPEN]: true }
        : { additionalProperties: describe(value, inner) })),
  };
}

/**
 * @param {Symbol} symbol
 * @param {Place} holder
 * @returns {Schema}
 */
function field(symbol, holder) {
  const [checker, path] = [holder.program.getTypeChecker(), `${holder.path}.${symbol.name}`];
  const declaration = symbol.declarations?.find((one) => ts.isPropertySignature(one) || ts.isPropertyDeclaration(one));
  const description = ts.displayPartsToString(symbol.getDocumentationComment(checker));
  return {
    ...describe(checker.getTypeOfSymbol(symbol), { ...holder, path, node: declaration?.type }),
    ...keywords(holder.program, declaration, path),
    ...(description && { description }),
  };
}

/**
 * The server drops a null, so a field that may be one may be missing.
 * @param {Program} program
 * @param {Symbol} symbol
 */
function isRequired(program, symbol) {
  const type = program.getTypeChecker().getTypeOfSymbol(symbol);
  const isNullable =
    type.isUnion() && type.types.some((one) => one.flags & (ts.TypeFlags.Undefined | ts.TypeFlags.Null));
  return !(symbol.flags & ts.SymbolFlags.Optional) && !isNullable;
}

/**
 * Whether it is an object with only data: no function, tuple, `Date` or the like.
 * @param {Program} program
 * @param {Type} type
 */
function isPlain(program, type) {
  const isBuiltIn = type
    .getSymbol()
    ?.declarations?.some(
      (one) => ts.isInterfaceDeclaration(one) && program.isSourceFileDefaultLibrary(one.getSourceFile()),
    );
  const isObject = type.flags & (ts.TypeFlags.Object | ts.TypeFlags.Intersection);
  return isObject && !isBuiltIn && type.getCallSignatures().length === 0 && !program.getTypeChecker().isTupleType(type);
}

/**
 * @param {Type} type
 * @param {Place} place
 * @param {string} why
 * @returns {never}
 */
function unsupported(type, { program, path }, why) {
  throw new BuildError(`the CRD cannot have ${path} as ${program.getTypeChecker().typeToString(type)}: ${why}`);
}
