// The text of scalar operations. No result depends on signed overflow, which CUDA leaves undefined.

import { bytesPerElement, isFloat } from "../../base/dtype.js";
import type {
  BitOp,
  Comparison,
  IntegerOp,
  MathFunction,
  Rounding,
  ScalarOp,
  ValueType,
} from "../../kernel/scalar-ops.js";
import type { Definitions } from "./definitions.js";
import { type Dialect, TYPE_NAMES } from "./syntax.js";

/** The operations that are an operator of C, for scalars and vectors alike. */
export const OPERATORS = {
  add: "+",
  sub: "-",
  mul: "*",
  div: "/",
  and: "&",
  or: "|",
  xor: "^",
  eq: "==",
  ne: "!=",
  lt: "<",
  le: "<=",
} as const satisfies Record<"add" | "sub" | "mul" | "div" | Exclude<BitOp, "not"> | Comparison, string>;

/** The operations on the bits of 16-bit floats are left to each language, which has its own means. */
export type SharedOp = Exclude<ScalarOp, Rounding>;

const unsignedOf = (type: ValueType): string => (type === "int64" ? "u64" : "u32");

/** The bodies of the functions of two operands, `a` and `b`. */
const BINARY_FUNCTIONS: Record<IntegerOp | "max" | "min", (type: ValueType) => string> = {
  max: (type) => `return a > b${isFloat(type) ? " || a != a" : ""} ? a : b;`,
  min: (type) => `return a < b${isFloat(type) ? " || a != a" : ""} ? a : b;`,
  truncDiv: (type) => `return b == 0 ? 0 : b == -1 ? 0 - (${unsignedOf(type)})a : a / b;`,
  rem: () => "return b == 0 || b == -1 ? 0 : a % b;",
  floorDiv: (type) =>
    `return b == 0 ? 0 : b == -1 ? 0 - (${unsignedOf(type)})a : a / b - (a % b != 0 && (a < 0) != (b < 0));`,
  mod: () => `if (b == 0 || b == -1) return 0;
  return a % b != 0 && (a < 0) != (b < 0) ? a % b + b : a % b;`,
  shiftLeft: (type) => `return (u64)b < ${8 * bytesPerElement(type)} ? (${unsignedOf(type)})a << b : 0;`,
  shiftRight: (type) => `return (u64)b < ${8 * bytesPerElement(type)} ? a >> b : -(a < 0);`,
  intPow: (type) => `if (b < 0) return a == 1 ? 1 : a == -1 ? (b & 1 ? -1 : 1) : 0;
  ${unsignedOf(type)} power = 1;
  for (${unsignedOf(type)} square = a; b != 0; b >>= 1, square *= square)
    if (b & 1) power *= square;
  return power;`,
};

const isIn = <Table extends object>(table: Table, op: ScalarOp): op is ScalarOp & keyof Table => op in table;

/** The body of `f64 philox(i64 seed, i64 draw, i64 element)`. */
export const PHILOX = `u32 key0 = seed, key1 = (u64)seed >> 32;
  u32 w0 = element, w1 = (u64)element >> 32, w2 = draw, w3 = (u64)draw >> 32;
  for (int round = 0; round < 10; round++, key0 += 0x9e3779b9u, key1 += 0xbb67ae85u) {
    u64 first = (u64)w0 * 0xd2511f53u, second = (u64)w2 * 0xcd9e8d57u;
    w0 = (u32)(second >> 32) ^ w1 ^ key0, w1 = second;
    w2 = (u32)(first >> 32) ^ w3 ^ key1, w3 = first;
  }
  return (f64)(i64)((u64)(w0 >> 5) << 26 | w1 >> 6) * (1.0 / 9007199254740992.0);`;

/** Writes expressions, and adds the helper functions that they call to `definitions`. */
export class ScalarText {
  constructor(
    readonly dialect: Dialect,
    readonly definitions: Definitions,
  ) {}

  /** Defines a helper function once, and gives its name. */
  helper(result: string, name: string, parameters: string, body: () => string): string {
    const { qualifier } = this.dialect;
    return this.definitions.define(name, () => `${qualifier} ${result} ${name}(${parameters}) {\n  ${body()}\n}`);
  }

  /** `op` with a result of `type`. Each operand is a name, a literal, a call, an element or in parentheses. */
  apply(op: SharedOp, type: ValueType, operands: readonly string[]): string {
    const [a, b, c] = operands;
    const name = TYPE_NAMES[type];
    const own = this.dialect.functions?.[`${op} ${type}`];
    if (own) return `${own}(${operands.join(", ")})`;
    const binary = (body: () => string) =>
      `${this.helper(name, `${op}_${name}`, `${name} a, ${name} b`, body)}(${a}, ${b})`;
    if (isIn(BINARY_FUNCTIONS, op)) return binary(() => BINARY_FUNCTIONS[op](type));
    const unsigned = `(${unsignedOf(type)})`;
    switch (op) {
      case "add":
      case "sub":
      case "mul":
        if (type === "bool") return `${a} ${{ add: "|", sub: "^", mul: "&" }[op]} ${b}`;
        return isFloat(type) ? `${a} ${OPERATORS[op]} ${b}` : `(${name})(${unsigned}${a} ${OPERATORS[op]} ${b})`;
      case "neg":
        return isFloat(type) ? `-${a}` : `(${name})(0 - ${unsigned}${a})`;
      case "abs":
        return isFloat(type) ? this.#math("fabs", type, operands) : `(${name})(${a} < 0 ? 0 - ${unsigned}${a} : ${a})`;
      case "not":
        return type === "bool" ? `!${a}` : `(${name})~${a}`;
      case "bitCount":
        return `${this.dialect.bitCount}(${a})`;
      case "where":
        return `${a} ? ${b} : ${c}`;
      case "cast":
        if (type === "bool") return `${a} != 0`;
        return isFloat(type) || type === "int64" ? `(${name})${a}` : `(${name})(i64)${a}`;
      case "logAddExp":
        return binary(() => this.#logAddExp(type));
      case "uniform":
        return `${this.helper("f64", "philox", "i64 seed, i64 draw, i64 element", () => PHILOX)}(${a}, ${b}, ${c})`;
      default:
        return isIn(OPERATORS, op) ? `${a} ${OPERATORS[op]} ${b}` : this.#math(op, type, operands);
    }
  }

  /** Equal operands are set apart because two infinities can't be subtracted. */
  #logAddExp(type: ValueType): string {
    const lesser = this.#math("exp", type, ["a == b ? 0 : a > b ? b - a : a - b"]);
    return `return (a > b ? a : b) + ${this.#math("log1p", type, [lesser])};`;
  }

  #math(name: MathFunction | "fabs", type: ValueType, operands: readonly string[]): string {
    return `${this.dialect.mathPrefix}${name}${type === "float32" ? "f" : ""}(${operands.join(", ")})`;
  }
}
