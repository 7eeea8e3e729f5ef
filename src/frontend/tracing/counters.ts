// Two traces of `if (++step % 4 === 0)` agree, and the fourth would not. Only the source text shows such a counter.
// One that is missed is left to the trial, and a false one only costs tracing.

import { memoized, unique } from "../../base/arrays.js";

const COMMENTS_AND_STRINGS = /\/\/.*|\/\*[\s\S]*?\*\/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'/g;

/** A variable, or a field of one, and no part of a longer name. */
const whole = (name: string): string => String.raw`(?<![\w$.#])${name}(?![\w$])`;
const PATH = whole(String.raw`([A-Za-z_$][\w$]*(?:\.#?[\w$]+)*)`);
const STEP = String.raw`(?:\+\+|--)`;
/** The length of a list and the place of an iterator are counts too. */
const MOVE = String.raw`\.(?:push|pop|shift|unshift|next)\(`;

/** `++n`, `n++`, `n += …` and `n = n + …`, with their kin. */
const COUNTING = String.raw`${STEP}${PATH}|${PATH}(?:${STEP}|\s*[-+*/]=)|${PATH}\s*=\s*\(?\3\s*[-+*/]`;

const escaped = (path: string): string => path.replace(/[$.]/g, "\\$&");

/** A variable of the function's own is first mentioned where it is declared, and so not as an operand. */
function isClosedOver(source: string, variable: string): boolean {
  const name = whole(escaped(variable));
  const operand = new RegExp(String.raw`(?<=[-+*/%<]\s*)${name}|${name}\s*(?:[-+*/%<>.]|[=!]=|=\s*\(?${name})`);
  return variable === "this" || source.search(operand) === source.search(name);
}

/** A count that nothing in the function reads, as one of its traces, can't change what it does. */
function isRead(source: string, path: string): boolean {
  const name = whole(escaped(path));
  const update = String.raw`(?:${STEP}${name}|${name}(?:${STEP}|\s*[-+*/]=[^;,\n]*))`;
  const statement = new RegExp(
    String.raw`(?<=(?:[{};)\n]|=>\s*\()\s*)(?:${update}(?=[ \t]*[;,}\n])|${name}${MOVE})`,
    "g",
  );
  return new RegExp(name).test(source.replace(statement, ""));
}

/** What from outside `code` is changed by one of `updates` and also read. */
function search(code: object, updates: string): string[] {
  const source = Function.prototype.toString.call(code).replace(COMMENTS_AND_STRINGS, "");
  const paths = unique([...source.matchAll(new RegExp(updates, "g"))].map((match) => match.slice(1).join("")));
  return paths.filter((path) => isClosedOver(source, path.split(".")[0]) && isRead(source, path));
}

/** The counters that a function closes over, as far as its own text shows. */
export const countersIn = (fn: object): string[] => search(fn, `${COUNTING}|${PATH}${MOVE}`);

const byClass = new WeakMap<object, readonly string[]>();

/** Those among an object's private fields. Lists are left out, since classes fill most of them once. */
export function privateCountersOf(object: object): readonly string[] {
  const prototype: object | null = Object.getPrototypeOf(object);
  if (typeof prototype?.constructor !== "function") return [];
  return memoized(byClass, prototype, () => [
    ...search(prototype.constructor, COUNTING).filter((path) => path.includes("#")),
    ...privateCountersOf(prototype),
  ]);
}
