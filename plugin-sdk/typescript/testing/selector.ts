/** Label selectors, as the host reads them. */

import type { Selector } from "../context.ts";
import { Failure } from "../failure.ts";
import { at } from "../object.ts";

type Requirement = NonNullable<Selector["matchExpressions"]>[number];

const WORD = /^[\w./-]*$/;

/** From the text form, or a `LabelSelector` in JSON. A malformed one throws. */
export function matcher(selector: string): (labels: Record<string, string>) => boolean {
  const requirements = selector.startsWith("{") ? fromJson(selector) : fromText(selector);
  return (labels) =>
    requirements.every(({ key, operator, values = [] }) => {
      const value = at(labels, key);
      const isListed = values.some((listed) => listed === value);
      return { In: isListed, NotIn: !isListed, Exists: value !== undefined, DoesNotExist: value === undefined }[
        operator
      ];
    });
}

function fromJson(json: string): Requirement[] {
  const { matchLabels, matchExpressions, ...others } = JSON.parse(json) as Selector;
  for (const field of Object.keys(others)) invalid(`it is no label selector: unknown field \`${field}\``);
  for (const { key, operator, values = [] } of matchExpressions ?? []) {
    const needsValues = operator === "In" || operator === "NotIn";
    if (!needsValues && operator !== "Exists" && operator !== "DoesNotExist") invalid(`${operator} is no operator`);
    if (needsValues !== values.length > 0)
      invalid(`${operator} on \`${key}\` ${needsValues ? "needs" : "takes no"} values`);
  }
  const labels = Object.entries(matchLabels ?? {}).map(([key, value]) => ({
    key,
    operator: "In" as const,
    values: [value],
  }));
  return [...labels, ...(matchExpressions ?? [])];
}

function fromText(text: string): Requirement[] {
  // A comma in brackets is between values.
  return (text.trim() === "" ? [] : text.split(/,(?![^(]*\))/)).map((term) => {
    const { key, operator, values = [] } = requirement(term.trim());
    const [name, words] = [key.trim(), values.map((value) => value.trim())];
    if (name === "" || ![name, ...words].every((word) => WORD.test(word)))
      invalid(`\`${term}\` is not a label requirement`);
    return { key: name, operator, values: words };
  });
}

function requirement(term: string): Requirement {
  const parts = /^(.*)\s(in|notin)\s*\((.*)\)$/.exec(term) ?? /^(.*?)(!=|==|=)(.*)$/.exec(term);
  if (!parts)
    return term.startsWith("!") ? { key: term.slice(1), operator: "DoesNotExist" } : { key: term, operator: "Exists" };
  const [, key = "", sign, values = ""] = parts;
  return { key, operator: sign === "notin" || sign === "!=" ? "NotIn" : "In", values: values.split(",") };
}

function invalid(message: string): never {
  throw new Failure("InvalidQuery", message);
}
