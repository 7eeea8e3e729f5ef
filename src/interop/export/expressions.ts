// The Python expressions in which a file states sizes, their ranges and its guards. They are parsed and interpreted,
// never run: all that they can do is arithmetic, and look into the program's arguments.

import { MAX_NESTING } from "../../base/tree.js";
import type { Size } from "../../sizes/index.js";
import { type Arithmetic, arithmeticNamed, type PyNumber, SymFloat } from "../aten/numbers.js";
import type { Json } from "./json.js";

export type Expression =
  | { readonly kind: "number"; readonly value: number }
  /** `s0` is the path `["s0"]`, and `L['x'].size()[1]` is `["L", "x", "size()", 1]`. */
  | { readonly kind: "path"; readonly path: Path }
  | { readonly kind: "call"; readonly operation: Arithmetic; readonly operands: readonly Expression[] };

export type Path = readonly (string | number)[];

const TOKEN = /\d+\.?\d*(?:e[+-]?\d+)?|\w+|'[^']*'|"[^"]*"|\*\*|\/\/|<<|>>|[<>=!]=|\S/g;

const MOST_TOKENS = 4096;

const COMPARISON = 4;
const NEGATION = 11;

/** Python's operators, each with its name and how tightly it binds. */
const INFIX = new Map<string, readonly [name: string, power: number]>(
  [
    { or: "or" },
    { and: "and" },
    {},
    { "==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge" },
    { "|": "or" },
    {},
    { "&": "and" },
    { "<<": "lshift", ">>": "rshift" },
    { "+": "add", "-": "sub" },
    { "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod" },
    {},
    { "**": "pow" },
  ].flatMap((level, i) => Object.entries(level).map(([token, name]) => [token, [name, i + 1]] as const)),
);

const CONSTANTS = new Map(Object.entries({ True: 1, False: 0, "math.inf": Infinity, int_oo: Infinity }));

/** These take any number of operands. */
const FOLDED = /^(Add|Mul|Min|Max|min|max)$/;

const isString = (token: string): boolean => /^['"]./.test(token);

/** A Pratt parser. */
class Parser {
  readonly #tokens: string[];
  #depth = 0;

  constructor(readonly json: Json) {
    this.#tokens = (json.text().match(TOKEN) ?? []).reverse();
    if (this.#tokens.length > MOST_TOKENS) this.#refuse();
  }

  whole(): Expression {
    const expression = this.#expression(0);
    return this.#tokens.length === 0 ? expression : this.#refuse();
  }

  #refuse(): never {
    return this.json.refuse("an expression of sizes");
  }

  #next(): string {
    return this.#tokens.pop() ?? this.#refuse();
  }

  #takes(token: string): boolean {
    return this.#tokens.at(-1) === token && Boolean(this.#tokens.pop());
  }

  #expect<T>(token: string, result: T): T {
    return this.#takes(token) ? result : this.#refuse();
  }

  #call(name: string, ...operands: Expression[]): Expression {
    const operation = arithmeticNamed(name) ?? this.#refuse();
    return operands.length === operation.arity ? { kind: "call", operation, operands } : this.#refuse();
  }

  /** What follows, as far as its operators bind more tightly than `least`. */
  #expression(least: number): Expression {
    if (++this.#depth > MAX_NESTING) this.#refuse();
    let left = this.#prefix();
    let compared: Expression | undefined;
    for (;;) {
      const [name, power = 0] = INFIX.get(this.#tokens.at(-1) as string) ?? [];
      if (!name || power <= least) break;
      this.#next();
      const right = this.#expression(name === "pow" ? NEGATION - 1 : power);
      // `a < b < c` is `a < b and b < c`.
      const isChained = compared && power === COMPARISON;
      left = isChained
        ? this.#call("and", left, this.#call(name, compared as Expression, right))
        : this.#call(name, left, right);
      compared = power === COMPARISON ? right : undefined;
    }
    if (least === 0 && this.#takes("if"))
      left = this.#call("select", this.#expect("else", this.#expression(0)), left, this.#expression(0));
    this.#depth--;
    return left;
  }

  #prefix(): Expression {
    const token = this.#next();
    if (token === "(") return this.#expect(")", this.#expression(0));
    if (token === "-") return this.#call("neg", this.#expression(NEGATION));
    if (token === "not") return this.#call("not", this.#expression(COMPARISON - 1));
    if (/^\d/.test(token)) return { kind: "number", value: Number(token) };
    return /^\w/.test(token) ? this.#named(token) : this.#refuse();
  }

  #named(name: string): Expression {
    const path: (string | number)[] = [name];
    for (;;) {
      if (this.#takes(".")) path.push(this.#next());
      else if (this.#takes("[")) {
        const key = this.#next();
        path.push(this.#expect("]", isString(key) ? key.slice(1, -1) : Number(key)));
      } else if (!this.#takes("(")) break;
      else if (this.#takes(")")) path.push(`${path.pop()}()`);
      else return this.#applied(path.join("."));
    }
    const value = CONSTANTS.get(path.join("."));
    return value === undefined ? { kind: "path", path } : { kind: "number", value };
  }

  #applied(name: string): Expression {
    if (name === "Symbol" || name === "Float") {
      const text = this.#next().slice(1, -1);
      // The rest are SymPy's assumptions, or a precision.
      while (this.#next() !== ")");
      return name === "Symbol" ? { kind: "path", path: [text] } : { kind: "number", value: Number(text) };
    }
    const operands = [this.#expression(0)];
    while (this.#takes(",")) operands.push(this.#expression(0));
    return this.#expect(
      ")",
      FOLDED.test(name) ? operands.reduce((a, b) => this.#call(name, a, b)) : this.#call(name, ...operands),
    );
  }
}

export const parseExpression = (json: Json): Expression => new Parser(json).whole();

export const pathsIn = (expression: Expression): Path[] =>
  expression.kind === "call"
    ? expression.operands.flatMap(pathsIn)
    : expression.kind === "path"
      ? [expression.path]
      : [];

function numberOf(expression: Expression, lookUp: (path: Path) => Size): PyNumber {
  if (expression.kind !== "call") return expression.kind === "number" ? expression.value : lookUp(expression.path);
  const operands = expression.operands.map((operand) => numberOf(operand, lookUp));
  return expression.operation.compute(operands, "cpu");
}

export function evaluate(expression: Expression, lookUp: (path: Path) => Size): Size {
  const number = numberOf(expression, lookUp);
  return number instanceof SymFloat ? number.pinned() : number;
}
