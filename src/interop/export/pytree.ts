// The structure of a program's arguments and results. Tuples and lists are arrays, and whatever has keys (dictionaries,
// dataclasses, the outputs of transformers) is a plain object.

import { UsageTypeError } from "../../base/errors.js";
import { camelCase } from "../../base/names.js";
import { checkNesting, isPlainObject, withFieldNames } from "../../base/tree.js";
import { describe } from "../../frontend/tensor/describe.js";
import type { Json } from "./json.js";

export type TreeSpec =
  | { readonly kind: "leaf" }
  | { readonly kind: "array"; readonly children: readonly TreeSpec[]; readonly keys?: readonly string[] }
  | { readonly kind: "object"; readonly children: readonly TreeSpec[]; readonly keys: readonly string[] };

/** `namedTuples` has the fields of each class of them. */
export function readTreeSpec(json: Json, namedTuples: Json | undefined, depth = 0): TreeSpec {
  checkNesting(depth);
  if (json.get("type").isMissing) return { kind: "leaf" };
  const items = json.get("children_spec").items();
  const children = items.map((child) => readTreeSpec(child, namedTuples, depth + 1));
  const keysIn = (list: Json): string[] =>
    list.items().length === children.length
      ? list.items().map(({ value }) => String(value))
      : list.refuse(`${children.length} keys`);

  const context = json.get("context");
  if (json.get("type").text() === "collections.namedtuple") {
    const fields = namedTuples?.get(context.text()).optional?.get("field_names");
    return { kind: "array", children, keys: fields && keysIn(fields) };
  }
  const described = typeof context.value === "string" ? context.embedded() : context;
  const { value } = described;
  if (isPlainObject(value) && "dict_context" in value)
    return { kind: "object", children, keys: keysIn(described.get("dict_context")) };
  if (!Array.isArray(value)) return { kind: "array", children };
  // A dataclass lists its fields, and then those that are `None`.
  return { kind: "object", children, keys: keysIn(Array.isArray(value[0]) ? described.items()[0] : described) };
}

/** The name of each leaf, as the caller would write it. */
export const leafNames = (spec: TreeSpec, name: string): string[] =>
  spec.kind === "leaf" ? [name] : spec.children.flatMap((child, i) => leafNames(child, childName(spec, name, i)));

const childName = (spec: TreeSpec, name: string, i: number): string =>
  spec.kind === "object" ? `${name}${name && "."}${spec.keys[i]}` : `${name}[${i}]`;

/** The leaves of `tree`, which goes by `name` and must have the structure of `spec`. A key may be in camelCase. */
export function flatten(spec: TreeSpec, tree: unknown, name: string): unknown[] {
  if (spec.kind === "leaf") return [tree];
  const misfit = (expected: string, given = describe(tree)): never => {
    throw new UsageTypeError(`forward: ${name || "the last argument"} must be ${expected}, but got ${given}`);
  };
  let items: unknown[];
  if (spec.kind === "array") {
    const { length } = spec.children;
    items = Array.isArray(tree) && tree.length === length ? tree : misfit(`an array of ${length}`);
  } else {
    const expected = `an object of { ${spec.keys.join(", ")} }`;
    const object = isPlainObject(tree) ? tree : misfit(expected);
    const given = Object.keys(object);
    const keys = spec.keys.map((key) => (given.includes(key) ? key : camelCase(key)));
    if (given.length !== keys.length || !keys.every((key) => given.includes(key)))
      misfit(expected, `{ ${given.join(", ")} }`);
    items = keys.map((key) => object[key]);
  }
  return spec.children.flatMap((child, i) => flatten(child, items[i], childName(spec, name, i)));
}

export function unflatten(spec: TreeSpec, leaves: readonly unknown[]): unknown {
  let next = 0;
  function build(part: TreeSpec): unknown {
    if (part.kind === "leaf") return leaves[next++];
    const items = part.children.map(build);
    if (part.kind === "object") return Object.fromEntries(part.keys.map((key, i) => [key, items[i]]));
    // An array has a length of its own.
    return part.keys && !part.keys.includes("length") ? withFieldNames(items, part.keys) : items;
  }
  return build(spec);
}
