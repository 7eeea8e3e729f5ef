// Inlining and unrolling, for a language that can't pass a pointer into a buffer, and whose compilers can't be told to
// unroll. The result is *flat*: it defines each name once, which the passes that follow count on.

import { InternalError } from "../../base/errors.js";
import type { Name } from "../../kernel/kernel.js";
import { Builder } from "../low/builder.js";
import { add, cast, constant, constantValue, mul, pointer, sub, variable, where } from "../low/expressions.js";
import {
  type Block,
  type Call,
  type Expression,
  isBuffer,
  type Operand,
  type Pointer,
  type Statement,
  type Subroutine,
  type Variable,
} from "../low/ir.js";
import { mapBlocks, mapOperands } from "../low/visit.js";

/** Gives out names that nothing else has. */
export class Names {
  readonly #taken: Set<Name>;
  readonly #copies = new Map<Name, number>();

  constructor(taken: Iterable<Name>) {
    this.#taken = new Set(taken);
  }

  fresh(wanted: Name): Name {
    let [name, copy] = [wanted, this.#copies.get(wanted) ?? 0];
    while (this.#taken.has(name)) name = `${wanted}_${++copy}`;
    this.#taken.add(name);
    this.#copies.set(wanted, copy);
    return name;
  }
}

/** What the names of one call stand for. */
type Bindings = Map<Name, Operand>;

const FOLDING = { add, sub, mul };

class Flattener {
  readonly out = new Builder();

  constructor(readonly names: Names) {}

  /** Gives what `block` returns, which only its last statement may do. */
  block(block: Block, bindings: Bindings): Expression | undefined {
    const last = block.at(-1);
    for (const statement of last?.kind === "return" ? block.slice(0, -1) : block) this.#statement(statement, bindings);
    return last?.kind === "return" ? last.value && this.#expression(last.value, bindings) : undefined;
  }

  #statement(original: Statement, bindings: Bindings): void {
    const { out } = this;
    const statement = original.kind === "call" ? original : this.#resolved(original, bindings);
    const nested = (block: Block): Block => out.collect(() => this.block(block, bindings));
    switch (statement.kind) {
      case "return":
        throw new InternalError("a subroutine that returns early can't be inlined");
      case "call":
        this.#inline(statement, bindings);
        break;
      case "block":
        this.block(statement.body, bindings);
        break;
      case "let":
        out.add({ ...statement, variable: this.#renamed(statement.variable, bindings) });
        break;
      case "assign":
        out.add({ ...statement, variable: bindings.get(statement.variable.name) as Variable });
        break;
      case "allocate": {
        const buffer = { ...statement.buffer, name: this.names.fresh(statement.buffer.name) };
        bindings.set(statement.buffer.name, pointer(buffer));
        out.add({ kind: "allocate", buffer, length: statement.length });
        break;
      }
      case "store":
        out.if(statement.mask, () => out.add({ ...statement, mask: undefined }));
        break;
      case "for":
        if (statement.unrolled) this.#unroll(statement, bindings);
        else
          out.add({ ...statement, counter: this.#renamed(statement.counter, bindings), body: nested(statement.body) });
        break;
      default:
        out.add(mapBlocks(statement, nested));
    }
  }

  #unroll(loop: Statement & { kind: "for" }, bindings: Bindings): void {
    const { counter, body } = loop;
    const [start, end, step] = [loop.start, loop.end, loop.step].map(constantValue) as number[];
    for (let at = start; at < end; at += step) this.block(body, bindings.set(counter.name, constant(at, counter.type)));
  }

  #expression(original: Expression, bindings: Bindings): Expression {
    if (original.kind === "variable") return bindings.get(original.name) as Expression;
    if (original.kind === "call") return this.#inline(original, bindings) as Expression;
    const expression = this.#resolved(original, bindings);
    if (expression.kind === "load" && expression.mask)
      return where(expression.mask, { ...expression, mask: undefined }, 0);
    if (expression.kind !== "apply") return expression;
    // An unrolled loop's counter makes constants of the indices of local buffers.
    const { op, operands, type, noWrap } = expression;
    if (op === "cast") return cast(operands[0], type.element);
    return noWrap ? FOLDING[op as keyof typeof FOLDING](operands[0], operands[1]) : expression;
  }

  /** `node` in the terms of the outermost caller. */
  #resolved<Node extends Statement | Operand>(node: Node, bindings: Bindings): Node {
    if (node.kind === "intrinsic")
      return { ...node, operands: node.operands.map((each) => this.#operand(each, bindings)) };
    const mapped = mapOperands(node, (each) => this.#expression(each, bindings));
    if (!("index" in mapped)) return mapped;
    const { buffer, index: offset } = bindings.get(mapped.buffer.name) as Pointer;
    const index = constantValue(offset) === 0 ? mapped.index : add(offset, cast(mapped.index, offset.type.element));
    return { ...mapped, buffer, index };
  }

  #operand(operand: Operand, bindings: Bindings): Operand {
    return operand.kind === "pointer" ? this.#resolved(operand, bindings) : this.#expression(operand, bindings);
  }

  #inline({ callee, operands }: Call & { kind: "call" }, outer: Bindings): Expression | undefined {
    const bindings: Bindings = new Map();
    for (const [position, { name }] of callee.parameters.entries()) {
      const operand = this.#operand(operands[position], outer);
      const isPlain = operand.kind === "pointer" || operand.kind === "constant";
      bindings.set(name, isPlain ? operand : this.out.let(this.names.fresh(name), operand));
    }
    return this.block(callee.body, bindings);
  }

  #renamed({ name, type }: Variable, bindings: Bindings): Variable {
    const renamed = variable(this.names.fresh(name), type);
    bindings.set(name, renamed);
    return renamed;
  }
}

/**
 * Leaves no calls, unrolled loops, bare blocks or masks. A call runs before the statement that it is in, whatever a
 * `where` around it picks, so the target must take loads from any index. `names` has given out those of the parameters.
 */
export function flatten(subroutine: Subroutine, names: Names): Subroutine {
  const { parameters, body } = subroutine;
  const flattener = new Flattener(names);
  flattener.block(body, new Map(parameters.map((each) => [each.name, isBuffer(each) ? pointer(each) : each])));
  return { ...subroutine, body: flattener.out.statements };
}
