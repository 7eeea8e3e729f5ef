// Turns the low IR of a GPU kernel into a JavaScript generator, which runs one thread and yields where it meets others.

import { renderCast, renderLiteral, renderOp } from "../../../dist/backends/js/expressions.js";
import { runtime } from "../../../dist/backends/js/runtime.js";
import { apply, constant, load } from "../../../dist/codegen/low/expressions.js";
import { Elements, garbage, Pointer } from "./memory.js";

function ensure(holds, message) {
  if (!holds) throw new Error(message);
}

/** For operands of 64 bits, which are bigints as in the JavaScript backend, and for the numbers that hold fewer. */
const INTEGER_OPS = {
  add: "a + b",
  sub: "a - b",
  mul: "a * b",
  quotient: "a >= 0 && b > 0 ? (a - (a % b)) / b : undefined",
  remainder: "a >= 0 && b > 0 ? a % b : undefined",
  shr: "typeof a === 'bigint' ? a >> b : a >>> b",
  and: "a & b",
  or: "a | b",
  xor: "a ^ b",
  min: "a < b ? a : b",
  max: "a > b ? a : b",
  eq: "Number(a === b)",
  ne: "Number(a !== b)",
  lt: "Number(a < b)",
  le: "Number(a <= b)",
};

const WRAPPED = {
  bool: "x",
  int16: "(x << 16) >> 16",
  int32: "x | 0",
  uint32: "x >>> 0",
  int64: "BigInt.asIntN(64, x)",
  uint64: "BigInt.asUintN(64, x)",
};

function integerCast(from, to) {
  if (to.endsWith("64")) return "BigInt(a)";
  return from.endsWith("64") ? "Number(BigInt.asIntN(32, a))" : "a";
}

/** The body of a function of `a`, `b` and `c`. The kernel IR's operations are taken from the JavaScript backend. */
function operationText({ op, type: { element }, operands, noWrap }) {
  const from = operands[0].type.element;
  const isUnsigned = [element, from].some((each) => each === "uint32" || each === "uint64");
  if (isUnsigned || ["quotient", "remainder", "shr"].includes(op) || (noWrap && element.includes("int"))) {
    const isDefined = noWrap ? `x === (${WRAPPED[element]})` : "x !== undefined";
    return `const x = ${op === "cast" ? integerCast(from, element) : INTEGER_OPS[op]};
      if (${isDefined}) return ${WRAPPED[element]};
      throw new Error("${op} of " + a + " and " + b + " is no ${element}");`;
  }
  const names = ["a", "b", "c"].slice(0, operands.length);
  return `return ${op === "cast" ? renderCast("a", from, element) : renderOp(op, element, names)};`;
}

/** What the generated text calls, as `$`. */
const HELPERS = {
  local: (buffer, length) => new Pointer(new Elements(buffer, garbage(buffer, length))),
  assume: (holds) => ensure(holds, "an assumption is false"),
  loadVector(target, source, stride, count, { lanes, zero }) {
    ensure(count <= lanes && target.offset % lanes === 0, `${target.elements.name} has no such vector`);
    for (let lane = 0; lane < lanes; lane++)
      target.store(lane, lane < count ? source.load(lane * Number(stride)) : zero);
  },
  addVector(target, source, { lanes }) {
    ensure(target.offset % lanes === 0, `a vector of ${target.elements.name} is out of alignment`);
    for (let lane = 0; lane < lanes; lane++) target.store(lane, target.load(lane) + source.load(lane));
  },
  storeVector(target, source, { lanes }) {
    ensure(target.offset % lanes === 0, `a vector of ${target.elements.name} is out of alignment`);
    for (let lane = 0; lane < lanes; lane++) target.store(lane, source.load(lane));
  },
};

const operations = new Map();

class Translator {
  /** What the text needs and can't spell, as `$k`. */
  constants = [];
  subroutines = new Map();
  #meetings = 0;

  subroutine(subroutine) {
    const { name, parameters } = subroutine;
    if (!this.subroutines.has(name)) {
      const names = parameters.map((parameter) => `_${parameter.name}`);
      this.subroutines.set(name, `function* ${name}($thread, ${names}) ${this.#block(subroutine.body)}`);
    }
    return name;
  }

  #constant(value) {
    return `$k[${this.constants.push(value) - 1}]`;
  }

  #block(block) {
    return `{\n${block.map((statement) => this.#statement(statement)).join("\n")}\n}`;
  }

  #statement(statement) {
    const text = (part) => this.#expression(statement[part]);
    switch (statement.kind) {
      case "let":
        return `let ${text("variable")}${statement.value ? ` = ${text("value")}` : ""};`;
      case "assign":
        return `${text("variable")} = ${text("value")};`;
      case "allocate": {
        const { buffer, length } = statement;
        const allocator = buffer.space === "shared" ? "$thread.shared" : "$.local";
        return `const _${buffer.name} = ${allocator}(${this.#constant(buffer)}, ${length});`;
      }
      case "store": {
        const { buffer, index, value, combiner, mask } = statement;
        const stored = this.#expression(combiner ? apply(combiner, load({ buffer, index }), value) : value);
        return `${mask ? `if (${text("mask")}) ` : ""}_${buffer.name}.store(${text("index")}, ${stored});`;
      }
      case "for": {
        const counter = text("counter");
        const head = `let ${counter} = ${text("start")}; ${counter} < ${text("end")}; ${counter} += ${text("step")}`;
        return `for (${head}) ${this.#block(statement.body)}`;
      }
      case "while":
        return `while (${text("condition")}) ${this.#block(statement.body)}`;
      case "if":
        return `if (${text("condition")}) ${this.#block(statement.body)} else ${this.#block(statement.otherwise)}`;
      case "block":
        return this.#block(statement.body);
      case "break":
        return "break;";
      case "return":
        return `return ${statement.value ? text("value") : ""};`;
      case "barrier":
        return `${this.#meeting("barrier", [])};`;
      case "fail":
        return `$thread.fail(${statement.site}, ${text("witness")});`;
      default:
        return `${this.#expression(statement)};`;
    }
  }

  #expression(expression) {
    const { kind, type } = expression;
    const operands = expression.operands?.map((operand) => this.#expression(operand));
    switch (kind) {
      case "variable":
        return `_${expression.name}`;
      case "constant":
        return `(${renderLiteral(expression.value, type.element === "uint64" ? "int64" : type.element)})`;
      case "pointer":
        return `_${expression.buffer.name}.plus(${this.#expression(expression.index)})`;
      case "load": {
        const { buffer, index, mask } = expression;
        const loaded = `_${buffer.name}.load(${this.#expression(index)})`;
        return mask ? `(${this.#expression(mask)} ? ${loaded} : ${this.#expression(constant(0, type))})` : loaded;
      }
      case "apply":
        return this.#apply(expression, operands);
      case "call":
        return `(yield* ${this.subroutine(expression.callee)}($thread, ${operands}))`;
      case "intrinsic":
        return this.#intrinsic(expression, operands);
      default:
        throw new Error(`a GPU has no ${kind}`);
    }
  }

  #apply(expression, [a, b, c]) {
    const { op, type, operands, noWrap } = expression;
    if (op === "where") return `(${a} ? ${b} : ${c})`;
    if (op === "andAlso" || op === "orElse") return `(${a} ${op === "andAlso" ? "&&" : "||"} ${b})`;
    const key = [op, type.element, operands[0].type.element, noWrap].join();
    if (!operations.has(key))
      operations.set(key, new Function("$", `return (a, b, c) => { ${operationText(expression)} };`)(runtime));
    return `${this.#constant(operations.get(key))}(${[a, b, c].slice(0, operands.length)})`;
  }

  #intrinsic({ intrinsic: { name, axis, lanes }, operands: [first] }, operands) {
    if (axis) return `$thread.${name}.${axis}`;
    if (!(name in HELPERS)) return this.#meeting(name, operands);
    return `$.${name}(${operands}, ${this.#constant({ lanes, zero: first.buffer?.dtype === "int64" ? 0n : 0 })})`;
  }

  /** `place` tells one barrier or shuffle from another. */
  #meeting(name, operands) {
    return `(yield { name: "${name}", place: ${this.#meetings++}, operands: [${operands}] })`;
  }
}

/** Gives a generator function of a thread and the kernel's parameters. */
export function threadOf(kernel) {
  const translator = new Translator();
  const name = translator.subroutine(kernel);
  const text = `"use strict";\n${[...translator.subroutines.values()].join("\n")}\nreturn ${name};`;
  return new Function("$", "$k", text)(HELPERS, translator.constants);
}
