// Turns a function's type into overloads that an editor shows well.
//
// In the source, an operator takes one union of argument lists, which an editor can only show as `...args`.
// Here each way to call it becomes a signature with named parameters.

import { SyntaxKind } from "typescript/ast";
import { identifier } from "./names.js";
import { checker, declarationOf } from "./program.js";
import { arrayOf, fieldsOf, membersOf, union, withoutUndefined } from "./types.js";

/**
 * @typedef {object} Parameter
 * @property {string} name
 * @property {string} type That of each item for a rest parameter, unless it `isWhole`.
 * @property {boolean} [isOptional]
 * @property {boolean} [isRest]
 * @property {boolean} [isWhole]
 * @property {string} [fallback] The text of its default.
 * @property {string[]} [fields] The names that it takes, if it is an object of options with a named type.
 *
 * @typedef {{ generics: string, parameters: Parameter[], result: string }} Overload
 */

/** The source text of a default, which is known if its type has one value. */
function spell(type) {
  if (type.isUnionType()) return type.getNonNullableType().isUnionType() ? undefined : spell(type.getNonNullableType());
  if (type.isLiteralType() || checker.typeToString(type) === "null") return checker.typeToString(type);
  const items = type.isTupleType() ? checker.getTypeArguments(type).map(spell) : [undefined];
  return items.includes(undefined) ? undefined : items.length === 1 ? items[0] : `[${items.join(", ")}]`;
}

/** The parameters in a `Described` type. `item` is the type of each argument where several can stand for a list. */
function describedBy(described, printer) {
  const [parameters, unnamed] = checker.getTypeArguments(described);
  return checker.getTypeArguments(parameters).map((parameter, position) => {
    const [name, given, , optional, item, fallback] = checker.getTypeArguments(parameter);
    return {
      name: name.value,
      type: printer.print(given),
      isOptional: optional.value === true,
      item: printer.print(item) === "never" ? undefined : printer.print(item),
      fallback: spell(fallback) === "null" ? undefined : spell(fallback),
      canBeNamed: position >= unnamed.value,
    };
  });
}

const fieldOf = ({ name, type, isOptional }) => `${name}${isOptional ? "?" : ""}: ${type}`;

/** The trailing object that gives these parameters by name. */
const optionsFor = (parameters) => ({
  name: "options",
  type: parameters.length > 0 ? `{ ${parameters.map(fieldOf).join("; ")} }` : "Record<string, never>",
  isOptional: parameters.every(({ isOptional }) => isOptional),
});

/** Before one that is required, a parameter can be left out only by passing `undefined`. */
const inOrder = (parameters) =>
  parameters.map((parameter, i) =>
    parameter.isOptional && parameters.slice(i).some(({ isOptional, isRest }) => !isOptional && !isRest)
      ? { ...parameter, isOptional: false, type: union([parameter.type, "undefined"]) }
      : parameter,
  );

/** The argument lists in which the items of the list at `position` come one by one. */
function spreadLists(parameters, position) {
  const [{ name, item }, ...later] = parameters.slice(position);
  const [before, options] = [parameters.slice(0, position), optionsFor(later)];
  const withOptions = {
    name: "args",
    type: `[...${name}: ${arrayOf(item)}, options: ${options.type}]`,
    isRest: true,
    isWhole: true,
  };
  return [
    ...(options.isOptional ? [[...before, { name, type: item, isRest: true }]] : []),
    ...(later.length > 0 ? [[...before, withOptions]] : []),
  ];
}

/** One list for all calls: any argument from the last required one on may be the options. */
function summaryOf(parameters) {
  const lastRequired = parameters.findLastIndex(({ isOptional }) => !isOptional);
  const lists = parameters.map((parameter, i) => {
    const options = parameter.canBeNamed && i >= lastRequired ? [optionsFor(parameters.slice(i)).type] : [];
    return { ...parameter, type: union([parameter.type, ...options]) };
  });
  const spread = parameters.findIndex(({ item }) => item);
  if (spread < 0 || spread < lastRequired) return lists;
  const { name, type } = parameters[spread];
  const later = parameters.slice(spread + 1);
  const items = union([parameters[spread].item, type, ...(later.length > 0 ? [optionsFor(later).type] : [])]);
  return [...parameters.slice(0, spread), { name, type: items, isRest: true }];
}

/**
 * The argument lists for some parameters: by position, then with the options at each place, and last their summary.
 *
 * TypeScript takes the last overload when a function is passed on, as to `jit`. It also reports a wrong call against
 * the last alone, and so briefly, if more than three have the call's length. Here four always do.
 */
function listsFor(parameters) {
  const starts = [...parameters.keys()].filter((i) => parameters[i].canBeNamed);
  const spread = parameters.flatMap(({ item }, i) => (item ? spreadLists(parameters, i) : []));
  if (starts.length === 0) return { first: [parameters], others: spread, last: [] };
  const named = [...starts, parameters.length].map((i) => [...parameters.slice(0, i), optionsFor(parameters.slice(i))]);
  return { first: [parameters], others: [...named, ...spread], last: [summaryOf(parameters)] };
}

/** The lists of a union that is written by hand. Those that only add one parameter each become one. */
function listsIn(tuples, rest, printer) {
  const lists = tuples.map((tuple) =>
    tuple.isTupleType()
      ? printer.elementsOf(tuple).map((element, i) => ({ ...element, name: element.name ?? `${rest.name}${i || ""}` }))
      : [{ name: rest.name, type: printer.print(checker.getTypeArguments(tuple)[0]), isRest: true }],
  );
  const [long, short] = lists.sort((a, b) => b.length - a.length);
  // `[options?] | [lr, options?]` is one list too, so that a wrong option has one overload to be reported against.
  if (
    lists.length === 2 &&
    long.length === 2 &&
    short.length === 1 &&
    short[0].isOptional &&
    short[0].type === long[1].type
  )
    return [[{ ...long[0], isOptional: true, type: union([long[0].type, short[0].type]) }, long[1]]];
  const merged = [];
  for (const list of lists) {
    const longer = merged.find(
      (other) =>
        other.findLastIndex(({ isOptional }) => !isOptional) === list.length &&
        other.at(-1).name !== "options" &&
        list.every(({ name, type }, i) => name === other[i].name && type === other[i].type),
    );
    if (longer) longer[list.length].isOptional = true;
    else merged.push(list);
  }
  return merged.sort((a, b) => Number(a.at(-1)?.name === "options") - Number(b.at(-1)?.name === "options"));
}

/** An instance of a generic signature has other types than its declaration spells. */
const isSpelt = (signature) => signature.declaration !== undefined && !signature.getTarget();

function parameterOf(symbol, signature, printer) {
  const [node, type] = [declarationOf(symbol), checker.getTypeOfSymbol(symbol)];
  const isRest = signature.hasRestParameter && symbol === signature.getParameters().at(-1);
  const isPattern = node && node.name.kind !== SyntaxKind.Identifier;
  return {
    name: isPattern ? "options" : symbol.name.replace(/^_/, ""),
    type: isSpelt(signature) && node.type ? printer.copy(node.type) : printer.print(type),
    isOptional: Boolean(node?.questionToken),
    isRest,
    isWhole: isRest,
    fields: fieldsOf(symbol.name, type),
  };
}

function resultOf(signature, printer) {
  if (signature.isConstruct) return "";
  const node = signature.declaration?.resolve().type;
  // The checker puts the class in the place of `this`.
  const isCopied = node && (isSpelt(signature) || node.kind === SyntaxKind.ThisType);
  return isCopied ? printer.copy(node) : printer.print(signature.getReturnType());
}

/** The groups of lists that a rest parameter stands for, if its type is a tuple or a union. */
function groupsOf(rest, printer) {
  const type = checker.getTypeOfSymbol(rest);
  if (!type.isUnionType() && !type.isTupleType()) return undefined;
  const described = membersOf(type.getNumberIndexType()).filter(
    (argument) => argument.isTypeReference() && argument.getSymbol()?.name === "Described",
  );
  if (described.length === 0) return [{ first: listsIn(membersOf(type), rest, printer) }];
  return described.map((each) => listsFor(describedBy(each, printer)));
}

function formsOf(signature, printer) {
  const symbols = signature.getParameters();
  const groups = signature.hasRestParameter ? groupsOf(symbols.at(-1), printer) : undefined;
  const before = (groups ? symbols.slice(0, -1) : symbols).map((symbol) => parameterOf(symbol, signature, printer));
  const generics = signature.declaration ? printer.typeParameters(signature.declaration.resolve()) : "";
  const result = resultOf(signature, printer);
  const overloads = (part) =>
    (groups ?? [{ first: [[]] }])
      .flatMap((group) => group[part] ?? [])
      .map((list) => ({ generics, parameters: inOrder([...before, ...list]), result }));
  return { first: overloads("first"), others: overloads("others"), last: overloads("last") };
}

function parameterText({ name, type, isOptional, isRest, isWhole }) {
  if (isRest) return `...${name}: ${isWhole ? type : arrayOf(type)}`;
  return fieldOf({ name: identifier(name), type: isOptional ? withoutUndefined(type) : type, isOptional });
}

/** What follows the name in an overload's declaration. */
export const overloadText = ({ generics, parameters, result }) =>
  `${generics}(${parameters.map(parameterText).join(", ")})${result && `: ${result}`}`;

const distinct = (overloads) => [...new Map(overloads.map((each) => [overloadText(each), each])).values()];

/** `all` the overloads for some signatures, and the `main` ones among them, which show each parameter once. */
export function overloadsOf(signatures, printer) {
  const forms = signatures.map((signature) => formsOf(signature, printer));
  const [first, others, last] = ["first", "others", "last"].map((part) =>
    distinct(forms.flatMap((form) => form[part])),
  );
  // Of several that fit a wrong call's length, the one with the most options is most likely meant.
  last.sort((a, b) => a.parameters.length - b.parameters.length);
  return { main: first, all: [...first, ...others, ...last] };
}
