// What a function's own text shows of the state that it closes over. JavaScript has no other way to see a closure's
// variables, and no number of traces can stand in for that: two of `if (++step % 4 === 0)` agree, and the fourth would
// not. The text of a helper is out of reach, so what is found here is real, but need not be all.

import { memoized } from "../../base/arrays.js";
import { BoundedMap } from "../../base/bounded-map.js";
import { endsOperand, type Token, tokenize } from "../../base/tokens.js";

/** A write to a variable that the function does not declare, or to something in one. */
export interface OuterWrite {
  /** The variable, and the fields up to the first computed one: `stats.rows`. */
  readonly path: string;
  /** The last of those fields. */
  readonly field: string | undefined;
  /** The field that it assigns or the method that it calls, unless that is computed. */
  readonly member: string | undefined;
  /** Whether it changes an object, rather than the variable itself. */
  readonly isToObject: boolean;
  /** Whether the new value comes from the old one, and either the function uses it or it is a running total. */
  readonly isCounter: boolean;
  /** Whether a method makes it, as `push` does. */
  readonly isCall: boolean;
}

/** A mention of a variable, with the fields that follow it. `end` is the position after the last of those. */
interface Mention {
  readonly names: readonly string[];
  readonly start: number;
  readonly end: number;
  readonly isIndexed: boolean;
}

const STEPS = new Set(["++", "--"]);
const COMPOUND = /^(?:\*\*|<<|>>>?|[-+*/%&|^])=$/;
/** The length of a list and the place of an iterator are counts too. */
const MOVES = new Set(["push", "pop", "shift", "unshift", "splice", "next"]);
const TAKE_NOTHING = new Set(["pop", "shift", "clear"]);
const CHANGES = new Set([...MOVES, "set", "delete", "clear"]);
/** Each write has one of these. Most functions assign only in declarations, and need no closer look. */
const MAY_WRITE = new RegExp(
  String.raw`\+\+|--|(?<![=!]|\b(?:const|let|var) \w+ ?)=(?![=>])|\b(?:${[...CHANGES].join("|")})\b`,
);
const DECLARATIONS = new Set(["const", "let", "var"]);
const CONTROL = new Set(["if", "while", "for", "await", "switch"]);

class FunctionText {
  readonly #tokens: readonly Token[];

  constructor(source: string) {
    this.#tokens = tokenize(source);
  }

  #text(at: number): string | undefined {
    return this.#tokens[at]?.text;
  }

  /** The position after a token, or after all that it opens. */
  #skip(at: number): number {
    return Math.max(at, this.#tokens[at]?.partner ?? at) + 1;
  }

  #isVariable(at: number): boolean {
    const before = this.#text(at - 1);
    const isKey = this.#text(at + 1) === ":" && (before === "{" || before === ",");
    return this.#tokens[at].isName && before !== "." && before !== "?." && !isKey;
  }

  /** The names in a list of bindings that starts at `at`, less those in default values and initializers. */
  #bound(at: number): string[] {
    const names: string[] = [];
    let isValue = false;
    for (; at < this.#tokens.length; at = this.#skip(at)) {
      const { text, partner = at, startsLine } = this.#tokens[at];
      const isNewStatement = startsLine && this.#tokens[at].isName && endsOperand(this.#tokens[at - 1]);
      if (text === ";" || partner < at || isNewStatement) break;
      if (text === "=" || text === "of" || text === "in" || text === ",") isValue = text !== ",";
      else if (!isValue && partner > at) names.push(...this.#bound(at + 1));
      else if (!isValue && this.#isVariable(at)) names.push(text);
    }
    return names;
  }

  /** Blocks are ignored: a name that is declared anywhere in the function counts as its own throughout. */
  get #declared(): Set<string> {
    const declaredBy = ({ text, partner = 0, isName }: Token, at: number): string[] => {
      if (DECLARATIONS.has(text) && this.#isVariable(at)) return this.#bound(at + 1);
      if (isName && ["function", "class"].includes(this.#text(at - 1) as string)) return [text];
      if (isName && this.#text(at + 1) === "=>") return [text];
      const after = text === "(" && this.#text(partner + 1);
      const isParameters = after === "=>" || (after === "{" && !CONTROL.has(this.#text(at - 1) as string));
      return isParameters ? this.#bound(at + 1) : [];
    };
    return new Set(this.#tokens.flatMap(declaredBy));
  }

  #mentionAt(start: number): Mention {
    const names = [this.#tokens[start].text];
    let [end, isIndexed] = [start + 1, false];
    for (; [".", "?.", "["].includes(this.#text(end) as string); ) {
      isIndexed ||= !this.#tokens[end + 1].isName || this.#text(end) === "[";
      if (!isIndexed) names.push(this.#tokens[end + 1].text);
      end = this.#skip(this.#text(end) === "[" ? end : end + 1);
    }
    return { names, start, end, isIndexed };
  }

  /** The position of the `=` that assigns to a mention, directly or through a pattern such as `[a, b] =`. */
  #assignmentTo({ start, end }: Mention): number | undefined {
    if (this.#text(end) === "=") return end;
    if (
      ![",", "]", "}"].includes(this.#text(end) as string) ||
      !["[", "{", ",", ":"].includes(this.#text(start - 1) as string)
    )
      return undefined;
    const closer = this.#endOf(end, []);
    const opener = this.#tokens[closer]?.partner;
    return opener !== undefined && this.#text(closer + 1) === "=" && !endsOperand(this.#tokens[opener - 1])
      ? closer + 1
      : undefined;
  }

  /** Where the expression from `at` on ends: at one of `separators`, a new statement, or the bracket around it. */
  #endOf(at: number, separators: readonly string[]): number {
    for (; at < this.#tokens.length; at = this.#skip(at)) {
      const { text, partner = at, startsLine, isName } = this.#tokens[at];
      if (partner < at || text === ";" || separators.includes(text)) break;
      if (startsLine && isName && endsOperand(this.#tokens[at - 1])) break;
    }
    return at;
  }

  /** Whether the tokens from `start` up to `end` are an expression whose value is dropped. */
  #isStatement(start: number, end: number): boolean {
    const before = this.#text(start - 1) as string;
    const isFirst =
      ["{", "}", ";", ")", "else"].includes(before) ||
      (this.#tokens[start].startsLine && endsOperand(this.#tokens[start - 1])) ||
      (before === "(" && this.#text(start - 2) === "=>");
    const isLast = [";", ",", "}"].includes(this.#text(end) as string) || this.#tokens[end]?.startsLine === true;
    return isFirst && isLast;
  }

  /** Whether a mention calls one of the language's own methods that change an object. Users give theirs such names too. */
  #isChangingCall({ names, start, end, isIndexed }: Mention): boolean {
    const method = this.#text(end - 1) as string;
    if (this.#text(end) !== "(" || !this.#text(end - 2)?.endsWith(".")) return false;
    if (names[0] === "this" && names.length === 2 && !isIndexed) return false;
    if (TAKE_NOTHING.has(method)) return this.#text(end + 1) === ")";
    // A typed array's `set` of one argument gives nothing, where that of `x.at(i)` gives a copy.
    if (method === "set")
      return this.#text(this.#endOf(end + 1, [","])) === "," || this.#isStatement(start, this.#skip(end));
    return CHANGES.has(method);
  }

  /** Whether a write spells `??=`, as `if (!cache) cache = make()` does. One that makes nothing sets a flag. */
  #fillsCache({ names, start, end, isIndexed }: Mention): boolean {
    if (this.#tokens[this.#endOf(end, [","]) - 1].partner === undefined) return false;
    const closer = start - (this.#text(start - 1) === "{" ? 2 : 1);
    const opener = this.#tokens[closer]?.partner;
    if (isIndexed || opener === undefined || this.#text(opener - 1) !== "if") return false;
    const test = this.#tokens.slice(opener + 1, closer).reduce((text, token) => text + token.text, "");
    const path = names.join(".");
    return test === `!${path}` || /^(.*?)===?(?:undefined|null)$/.exec(test)?.[1] === path;
  }

  /** The write that a mention is the target of, with the extent of that expression. */
  #writeTo(mention: Mention) {
    const { names, start, end, isIndexed } = mention;
    const [next, method] = [this.#text(end) as string, this.#text(end - 1) as string];
    if (this.#isChangingCall(mention)) {
      const target = isIndexed ? names : names.slice(0, -1);
      return { names: target, start, end: this.#skip(end), isUpdate: MOVES.has(method), isCall: true };
    }
    const write = (from: number, to: number, isUpdate: boolean) => ({
      names,
      start: from,
      end: to,
      isUpdate,
      isCall: false,
    });
    if (STEPS.has(this.#text(start - 1) as string) && !this.#tokens[start].startsLine)
      return write(start - 1, end, true);
    if (STEPS.has(next) && !this.#tokens[end].startsLine) return write(start, end + 1, true);
    if (COMPOUND.test(next)) return write(start, this.#endOf(end, [","]), true);
    const equals = this.#assignmentTo(mention);
    if (equals === undefined || this.#fillsCache(mention)) return undefined;
    return write(start, this.#endOf(equals, [","]), false);
  }

  get outerWrites(): OuterWrite[] {
    const declared = this.#declared;
    const mentions = this.#tokens.flatMap(({ text }, at) =>
      this.#isVariable(at) && !declared.has(text) && endsOperand(this.#tokens[at]) ? this.#mentionAt(at) : [],
    );
    return mentions.flatMap((mention) => {
      const write = this.#writeTo(mention);
      if (!write) return [];
      const { names, start, end, isUpdate, isCall } = write;
      const others = mentions.filter((other) => other !== mention && names.every((name, i) => other.names[i] === name));
      const isInside = (other: Mention) => other.start > start && other.start < end;
      // `cache = cache ?? make()` and `weight = weight.to(device)` count nothing.
      const isOldValue = (other: Mention) =>
        isInside(other) &&
        (isCall || other.names.length === names.length) &&
        !(this.#text(other.start - 1) === "=" && ["??", "||"].includes(this.#text(other.end) as string));
      const isUsed = (other: Mention) => {
        const own = this.#writeTo(other);
        return !(own && this.#isStatement(own.start, own.end)) && !isInside(other);
      };
      // `rows += x.size(0)` is kept for the caller. With a constant step it may count traces, as `traces++` does.
      const isTotal =
        !isCall && this.#tokens.slice(mention.end, end).some(({ isName, text }) => isName && !names.includes(text));
      return {
        path: names.join("."),
        field: names.length > 1 ? names.at(-1) : undefined,
        member: this.#tokens[mention.end - 1].isName ? this.#text(mention.end - 1) : undefined,
        isToObject: isCall || mention.isIndexed || names.length > 1,
        isCounter:
          (isUpdate || others.some(isOldValue)) && (isTotal || !this.#isStatement(start, end) || others.some(isUsed)),
        isCall,
      };
    });
  }
}

const MOST_REMEMBERED = 512;
const bySource = new BoundedMap<string, readonly OuterWrite[]>(MOST_REMEMBERED);

const sourceOf = (code: object): string => Function.prototype.toString.call(code);

/** Those of a function or a class. Filling a cache with `??=` is not among them. */
export const outerWritesOf = (code: object): readonly OuterWrite[] =>
  memoized(bySource, sourceOf(code), (source) => (MAY_WRITE.test(source) ? new FunctionText(source).outerWrites : []));

/** The text of a native or a bound function says nothing. */
export const mayUseThis = (fn: object): boolean => /\b(this|super)\b|\[native code\]/.test(sourceOf(fn));

/** The counters that a function closes over. The engine's random numbers have one too. */
export function countersIn(fn: object): string[] {
  const paths = outerWritesOf(fn).flatMap(({ path, isCounter }) => (isCounter ? path : []));
  return sourceOf(fn).includes("Math.random(") ? [...paths, "the state of Math.random"] : paths;
}

const byClass = new WeakMap<object, readonly string[]>();

/** Marks a base class of the library's own whose private fields count nothing, which saves reading its text. */
export const hasNoCounters = ({ prototype }: { prototype: object }): void => void byClass.set(prototype, []);

/** Those among an object's private fields. Lists are left out, since classes fill most of them once. */
export function privateCountersOf(object: object): readonly string[] {
  const prototype: object | null = Object.getPrototypeOf(object);
  if (typeof prototype?.constructor !== "function") return [];
  return memoized(byClass, prototype, () => {
    const writes = sourceOf(prototype.constructor).includes(".#") ? outerWritesOf(prototype.constructor) : [];
    const own = writes.flatMap(({ path, isCounter, isCall }) =>
      isCounter && !isCall && path.includes("#") ? path : [],
    );
    return [...own, ...privateCountersOf(prototype)];
  });
}
