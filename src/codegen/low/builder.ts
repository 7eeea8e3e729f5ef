// Builds statements, in the order in which they run.

import type { Name } from "../../kernel/kernel.js";
import type { Combiner } from "../../kernel/scalar-ops.js";
import { elementOf, INT32, like, typeOf, type Value, variable } from "./expressions.js";
import type {
  Access,
  Block,
  Buffer,
  Expression,
  Intrinsic,
  Operand,
  Parameter,
  Space,
  Statement,
  Subroutine,
  Type,
  Variable,
} from "./ir.js";

export interface Range {
  readonly start?: Value;
  readonly end: Value;
  readonly step?: Value;
  readonly unrolled?: boolean;
}

export class Builder {
  #statements: Statement[] = [];

  get statements(): Block {
    return this.#statements;
  }

  /** The statements that `write` adds, which go nowhere else. */
  collect(write: () => void): Block {
    const outer = this.#statements;
    const inner: Statement[] = [];
    this.#statements = inner;
    write();
    this.#statements = outer;
    return inner;
  }

  add(...statements: Statement[]): void {
    this.#statements.push(...statements);
  }

  let(name: Name, value: Expression): Variable {
    return this.#define(variable(name, value.type), value, false);
  }

  mutable(name: Name, initial: Expression | Type): Variable {
    return "kind" in initial
      ? this.#define(variable(name, initial.type), initial, true)
      : this.#define(variable(name, initial), undefined, true);
  }

  assign(variable: Variable, value: Value): void {
    this.add({ kind: "assign", variable, value: like(value, variable.type) });
  }

  assignLane(variable: Variable, lane: Value, value: Expression): void {
    this.add({ kind: "assign", variable, lane: like(lane, INT32), value });
  }

  allocate(name: Name, dtype: Buffer["dtype"], length: number, space: Buffer["space"] = "local"): Buffer {
    const buffer = { name, dtype, space, written: true };
    this.add({ kind: "allocate", buffer, length });
    return buffer;
  }

  store(access: Access, value: Value, combiner?: Combiner): void {
    const stored = typeof value === "number" ? like(value, typeOf(elementOf(access.buffer))) : value;
    this.add({ kind: "store", ...access, value: stored, combiner });
  }

  call(callee: Subroutine, ...operands: Operand[]): void {
    this.add({ kind: "call", callee, operands });
  }

  intrinsic(intrinsic: Intrinsic, ...operands: Operand[]): void {
    this.add({ kind: "intrinsic", intrinsic, operands });
  }

  for(counter: Variable, range: Range, write: (counter: Variable) => void): void {
    const [start, end, step] = [range.start ?? 0, range.end, range.step ?? 1].map((each) => like(each, counter.type));
    const body = this.#body(() => write(counter));
    this.add({ kind: "for", counter, start, end, step, unrolled: range.unrolled ?? false, body });
  }

  while(condition: Expression, write: () => void): void {
    this.add({ kind: "while", condition, body: this.#body(write) });
  }

  /** Without a condition, it is just what `write` adds. */
  if(condition: Expression | undefined, write: () => void, writeOtherwise?: () => void): void {
    if (condition === undefined) write();
    else {
      const [body, otherwise] = [this.#body(write), writeOtherwise ? this.#body(writeOtherwise) : []];
      this.add({ kind: "if", condition, body, otherwise });
    }
  }

  block(write: () => void): void {
    this.add({ kind: "block", body: this.#body(write) });
  }

  /** A block at the end of a body is merged into it, since the names of both end there. */
  #body(write: () => void): Block {
    const body = this.collect(write);
    const last = body.at(-1);
    return last?.kind === "block" ? [...body.slice(0, -1), ...last.body] : body;
  }

  #define(defined: Variable, value: Expression | undefined, mutable: boolean): Variable {
    this.add({ kind: "let", variable: defined, value, mutable });
    return defined;
  }
}

/** If there is a `result`, `write` gives it. It runs only if the body is read, which a printer does once for a name. */
export function subroutine(
  name: Name,
  parameters: readonly Parameter[],
  result: Type | undefined,
  write: (builder: Builder) => unknown,
  attributes: Pick<Subroutine, "isInPlace" | "inlining"> = {},
): Subroutine {
  return {
    name,
    parameters,
    result,
    ...attributes,
    get body(): Block {
      const builder = new Builder();
      const value = write(builder);
      if (result) builder.add({ kind: "return", value: value as Expression });
      return builder.statements;
    },
  };
}

/** A subroutine's parameter. Only on a CPU may a pointer into another space be passed for it. */
export function bufferParameter(name: Name, dtype: Buffer["dtype"], written = false, space: Space = "global"): Buffer {
  return { name, dtype, space, written };
}
