// Two traces of `if (++step % 4 === 0)` agree, and the fourth would not. Only the source text shows such a counter.
// One that is missed is left to the trial, and a false one only costs tracing.

import { memoized, unique } from "../base/arrays.js";

const COMMENTS_AND_STRINGS = /\/\/.*|\/\*[\s\S]*?\*\/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'/g;

/** A variable, or a field of one, and no part of a longer name. */
const whole = (name: string): string => String.raw`(?<![\w$.#])${name}(?![\w$])`;
const PATH = whole(String.raw`([A-Za-z_$][\w$]*(?:\.#?[\w$]+)*)`);
const STEP = String.raw`(?:\+\+|--)`;

/** `++n`, `n++`, `n += …` and `n = n + …`, with their kin. */
const UPDATE = new RegExp(
  [STEP + PATH, String.raw`${PATH}(?:${STEP}|\s*[-+*/]=)`, String.raw`${PATH}\s*=\s*\(?\3\s*[-+*/]`].join("|"),
  "g",
);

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
  const statement = new RegExp(String.raw`(?<=(?:[{};)\n]|=>\s*\()\s*)${update}(?=[ \t]*[;,}\n])`, "g");
  return new RegExp(name).test(source.replace(statement, ""));
}

const known = new WeakMap<object, readonly string[]>();

/** The numbers from outside that a function or a class changes and reads, as far as its own text shows. */
export const countersIn = (code: object): readonly string[] =>
  memoized(known, code, () => {
    const source = Function.prototype.toString.call(code).replace(COMMENTS_AND_STRINGS, "");
    const paths = unique([...source.matchAll(UPDATE)].map((match) => match[1] ?? match[2] ?? match[3]));
    return paths.filter((path) => isClosedOver(source, path.split(".")[0]) && isRead(source, path));
  });

/** Those among an object's private fields. */
export function privateCountersOf(object: object): string[] {
  const prototype: object | null = Object.getPrototypeOf(object);
  if (typeof prototype?.constructor !== "function") return [];
  return [...countersIn(prototype.constructor).filter((path) => path.includes("#")), ...privateCountersOf(prototype)];
}
