// Prints the low IR as C, with the vectors of GCC and Clang.

import { memoized } from "../../../base/arrays.js";
import type { HalfDType } from "../../../base/dtype.js";
import { InternalError } from "../../../base/errors.js";
import { bitcast, constantValue } from "../../../codegen/low/expressions.js";
import type { Access, Expression, Statement, Subroutine, Type } from "../../../codegen/low/ir.js";
import { decodeHalf, encodeHalf, roundToBfloat16 } from "../../../codegen/math/halves.js";
import { CACHE_LINE, type CpuTarget } from "../../../host/vector-units.js";
import { isComparison, type ScalarOp } from "../../../kernel/scalar-ops.js";
import { Definitions } from "../../c-family/definitions.js";
import { type Apply, braced, type IntrinsicCall, Printer, type StatementOf } from "../../c-family/printer.js";
import { OPERATORS } from "../../c-family/scalar.js";
import { type Dialect, literalText, parenthesized, TYPE_NAMES } from "../../c-family/syntax.js";
import { gather, load, loadStrided, store } from "../simd/memory.js";
import { applyToVectors } from "../simd/operations.js";
import { bytesOf, integerOf, type Lane, laneOf, Vectors } from "../simd/vectors.js";
import { printIntrinsic } from "./intrinsics.js";

/** Built-in functions need no header, which would take as long to read as a kernel takes to compile. */
const C: Dialect = {
  qualifier: "static inline",
  mathPrefix: "__builtin_",
  bitCount: "__builtin_popcount",
  infinity: "__builtin_inff()",
  nan: '__builtin_nanf("")',
  wraps: true,
};

const isUniform = ({ kind }: Expression): boolean => kind === "constant" || kind === "splat";

/** The integers that a mask comes as. A comparison gives those as wide as its operands, and a variable holds int32. */
function widthOf(mask: Expression): Lane {
  if (mask.kind !== "apply") return "i32";
  const [first, second = first] = mask.operands;
  if (mask.op === "bitcast" || mask.op === "cast" || isComparison(mask.op as ScalarOp))
    return integerOf(laneOf(first.type.element));
  return mask.op === "and" && widthOf(first) === "i64" ? widthOf(second) : "i32";
}

/** Each subroutine with all that it needs, by vector unit and name. Most kernels of a program call the same few. */
const PRINTED = new Map<string, Definitions>();

/** Serves for one function, whose scratch memory it lays out. */
export class CPrinter extends Printer {
  readonly #vectors = new Map<number, Vectors>();
  #scratchBytes = 0;

  constructor(
    definitions: Definitions,
    readonly target: CpuTarget,
  ) {
    super(C, definitions);
  }

  vectors({ lanes }: Pick<Type, "lanes">): Vectors {
    return memoized(this.#vectors, lanes, () => new Vectors(this, lanes));
  }

  override type(type: Type): string {
    return type.lanes === 1 ? super.type(type) : this.vectors(type).type(laneOf(type.element));
  }

  decode(dtype: HalfDType, bits: string): string {
    return `${this.subroutine(decodeHalf(dtype, 1))}(${bits})`;
  }

  encode(dtype: HalfDType, value: string): string {
    return `${this.subroutine(encodeHalf(dtype, 1))}(${value})`;
  }

  protected override round(dtype: HalfDType, value: string): string {
    return dtype === "bfloat16" ? `${this.subroutine(roundToBfloat16(1))}(${value})` : super.round(dtype, value);
  }

  protected intrinsic(call: IntrinsicCall): string {
    return printIntrinsic(this, call);
  }

  protected override qualifier({ inlining }: Subroutine): string {
    if (inlining === "never") return "static __attribute__((noinline))";
    return inlining === "always" ? `${C.qualifier} __attribute__((always_inline))` : C.qualifier;
  }

  override subroutine(subroutine: Subroutine): string {
    const printed = memoized(PRINTED, `${this.target.isa} ${subroutine.name}`, () => {
      const printer = new CPrinter(new Definitions(), this.target);
      printer.#define(subroutine);
      return printer.definitions;
    });
    this.definitions.include(printed);
    return subroutine.name;
  }

  #define(subroutine: Subroutine): string {
    if (!subroutine.isInPlace) return super.subroutine(subroutine);
    return this.definitions.define(subroutine.name, (name) => {
      const all = subroutine.parameters.map((each) => ({
        name: each.name,
        type: this.type((each as Expression).type),
      }));
      const head = `${C.qualifier} void ${name}(${all.map(({ name, type }) => `${type} *_${name}`).join(", ")})`;
      const reads = all.map(({ name, type }) => `${type} ${name} = *_${name};`);
      const writes = all.map(({ name }) => `*_${name} = ${name};`);
      return braced(head, [...reads, ...this.block(subroutine.body), ...writes]).join("\n");
    });
  }

  override statement(statement: Statement): string[] {
    if (statement.kind === "allocate") return [this.#allocate(statement)];
    if (statement.kind === "fail") return [`fail(_call, ${statement.site}, ${this.converted(statement.witness)});`];
    if (statement.kind === "store" && statement.value.type.lanes > 1) {
      const { buffer, value, mask } = statement;
      const operands = [this.#address(statement), this.operand(value), mask && this.expression(mask)] as const;
      return [`${store(this.vectors(value.type), buffer.dtype, ...operands)};`];
    }
    if (statement.kind === "assign" && statement.lane && statement.value.type.element === "bool") {
      const { variable, lane, value } = statement;
      return [`${this.name(variable.name)}[${this.converted(lane)}] = -${this.operand(value)};`];
    }
    if (statement.kind === "call" && statement.callee.isInPlace) {
      const places = statement.operands.map((operand) => `&${this.argument(operand)}`);
      return [`${this.subroutine(statement.callee)}(${places.join(", ")});`];
    }
    return super.statement(statement);
  }

  #allocate({ buffer, length }: StatementOf<"allocate">): string {
    const [type, name, offset] = [TYPE_NAMES[buffer.dtype], this.name(buffer.name), this.#scratchBytes];
    if (buffer.space !== "scratch") return `${type} ${name}[${length}] __attribute__((aligned(${CACHE_LINE})));`;
    this.#scratchBytes += Math.ceil((length * bytesOf(type)) / CACHE_LINE) * CACHE_LINE;
    return `${type} *restrict ${name} = _scratch + ${offset};`;
  }

  #address({ buffer, index }: Access): string {
    return this.argument({ kind: "pointer", buffer, index });
  }

  override expression(expression: Expression): string {
    const { element, lanes } = expression.type;
    if (lanes > 1) return element === "bool" ? this.mask(expression, "i32") : this.#vector(expression);
    const isLaneOfMask = expression.kind === "extract" && element === "bool";
    return isLaneOfMask ? `(-${super.expression(expression)})` : super.expression(expression);
  }

  /** A mask as all ones or none, in integers of `width`. */
  mask(mask: Expression, width: Lane): string {
    return this.vectors(mask.type).convert(this.#vector(mask), widthOf(mask), width);
  }

  /** A mask comes in its own width. */
  #vector(expression: Expression): string {
    const [v, lane] = [this.vectors(expression.type), laneOf(expression.type.element)];
    switch (expression.kind) {
      case "constant":
      case "splat":
        return Object.is(constantValue(expression), 0) ? v.zero(lane) : v.splat(lane, this.#inEveryLane(expression));
      case "iota":
        return v.iota(lane);
      case "shuffle":
        return this.#shuffle(expression);
      case "apply":
        return this.#apply(expression);
      case "load": {
        const { buffer, index, stride } = expression;
        const mask = expression.mask && this.expression(expression.mask);
        if (index.type.lanes > 1) return gather(v, buffer.dtype, this.name(buffer.name), this.expression(index), mask);
        if (stride) return loadStrided(v, buffer.dtype, this.#address(expression), this.converted(stride));
        return load(v, buffer.dtype, this.#address(expression), mask);
      }
      default:
        return super.expression(expression);
    }
  }

  /** The scalar of a constant or a splat, safe as an operand. */
  #inEveryLane(vector: Expression): string {
    const { element } = vector.type;
    const scalar =
      vector.kind === "splat"
        ? this.operand(vector.operands[0])
        : literalText((vector as Expression & { kind: "constant" }).value, element, C);
    return element === "bool" ? `(-${scalar})` : scalar;
  }

  #shuffle({ type, operands, picks }: Expression & { kind: "shuffle" }): string {
    const [v, lane, given] = [this.vectors(type), laneOf(type.element), operands[0].type.lanes];
    const texts = operands.map((operand) => this.expression(operand));
    if (given === 1) return v.of(lane, (position) => texts[picks[position]]);
    if (given === type.lanes) return v.shuffle(lane, texts[0], texts.at(-1) as string, (position) => picks[position]);
    if (picks.some((pick, position) => pick !== picks[0] + position))
      throw new InternalError("a shuffle that changes a vector's length must split or join it");
    return given < type.lanes ? v.joined(lane, texts) : v.withLanes(given).half(lane, texts[0], picks[0] / type.lanes);
  }

  #apply(expression: Apply): string {
    const { op, type, operands } = expression;
    const [v, lane] = [this.vectors(type), laneOf(type.element)];
    const [a, b, c] = operands;
    const from = a.type.element;
    if (op === "where") return v.blend(lane, this.mask(a, integerOf(lane)), this.expression(b), this.expression(c));
    if (op === "bitcast") {
      if (from === "bool") return this.mask(a, lane);
      return type.element === "bool" ? this.expression(a) : `(${this.type(type)})${this.operand(a)}`;
    }
    if (op === "cast" && from === "bool" && lane === "i64") return `${this.operand(bitcast(a, "int64"))} & 1`;
    if (op === "and" && type.element === "bool" && widthOf(expression) === "i64")
      return operands.map((operand) => parenthesized(this.#vector(operand))).join(" & ");
    if (op === "fma") {
      // A step of Horner's rule overwrites its sum, so that several vectors can share the register of the coefficient.
      const [x, y, z] = operands.map((operand) => this.expression(operand));
      return isUniform(c) && !isUniform(b) ? v.hornerStep(lane, x, y, z) : v.fma(lane, x, y, z);
    }
    // An operator takes a scalar beside a vector.
    const takesScalars =
      (op in OPERATORS || op === "shl" || op === "shr") && from !== "bool" && !operands.every(isUniform);
    const texts = operands.map((each) =>
      takesScalars && isUniform(each) ? this.#inEveryLane(each) : this.operand(each),
    );
    return applyToVectors(v, op, type.element, texts, from);
  }
}
