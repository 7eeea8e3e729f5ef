// Prints the low IR's statements and scalar expressions, as far as C and CUDA spell them alike. A subclass adds the
// rest: vectors, intrinsics, the 16-bit floats and failures.

import type { HalfDType } from "../../base/dtype.js";
import { InternalError } from "../../base/errors.js";
import { apply, constant, constantValue, load, where } from "../../codegen/low/expressions.js";
import {
  type Access,
  type Block,
  type Call,
  type Element,
  type Expression,
  halfOf,
  isBuffer,
  isFloatElement,
  type Op,
  type Operand,
  type Parameter,
  type Statement,
  type Subroutine,
  type Type,
  type Variable,
} from "../../codegen/low/ir.js";
import type { Name } from "../../kernel/kernel.js";
import { MATH_FUNCTIONS, ROUNDED_TO, type ValueType } from "../../kernel/scalar-ops.js";
import type { Definitions } from "./definitions.js";
import { ScalarText, type SharedOp } from "./scalar.js";
import { type Dialect, literalText, parenthesized, TYPE_NAMES } from "./syntax.js";

export type StatementOf<Kind> = Extract<Statement, { kind: Kind }>;
export type Apply = Extract<Expression, { kind: "apply" }>;
export type IntrinsicCall = Extract<Call, { kind: "intrinsic" }>;

/** How tightly an operator binds. All bitwise operators share a level, and always put others in parentheses. */
const BINDING = { conditional: 0, or: 1, and: 2, comparison: 3, bitwise: 4, sum: 5, product: 6, prefix: 7 };

const INFIX: Partial<Record<Op, readonly [operator: string, binding: number]>> = {
  orElse: ["||", BINDING.or],
  andAlso: ["&&", BINDING.and],
  eq: ["==", BINDING.comparison],
  ne: ["!=", BINDING.comparison],
  lt: ["<", BINDING.comparison],
  le: ["<=", BINDING.comparison],
  and: ["&", BINDING.bitwise],
  or: ["|", BINDING.bitwise],
  xor: ["^", BINDING.bitwise],
  shl: ["<<", BINDING.bitwise],
  shr: [">>", BINDING.bitwise],
  add: ["+", BINDING.sum],
  sub: ["-", BINDING.sum],
  mul: ["*", BINDING.product],
  div: ["/", BINDING.product],
  quotient: ["/", BINDING.product],
  remainder: ["%", BINDING.product],
};

/** The text's own words that a name could hide. */
const RESERVED: ReadonlySet<string> = new Set([...Object.values(TYPE_NAMES), ...MATH_FUNCTIONS]);

/** Whether C computes in this very type. Narrower ones are promoted to `int`. */
const isWord = (element: Element): boolean => element.endsWith("32") || element.endsWith("64");

export const braced = (head: string, lines: readonly string[]): string[] => [
  head ? `${head} {` : "{",
  ...lines.map((line) => `  ${line}`),
  "}",
];

export abstract class Printer {
  readonly scalar: ScalarText;

  /** The subroutines and helper functions that the text calls are added to `definitions`. */
  constructor(
    readonly dialect: Dialect,
    readonly definitions: Definitions,
  ) {
    this.scalar = new ScalarText(dialect, definitions);
  }

  /** A call, or something else that is safe as an operand. */
  protected abstract intrinsic(call: IntrinsicCall): string;
  /** The float32 that these bits of a 16-bit float stand for. */
  protected abstract decode(dtype: HalfDType, bits: string): string;
  protected abstract encode(dtype: HalfDType, value: string): string;

  type({ element }: Type): string {
    return TYPE_NAMES[element];
  }

  name(name: Name): string {
    return RESERVED.has(name) ? `${name}_` : name;
  }

  /** `qualifier` goes on a pointer. */
  parameter(parameter: Parameter, qualifier = ""): string {
    const name = this.name(parameter.name);
    if (!isBuffer(parameter)) return `const ${this.type(parameter.type)} ${name}`;
    return `${parameter.written ? "" : "const "}${TYPE_NAMES[parameter.dtype]}* ${qualifier && `${qualifier} `}${name}`;
  }

  /** Defines `subroutine` once, and gives its name. */
  subroutine(subroutine: Subroutine): string {
    return this.definitions.define(subroutine.name, (name) => {
      const { result, parameters, body } = subroutine;
      const list = parameters.map((parameter) => this.parameter(parameter)).join(", ");
      const head = `${this.qualifier(subroutine)} ${result ? this.type(result) : "void"} ${name}(${list})`;
      return braced(head, this.block(body)).join("\n");
    });
  }

  protected qualifier(_: Subroutine): string {
    return this.dialect.qualifier;
  }

  block(block: Block): string[] {
    const lines: string[] = [];
    for (const statement of block) for (const line of this.statement(statement)) lines.push(line);
    return lines;
  }

  statement(statement: Statement): string[] {
    switch (statement.kind) {
      case "let": {
        const { variable, value, mutable } = statement;
        const declared = `${mutable ? "" : "const "}${this.type(variable.type)} ${this.name(variable.name)}`;
        return [value ? `${declared} = ${this.converted(value)};` : `${declared};`];
      }
      case "assign": {
        const { variable, lane, value } = statement;
        if (!lane && this.#isIncrement(variable, value))
          return [`${this.name(variable.name)} += ${this.converted(value.operands[1])};`];
        return [`${this.name(variable.name)}${lane ? `[${this.converted(lane)}]` : ""} = ${this.converted(value)};`];
      }
      case "allocate":
        return [`${TYPE_NAMES[statement.buffer.dtype]} ${this.name(statement.buffer.name)}[${statement.length}];`];
      case "store":
        return [`${statement.mask ? `if (${this.expression(statement.mask)}) ` : ""}${this.store(statement)};`];
      case "for":
        return this.governed(this.loopHead(statement), statement.body);
      case "while":
        return this.governed(`while (${this.expression(statement.condition)})`, statement.body);
      case "if": {
        const head = `if (${this.expression(statement.condition)})`;
        if (statement.otherwise.length === 0) return this.governed(head, statement.body);
        const otherwise = braced("} else", this.block(statement.otherwise));
        return [...braced(head, this.block(statement.body)).slice(0, -1), ...otherwise];
      }
      case "block":
        return braced("", this.block(statement.body));
      case "break":
        return ["break;"];
      case "return":
        return [statement.value ? `return ${this.converted(statement.value)};` : "return;"];
      case "call":
      case "intrinsic":
        return [`${this.#call(statement)};`];
      default:
        throw new InternalError(`this language has no ${statement.kind}`);
    }
  }

  #isIncrement({ name }: Variable, value: Expression): value is Apply {
    if (value.kind !== "apply" || value.op !== "add" || !this.#infixOf(value)) return false;
    return value.operands[0].kind === "variable" && value.operands[0].name === name;
  }

  protected loopHead({ counter, start, end, step }: StatementOf<"for">): string {
    const name = this.name(counter.name);
    const next = constantValue(step) === 1 ? `${name}++` : `${name} += ${this.converted(step)}`;
    const more = this.expression(apply("lt", counter, end));
    return `for (${this.type(counter.type)} ${name} = ${this.converted(start)}; ${more}; ${next})`;
  }

  /** A body of one line follows its head without braces. */
  protected governed(head: string, body: Block): string[] {
    const lines = this.block(body);
    return lines.length === 1 && body[0].kind !== "let" ? [`${head} ${lines[0]}`] : braced(head, lines);
  }

  /** A store as an expression, whatever its mask. A 16-bit float that is only moved is not converted. */
  protected store(store: StatementOf<"store">): string {
    const { buffer, index, value, combiner } = store;
    const [target, half] = [this.element(store), halfOf(buffer)];
    if (half && !combiner && value.kind === "load" && !value.mask && value.buffer.dtype === half)
      return `${target} = ${this.element(value)}`;
    const stored = this.converted(combiner ? apply(combiner, load({ buffer, index }), value) : value);
    return `${target} = ${half ? this.encode(half, stored) : stored}`;
  }

  protected element({ buffer, index }: Access): string {
    return `${this.name(buffer.name)}[${this.converted(index)}]`;
  }

  /** Without parentheses around it. */
  expression(expression: Expression): string {
    switch (expression.kind) {
      case "variable":
        return this.name(expression.name);
      case "constant":
        return literalText(expression.value, expression.type.element, this.dialect);
      case "apply":
        return this.#apply(expression);
      case "load": {
        const { mask, type } = expression;
        if (mask) return this.expression(where(mask, { ...expression, mask: undefined }, constant(0, type)));
        const half = halfOf(expression.buffer);
        return half ? this.decode(half, this.element(expression)) : this.element(expression);
      }
      case "extract":
        return `${parenthesized(this.expression(expression.operands[0]))}[${this.converted(expression.operands[1])}]`;
      case "call":
      case "intrinsic":
        return this.#call(expression);
      default:
        throw new InternalError(`this language has no ${expression.kind}`);
    }
  }

  /** For a place that converts to the right type, where a small integer needs no suffix. */
  converted(expression: Expression): string {
    const { element, lanes } = expression.type;
    const value = lanes > 1 || isFloatElement(element) ? undefined : constantValue(expression);
    return value !== undefined && value >= 0 && value < 2 ** 31 ? `${value}` : this.expression(expression);
  }

  /** In parentheses unless it binds at least as tightly as `least`. */
  operand(expression: Expression, least: number = BINDING.prefix): string {
    const text = this.expression(expression);
    const binding = this.#bindingOf(expression);
    if (binding === undefined) return parenthesized(text);
    return binding < least ? `(${text})` : text;
  }

  argument(operand: Operand): string {
    if (operand.kind !== "pointer") return this.converted(operand);
    return constantValue(operand.index) === 0 ? this.name(operand.buffer.name) : `&${this.element(operand)}`;
  }

  /** Nothing where only the text can tell. */
  #bindingOf(expression: Expression): number | undefined {
    if (expression.type.lanes > 1) return undefined;
    if (expression.kind === "load" && expression.mask) return BINDING.conditional;
    if (expression.kind !== "apply") return BINDING.prefix;
    if (expression.op === "cast") return expression.type.element === "bool" ? BINDING.comparison : BINDING.prefix;
    if (expression.op === "not") return BINDING.prefix;
    return expression.op === "where" ? BINDING.conditional : this.#infixOf(expression)?.[1];
  }

  /** The operator, if it gives the right result as it stands. */
  #infixOf({ op, type: { element }, noWrap }: Apply) {
    const mayOverflow = op === "add" || op === "sub" || op === "mul";
    const isDefined = noWrap || this.dialect.wraps || !element.startsWith("int");
    return !mayOverflow || (isWord(element) && isDefined) ? INFIX[op] : undefined;
  }

  #apply(expression: Apply): string {
    const { op, operands } = expression;
    const { element } = expression.type;
    const [a, b, c] = operands;
    const infix = this.#infixOf(expression);
    if (infix) {
      const [operator, binding] = infix;
      const least = binding === BINDING.bitwise ? [BINDING.prefix, BINDING.prefix] : [binding, binding + 1];
      if (binding === BINDING.comparison) least.fill(BINDING.sum);
      const left = op === "shl" || op === "shr" ? this.operand(a) : this.#beside(a, b, least[0]);
      return `${left} ${operator} ${this.#beside(b, a, least[1])}`;
    }
    switch (op) {
      case "where":
        return `${this.operand(a, BINDING.or)} ? ${this.#beside(b, c, BINDING.or)} : ${this.#beside(c, b, BINDING.or)}`;
      case "cast":
        if (element === "bool" || isFloatElement(a.type.element)) break;
        return `(${TYPE_NAMES[element]})${this.operand(a)}`;
      case "roundToFloat16":
      case "roundToBfloat16":
        return this.round(ROUNDED_TO[op], this.expression(a));
      case "fma":
        return `${this.dialect.mathPrefix}fma${element === "float32" ? "f" : ""}(${this.#list(operands)})`;
      case "bitcast":
        return this.#bitcast(a, element);
    }
    return this.scalar.apply(
      op as SharedOp,
      element as ValueType,
      operands.map((each) => this.operand(each)),
    );
  }

  /** An operand that takes its type from `other`, unless that is a constant too. */
  #beside(expression: Expression, other: Expression, least: number): string {
    const isTyped = expression.kind === "constant" && other.kind !== "constant";
    return isTyped ? this.converted(expression) : this.operand(expression, least);
  }

  protected round(dtype: HalfDType, value: string): string {
    return this.decode(dtype, this.encode(dtype, value));
  }

  #bitcast(value: Expression, element: Element): string {
    const [from, to] = [TYPE_NAMES[value.type.element], TYPE_NAMES[element]];
    const body = () => `union { ${from} from; ${to} to; } pun = {x};\n  return pun.to;`;
    return `${this.scalar.helper(to, `${from}_as_${to}`, `${from} x`, body)}(${this.expression(value)})`;
  }

  #call(call: Call): string {
    return call.kind === "call"
      ? `${this.subroutine(call.callee)}(${this.#list(call.operands)})`
      : this.intrinsic(call);
  }

  #list(operands: readonly Operand[]): string {
    return operands.map((operand) => this.argument(operand)).join(", ");
  }
}
