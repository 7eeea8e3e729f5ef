// Prints legal low IR as WGSL.

import { range } from "../../../base/arrays.js";
import { InternalError } from "../../../base/errors.js";
import { add, apply, cast, constantValue, elementOf, extract, typeOf } from "../../../codegen/low/expressions.js";
import type {
  Access,
  Block,
  Buffer,
  Call,
  Element,
  Expression,
  Op,
  Operand,
  Statement,
  Subroutine,
  Type,
  Variable,
} from "../../../codegen/low/ir.js";
import type { Name } from "../../../kernel/kernel.js";
import type { Combiner, Literal } from "../../../kernel/scalar-ops.js";
import { braced } from "../../c-family/printer.js";
import { isInLibrary } from "./library.js";

/** How a global buffer of words is declared: as an array of vectors of so many `lanes`, or of atomics. */
export interface Layout {
  readonly lanes: number;
  readonly isAtomic: boolean;
}

const TYPE_NAMES: Record<Element, string> = {
  bool: "bool",
  uint8: "i32",
  int8: "i32",
  int16: "i32",
  int32: "i32",
  uint32: "u32",
  int64: "int64",
  uint64: "int64",
  float32: "f32",
  float64: "float64",
};

const INFIX: Partial<Record<Op, string>> = {
  ...{ orElse: "||", andAlso: "&&", eq: "==", ne: "!=", lt: "<", le: "<=" },
  ...{ and: "&", or: "|", xor: "^", shl: "<<", shr: ">>" },
  ...{ add: "+", sub: "-", mul: "*", quotient: "/", remainder: "%" },
};

/** WGSL lets only arithmetic, and comparisons of it, go without parentheses. */
const BINDING: Partial<Record<Op, number>> = {
  eq: 0,
  ne: 0,
  lt: 0,
  le: 0,
  add: 1,
  sub: 1,
  mul: 2,
  quotient: 2,
  remainder: 2,
};

/** The others have the name of their operation. */
const BUILT_INS: Partial<Record<Op, string>> = { rint: "round", bitCount: "countOneBits" };

const ATOMICS: Partial<Record<Combiner, string>> = {
  add: "atomicAdd",
  max: "atomicMax",
  min: "atomicMin",
  and: "atomicAnd",
  or: "atomicOr",
};

/** The words of WGSL that a lowering or a kernel may use as names. */
const RESERVED = /^(active|target|filter|from|set|shared|type|[fiu](16|32)|vec[234]|exp2|log2)$/;

const COMPONENTS = "xyzw";

export const typeName = ({ element, lanes }: Type): string =>
  lanes > 1 ? `vec${lanes}<${TYPE_NAMES[element]}>` : TYPE_NAMES[element];

export const nameOf = ({ name }: { name: Name }): string =>
  RESERVED.test(name) || isInLibrary(name) ? `${name}_` : name;

const hex = (word: number): string => (word < 1024 ? `${word}u` : `0x${word.toString(16)}u`);

function literal(value: Literal, element: Element): string {
  if (element === "bool") return String(Boolean(value));
  if (element === "uint32") return hex(Number(value));
  if (element.endsWith("64")) {
    const bits = element === "float64" ? Float64Array.of(Number(value)) : BigInt64Array.of(BigInt(value));
    return `${TYPE_NAMES[element]}(${[...new Uint32Array(bits.buffer)].map(hex).join(", ")})`;
  }
  if (element !== "float32") return value === -(2 ** 31) ? `i32(${value})` : `${value}i`;
  const float = Math.fround(Number(value));
  // WGSL has no constant for what is not finite, and may take -0 and subnormals for 0.
  const isPlain = Object.is(float, 0) || (Number.isFinite(float) && Math.abs(float) >= 2 ** -126);
  if (!isPlain) return `from_bits(${hex(new Uint32Array(Float32Array.of(float).buffer)[0])})`;
  const digits = range(9).map((count) => Number(float.toPrecision(count + 1)));
  return `${digits.find((each) => Math.fround(each) === float && Math.abs(each) < 3.4e38) ?? float}f`;
}

export class WgslPrinter {
  /** The functions and the workgroup's arrays that the printed code needs, by name. */
  readonly declarations = new Map<Name, string>();

  constructor(readonly layouts: ReadonlyMap<Name, Layout>) {}

  storageType(buffer: Buffer): string {
    const { lanes, isAtomic } = this.#layoutOf(buffer);
    const element = typeName(typeOf(elementOf(buffer), lanes));
    return `array<${isAtomic ? `atomic<${element}>` : element}>`;
  }

  block(block: Block): string[] {
    return block.flatMap((statement) => this.#statement(statement));
  }

  #layoutOf({ name }: Buffer): Layout {
    return this.layouts.get(name) ?? { lanes: 1, isAtomic: false };
  }

  #statement(statement: Statement): string[] {
    const text = (expression: Expression): string => this.#expression(expression);
    switch (statement.kind) {
      case "let": {
        const { variable, value, mutable } = statement;
        return [
          `${mutable ? "var" : "let"} ${nameOf(variable)}${value ? ` = ${text(value)}` : `: ${typeName(variable.type)}`};`,
        ];
      }
      case "assign":
        return [`${nameOf(statement.variable)} = ${text(statement.value)};`];
      case "allocate": {
        const { buffer, length } = statement;
        const array = `${nameOf(buffer)}: array<${TYPE_NAMES[elementOf(buffer)]}, ${length}>;`;
        if (buffer.space === "local") return [`var ${array}`];
        this.declarations.set(buffer.name, `var<workgroup> ${array}`);
        return [];
      }
      case "store":
        return this.#store(statement, statement.value, statement.combiner);
      case "for": {
        const { counter, start, end, step, body } = statement;
        const name = nameOf(counter);
        return braced(
          `for (var ${name} = ${text(start)}; ${text(apply("lt", counter, end))}; ${name} += ${text(step)})`,
          this.block(body),
        );
      }
      case "while":
        return braced(`while (${text(statement.condition)})`, this.block(statement.body));
      case "if": {
        const [head, body] = [`if (${text(statement.condition)})`, this.block(statement.body)];
        if (statement.otherwise.length > 0)
          return [...braced(head, body).slice(0, -1), ...braced("} else", this.block(statement.otherwise))];
        return body.length === 1 ? [`${head} { ${body[0]} }`] : braced(head, body);
      }
      case "block":
        return braced("", this.block(statement.body));
      case "break":
        return ["break;"];
      case "return":
        return [statement.value ? `return ${text(statement.value)};` : "return;"];
      case "barrier":
        return ["workgroupBarrier();"];
      case "fail":
        return [`fail(${statement.site}u, ${text(statement.witness)});`];
      case "call":
      case "intrinsic":
        return [`${this.#call(statement)};`];
    }
  }

  /** A vector that is wider than the array's goes in parts. */
  #store({ buffer, index }: Access, value: Expression, combiner?: Combiner): string[] {
    const { lanes, isAtomic } = this.#layoutOf(buffer);
    if (value.type.lanes > lanes) {
      const isJoined = value.kind === "shuffle" && value.operands.length > 1;
      const parts = isJoined ? value.operands : range(value.type.lanes).map((lane) => extract(value, lane));
      return parts.flatMap((part, i) => this.#store({ buffer, index: add(index, i * part.type.lanes) }, part));
    }
    const [target, stored] = [this.#element({ buffer, index }), this.#expression(value)];
    return [
      isAtomic ? `${combiner ? ATOMICS[combiner] : "atomicStore"}(&${target}, ${stored});` : `${target} = ${stored};`,
    ];
  }

  /** The element of the array that the word at `index` is in. */
  #element({ buffer, index }: Access): string {
    const { lanes } = this.#layoutOf(buffer);
    // A constant that is out of range is an error, even behind a guard.
    const known = constantValue(index);
    if (known !== undefined) return `${nameOf(buffer)}[${Math.max(0, Math.floor(known / lanes))}]`;
    return `${nameOf(buffer)}[${this.#expression(lanes > 1 ? apply("shr", index, Math.log2(lanes)) : index)}]`;
  }

  #load({ buffer, index }: Access, type: Type): string {
    const { lanes, isAtomic } = this.#layoutOf(buffer);
    const element = this.#element({ buffer, index });
    if (type.lanes === lanes) return isAtomic ? `atomicLoad(&${element})` : element;
    if (type.lanes === 1) return `${element}[${this.#expression(apply("and", index, lanes - 1))}]`;
    const words = range(type.lanes).map((lane) =>
      this.#load({ buffer, index: add(index, lane) }, typeOf(type.element)),
    );
    return `${typeName(type)}(${words.join(", ")})`;
  }

  #expression(expression: Expression): string {
    switch (expression.kind) {
      case "variable":
        return nameOf(expression);
      case "constant":
        return literal(expression.value, expression.type.element);
      case "load":
        return this.#load(expression, expression.type);
      case "extract":
        return `${this.#operand(expression.operands[0])}.${COMPONENTS[constantValue(expression.operands[1]) as number]}`;
      case "shuffle": {
        const { operands, picks, type } = expression;
        if (operands.length > 1) return `${typeName(type)}(${this.#list(operands)})`;
        return `${this.#operand(operands[0])}.${picks.map((lane) => COMPONENTS[lane]).join("")}`;
      }
      case "apply":
        return this.#apply(expression);
      case "call":
      case "intrinsic":
        return this.#call(expression);
      default:
        throw new InternalError(`WGSL has no ${expression.kind}`);
    }
  }

  #apply({ op, type, operands }: Expression & { kind: "apply" }): string {
    const [a, b, c] = operands;
    if (op === "shl" || op === "shr") {
      return `${this.#operand(a)} ${INFIX[op]} ${this.#operand(cast(b, "uint32"))}`;
    }
    const binding = BINDING[op] ?? Infinity;
    if (INFIX[op]) return `${this.#operand(a, binding || 1)} ${INFIX[op]} ${this.#operand(b, binding + 1)}`;
    switch (op) {
      case "where":
        return `select(${this.#list([c, b, a])})`;
      case "not":
        return `${type.element === "bool" ? "!" : "~"}${this.#operand(a)}`;
      case "neg":
        return `-${this.#operand(a)}`;
      case "cast":
        return `${typeName(type)}(${this.#expression(a)})`;
      case "bitcast": {
        const isSame =
          typeName(type) === typeName(a.type) || [type, a.type].some(({ element }) => element.endsWith("64"));
        return isSame ? this.#operand(a) : `bitcast<${typeName(type)}>(${this.#expression(a)})`;
      }
      default:
        return `${BUILT_INS[op] ?? op}(${this.#list(operands)})`;
    }
  }

  /** In parentheses unless it binds at least as tightly as `least`. */
  #operand(expression: Expression, least = Infinity): string {
    const text = this.#expression(expression);
    const isLoose = expression.kind === "apply" && INFIX[expression.op] && (BINDING[expression.op] ?? -1) < least;
    return isLoose || text.startsWith("-") ? `(${text})` : text;
  }

  #call(call: Call): string {
    const operands = this.#list(call.operands);
    if (call.kind === "call") return `${this.#subroutine(call.callee)}(${operands})`;
    switch (call.intrinsic.name) {
      case "instruction":
        return `${call.intrinsic.mnemonic}(${operands})`;
      case "blockAny":
        return `workgroup_any(${operands}, thread)`;
      case "fetchAdd":
        return `atomicAdd(${operands})`;
      case "compareExchange":
        return `atomicCompareExchangeWeak(${operands}).exchanged`;
      default:
        throw new InternalError(`WGSL has no ${call.intrinsic.name}`);
    }
  }

  #subroutine({ name, parameters, result, body }: Subroutine): string {
    if (!this.declarations.has(name)) {
      const list = (parameters as Variable[]).map((each) => `${nameOf(each)}: ${typeName(each.type)}`).join(", ");
      this.declarations.set(
        name,
        braced(`fn ${name}(${list}) -> ${typeName(result as Type)}`, this.block(body)).join("\n"),
      );
    }
    return name;
  }

  #list(operands: readonly Operand[]): string {
    return operands
      .map((each) => (each.kind === "pointer" ? `&${this.#element(each)}` : this.#expression(each)))
      .join(", ");
  }
}
