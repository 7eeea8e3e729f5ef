// Constant folding, copy propagation, value numbering and the removal of dead code, in flat code. What is left says which
// accesses are whole vectors, and is short enough to read.

import type { Name } from "../../kernel/kernel.js";
import { Builder } from "../low/builder.js";
import { apply, BOOL, constant, constantValue, where } from "../low/expressions.js";
import { type Block, type Expression, isFloatElement, type Statement, type Subroutine } from "../low/ir.js";
import { printOperand } from "../low/print.js";
import { blocksOf, mapBlocks, mapOperands, operandsOf, walk } from "../low/visit.js";
import type { Facts } from "./facts.js";
import type { Names } from "./flatten.js";

type Apply = Extract<Expression, { kind: "apply" }>;

const isChoiceOfConstants = (expression: Expression): expression is Apply =>
  expression.kind === "apply" &&
  expression.op === "where" &&
  expression.operands.slice(1).every(({ kind }) => kind === "constant");

const areSame = (a: Expression, b: Expression): boolean =>
  a.kind === "variable" && b.kind === "variable" && a.name === b.name;

class Simplifier {
  readonly out = new Builder();
  readonly #replacements = new Map<Name, Expression>();
  readonly #mutable = new Set<Name>();
  /** The variables in scope, by the text of their values. */
  readonly #numbered = new Map<string, Expression>();

  constructor(
    readonly facts: Facts,
    readonly names: Names,
  ) {}

  block(block: Block): Block {
    const known = this.#numbered.size;
    const simplified = this.out.collect(() => {
      for (const statement of block) this.#statement(statement);
    });
    for (const key of [...this.#numbered.keys()].slice(known)) this.#numbered.delete(key);
    return simplified;
  }

  #statement(original: Statement): void {
    const statement = mapOperands(original, (each) => this.#expression(each));
    if (statement.kind === "if") this.#branch(statement);
    else if (statement.kind === "let" && !statement.mutable) {
      const { name } = statement.variable;
      this.#replacements.set(name, this.#define(name, statement.value as Expression));
    } else {
      if (statement.kind === "let") this.#mutable.add(statement.variable.name);
      this.facts.learn(statement);
      this.out.add(mapBlocks(statement, (inner) => this.block(inner)));
    }
  }

  #branch({ condition, body, otherwise }: Statement & { kind: "if" }): void {
    if (condition.kind === "constant") {
      for (const statement of condition.value ? body : otherwise) this.#statement(statement);
      return;
    }
    const known = condition.kind === "variable" && !this.#mutable.has(condition.name) ? condition : undefined;
    const arm = (block: Block, truth: number): Block => {
      if (known) this.#replacements.set(known.name, constant(truth, BOOL));
      return this.block(block);
    };
    this.out.add({ kind: "if", condition, body: arm(body, 1), otherwise: arm(otherwise, 0) });
    if (known) this.#replacements.set(known.name, known);
  }

  /** Gives what stands for `value` from here on. A choice of constants stays in sight, since tests of it fold. */
  #define(name: Name, value: Expression): Expression {
    if (isChoiceOfConstants(value)) {
      const [condition, ifTrue, ifFalse] = value.operands;
      return where(this.#define(this.names.fresh(`is_${name}`), condition), ifTrue, ifFalse);
    }
    const mayChange = walk([value]).some((node) =>
      node.kind === "load"
        ? node.buffer.written
        : node.kind === "intrinsic" || (node.kind === "variable" && this.#mutable.has(node.name)),
    );
    if (!mayChange && (value.kind === "constant" || value.kind === "variable")) return value;
    const key = mayChange ? undefined : keyOf(value);
    const earlier = key && this.#numbered.get(key);
    if (earlier) return earlier;
    const defined = this.out.let(name, value);
    this.facts.learn({ kind: "let", variable: defined, value, mutable: false });
    if (key) this.#numbered.set(key, defined);
    return defined;
  }

  #expression(expression: Expression): Expression {
    if (expression.kind !== "variable") return this.#folded(mapOperands(expression, (each) => this.#expression(each)));
    const replacement = this.#replacements.get(expression.name) ?? expression;
    return areSame(replacement, expression) ? this.#folded(expression) : this.#expression(replacement);
  }

  #folded(expression: Expression): Expression {
    const [least, most] = this.facts.of(expression).range;
    if (least === most) return constant(least, expression.type);
    if (expression.kind !== "apply" || expression.type.lanes > 1) return expression;
    const { op, operands, type } = expression;
    const [a, b, c] = operands;
    if (op === "where") return this.#chosen(a, b, c);
    if (operands.some((operand) => isFloatElement(operand.type.element))) return expression;
    if (type.element === "bool" && ["and", "andAlso", "or", "orElse"].includes(op)) {
      const decisive = Number(op.startsWith("or"));
      const [known, other] = a.kind === "constant" ? [a, b] : [b, a];
      if (known.kind === "constant") return known.value === decisive ? known : other;
      return areSame(a, b) ? a : expression;
    }
    if (op === "sub" && areSame(a, b)) return constant(0, type);
    if (op === "add" || op === "sub" || op === "mul") {
      const identity = Number(op === "mul");
      return constantValue(b) === identity ? a : constantValue(a) === identity && op !== "sub" ? b : expression;
    }
    if ((op === "quotient" && constantValue(b) === 1) || ((op === "shl" || op === "shr") && constantValue(b) === 0))
      return a;
    const position = operands.findIndex(isChoiceOfConstants);
    if (position < 0 || operands.some((each, i) => i !== position && each.kind !== "constant")) return expression;
    const [condition, ...choices] = (operands[position] as Apply).operands;
    const [ifTrue, ifFalse] = choices.map((each) =>
      this.#folded({ ...expression, operands: operands.with(position, each) }),
    );
    const areKnown = ifTrue.kind === "constant" && ifFalse.kind === "constant";
    return areKnown ? this.#chosen(condition, ifTrue, ifFalse) : expression;
  }

  #chosen(condition: Expression, ifTrue: Expression, ifFalse: Expression): Expression {
    if (condition.kind === "constant") return condition.value ? ifTrue : ifFalse;
    if (ifTrue.kind === "constant" && ifFalse.kind === "constant") {
      if (Object.is(ifTrue.value, ifFalse.value)) return ifTrue;
      if (ifTrue.type.element === "bool") return ifTrue.value ? condition : apply("not", condition);
    }
    return where(condition, ifTrue, ifFalse);
  }
}

/** Equal for equal expressions. The printed text leaves out types, and the sign of zero. */
function keyOf(value: Expression): string {
  const types = walk([value]).map((node) =>
    "type" in node
      ? `${node.type.element}${node.type.lanes}${node.kind === "constant" && Object.is(node.value, -0) ? "-" : ""}`
      : "",
  );
  return printOperand(value) + types.join();
}

/** Drops the variables and buffers that nothing reads, and the branches that this leaves empty. */
function withoutDeadCode(body: Block): Block {
  const read = new Set<Name>();
  const sweep = (block: Block): Block => {
    const kept: Statement[] = [];
    for (const original of block.toReversed()) {
      if (original.kind === "let" && !read.has(original.variable.name)) {
        if (!walk([original]).some(({ kind }) => kind === "intrinsic")) continue;
      } else if (original.kind === "allocate" && !read.has(original.buffer.name)) continue;
      const statement = mapBlocks(original, sweep);
      if (statement.kind === "if" && blocksOf(statement).every(({ length }) => length === 0)) continue;
      for (const node of [statement, ...walk(operandsOf(statement))]) {
        if (node.kind === "variable") read.add(node.name);
        else if (node.kind === "assign") read.add(node.variable.name);
        else if ("index" in node) read.add(node.buffer.name);
      }
      kept.push(statement);
    }
    return kept.reverse();
  };
  return sweep(body);
}

/** `facts` learns about the variables of the result. */
export function simplify(subroutine: Subroutine, facts: Facts, names: Names): Subroutine {
  const simplified = new Simplifier(facts, names).block(subroutine.body);
  return { ...subroutine, body: withoutDeadCode(simplified) };
}
