// Narrowing in flat code, for a target on which 64-bit integers are pairs of words. One is computed as an int32 if its
// range fits, or if only its low word is ever used, as that of an address is.

import type { Name } from "../../kernel/kernel.js";
import { isComparison, type ScalarOp } from "../../kernel/scalar-ops.js";
import { cast, constant, INT32, variable, where } from "../low/expressions.js";
import {
  type Block,
  type Expression,
  isBuffer,
  isFloatElement,
  type Op,
  type Statement,
  type Subroutine,
  type Variable,
} from "../low/ir.js";
import { mapBlocks, mapOperands } from "../low/visit.js";
import type { Facts } from "./facts.js";

/** The low word of their result depends on the low words of their operands alone. */
const MODULAR: ReadonlySet<Op> = new Set(["add", "sub", "mul", "neg", "and", "or", "xor", "not"]);
/** These give the same low word on int32s, if their operands fit. */
const BY_VALUE: ReadonlySet<Op> = new Set([
  "min",
  "max",
  "quotient",
  "remainder",
  "floorDiv",
  "mod",
  "truncDiv",
  "rem",
]);

const isWide = ({ type: { element } }: Expression): boolean => element === "int64" || element === "uint64";

class Narrower {
  /** The variables whose high word has turned out to be needed. */
  readonly whole = new Set<Name>();

  constructor(readonly facts: Facts) {}

  /** Uses come before definitions, so that one sweep finds most of `whole`. */
  block(block: Block): Block {
    const narrowed = block
      .toReversed()
      .map((statement) => this.#statement(mapBlocks(statement, (inner) => this.block(inner))));
    return narrowed.reverse();
  }

  declared(defined: Variable): Variable {
    return isWide(defined) && !this.whole.has(defined.name) ? variable(defined.name, INT32) : defined;
  }

  #statement(statement: Statement): Statement {
    if (statement.kind === "for") this.whole.add(statement.counter.name);
    if (statement.kind !== "let" && statement.kind !== "assign") return this.#withinNode(statement);
    const declared = this.declared(statement.variable);
    const value = (each: Expression) => (declared === statement.variable ? this.#exact(each) : this.#low(each));
    return { ...mapOperands(statement, value), variable: declared };
  }

  #withinNode<Node extends Statement | Expression>(node: Node): Node {
    if (!("index" in node && isWide(node.index))) return mapOperands(node, (each) => this.#exact(each));
    return mapOperands({ ...node, index: cast(node.index, "int32") }, (each) => this.#exact(each));
  }

  #fits(expression: Expression): boolean {
    return this.facts.fits(expression, "int32");
  }

  /** The same value, of the same type. */
  #exact(expression: Expression): Expression {
    if (isWide(expression) && expression.kind !== "constant" && this.#fits(expression))
      return cast(this.#low(expression), expression.type.element);
    if (expression.kind === "variable") this.whole.add(expression.name);
    if (expression.kind === "apply" && expression.operands.every(isWide) && !isWide(expression)) {
      const { op, operands, type } = expression;
      const truncates = op === "cast" && type.element.includes("int");
      if (truncates || (op === "cast" && this.#fits(operands[0]))) return cast(this.#low(operands[0]), type.element);
      if (isComparison(op as ScalarOp) && operands.every((each) => this.#fits(each)))
        return { ...expression, operands: operands.map((each) => this.#low(each)) };
    }
    return this.#withinNode(expression);
  }

  /** The low word of a 64-bit integer, as an int32. */
  #low(expression: Expression): Expression {
    if (expression.kind === "constant") return constant(BigInt.asIntN(32, BigInt(expression.value)), INT32);
    if (expression.kind === "variable") return cast(this.declared(expression), "int32");
    if (expression.kind === "apply") {
      const { op, operands } = expression;
      const [a, b, c] = operands;
      if (op === "where") return where(this.#exact(a), this.#low(b), this.#low(c));
      if (op === "cast" && !isFloatElement(a.type.element))
        return isWide(a) ? this.#low(a) : cast(this.#exact(a), "int32");
      if (MODULAR.has(op) || (BY_VALUE.has(op) && operands.every((each) => this.#fits(each))))
        return { kind: "apply", type: INT32, op, operands: operands.map((each) => this.#low(each)) };
    }
    return cast(this.#withinNode(expression), "int32");
  }
}

/** Parameters are narrowed too. No address may need more than 32 bits. */
export function narrowToWords(subroutine: Subroutine, facts: Facts): Subroutine {
  const narrower = new Narrower(facts);
  for (;;) {
    const known = narrower.whole.size;
    const body = narrower.block(subroutine.body);
    if (narrower.whole.size > known) continue;
    const parameters = subroutine.parameters.map((each) => (isBuffer(each) ? each : narrower.declared(each)));
    return { ...subroutine, parameters, body };
  }
}
