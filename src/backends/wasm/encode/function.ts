// Encodes one function: its variables, its control flow, and the instructions that are selected for everything else.
// Engines inline little, so subroutines are inlined here.

import { InternalError } from "../../../base/errors.js";
import { Builder } from "../../../codegen/low/builder.js";
import {
  add,
  apply,
  constant,
  constantValue,
  INT32,
  iota,
  typeOf,
  UINT32,
  variable,
  where,
} from "../../../codegen/low/expressions.js";
import {
  type Block,
  type Call,
  type Expression,
  isBuffer,
  type Operand,
  type Parameter,
  type Statement,
  type Subroutine,
  type Type,
} from "../../../codegen/low/ir.js";
import type { Name } from "../../../kernel/kernel.js";
import { addressOf, bytesIn, loadSplat, selectLoad, selectStore } from "./accesses.js";
import type { DefinedFunction, FunctionType } from "./binary.js";
import { Code } from "./code.js";
import { CONTROL, selectEffect, selectFailure, selectIntrinsic } from "./intrinsics.js";
import { type Apply, selectOperation } from "./operations.js";
import { extracted, instruction, replaced, type Selection, shuffled, splatted, valueTypeOf } from "./values.js";

/** What a function needs of its module. */
export interface Linkage {
  readonly hasFma: boolean;
  readonly tasks: readonly string[];
  bodyOf(subroutine: Subroutine): Block;
  /** Makes `subroutine` a function of the module. */
  define(subroutine: Subroutine): void;
  /** Imports the function with this name, unless it is the module's own. */
  refer(name: string, type: FunctionType): void;
  /** The offset of so many bytes of each thread's scratch memory. */
  reserve(bytes: number): number;
}

/** A name stands for a local, by its index, or for a constant. */
type Scope = Map<Name, number | Expression>;

/** A loop over no more lanes than this is unrolled, since instructions name their lane. */
const MOST_LANES = 4;

const typeOfParameter = (parameter: Parameter): Type => (isBuffer(parameter) ? UINT32 : parameter.type);

/** Whether it is better evaluated in vain than branched around. */
const isTrivial = (value: Expression): boolean =>
  value.kind === "apply"
    ? ["add", "sub", "neg", "where"].includes(value.op) && value.operands.every(isTrivial)
    : value.kind === "variable" || value.kind === "constant";

const newScope = (): Scope => new Map([[CONTROL, constant(0, UINT32)]]);

export class FunctionEncoder implements Selection {
  readonly hasFma: boolean;
  readonly #module: Linkage;
  readonly #code = new Code();
  #scope = newScope();

  constructor(module: Linkage) {
    this.#module = module;
    this.hasFma = module.hasFma;
  }

  /** `prologue` may define more names. */
  encode(subroutine: Subroutine, prologue: Block = []): DefinedFunction {
    const { name, parameters, result } = subroutine;
    for (const parameter of parameters)
      this.#scope.set(parameter.name, this.#code.newLocal(typeOfParameter(parameter)));
    for (const statement of prologue) this.#statement(statement);
    this.#body(subroutine);
    return this.#code.finish(name, parameters.length, result);
  }

  hold(value: Expression): Expression {
    if (value.kind === "variable" || value.kind === "constant") return value;
    if (value.kind === "splat") return { ...value, operands: [this.hold(value.operands[0])] };
    const local = this.#evaluate(value);
    this.#scope.set(`%${local}`, local);
    return variable(`%${local}`, value.type);
  }

  known(value: Expression): number | undefined {
    if (value.kind === "apply" && value.op === "cast" && value.operands[0].type.element === "int32")
      return value.type.element === "int64" ? this.known(value.operands[0]) : undefined;
    const bound = value.kind === "variable" ? this.#scope.get(value.name) : value;
    return typeof bound === "object" ? constantValue(bound) : undefined;
  }

  /** Gives the local that it is left in. */
  #evaluate(value: Operand): number {
    this.#push(value);
    const local = this.#code.newLocal(value.kind === "pointer" ? UINT32 : value.type);
    this.#code.set(local);
    return local;
  }

  #block(block: Block): void {
    this.#code.scoped(() => {
      for (const statement of block) this.#statement(statement);
    });
  }

  #body(subroutine: Subroutine): void {
    this.#code.nested("block", "return", subroutine.result, () => this.#block(this.#module.bodyOf(subroutine)));
  }

  /** The test is at the end, where it takes one branch. */
  #loop(condition: Expression, write: () => void): void {
    this.#push(condition);
    this.#code.nested("if", "break", undefined, () =>
      this.#code.nested("loop", "continue", undefined, () => {
        write();
        this.#push(condition);
        this.#code.branch("br_if", "continue");
      }),
    );
  }

  #for({ counter, start, end, step, body }: Statement & { kind: "for" }): void {
    const [first, stop] = [this.known(start), this.known(end)];
    if (counter.type.element === "int32" && first === 0 && this.known(step) === 1 && (stop ?? Infinity) <= MOST_LANES) {
      this.#code.nested("block", "break", undefined, () => {
        for (let lane = 0; lane < (stop as number); lane++) {
          this.#scope.set(counter.name, constant(lane, INT32));
          this.#block(body);
        }
      });
      return;
    }
    this.#scope.set(counter.name, this.#evaluate(start));
    const next: Statement = { kind: "assign", variable: counter, value: add(counter, step) };
    this.#loop(apply("lt", counter, end), () => this.#block([...body, next]));
  }

  #assign({ variable: target, lane, value }: Statement & { kind: "assign" }): void {
    const position = lane && this.known(lane);
    if (!lane) this.#push(value);
    else if (position !== undefined) this.#push(replaced(this, target, position, value));
    else this.#push(where(apply("eq", iota(typeOf("int32", target.type.lanes)), lane), value, target));
    this.#code.set(this.#scope.get(target.name) as number);
  }

  #statement(statement: Statement): void {
    if (statement.kind === "let") {
      const { variable, value, mutable } = statement;
      if (!mutable && value?.kind === "constant") this.#scope.set(variable.name, value);
      else this.#scope.set(variable.name, value ? this.#evaluate(value) : this.#code.newLocal(variable.type));
    } else if (statement.kind === "allocate") {
      const offset = this.#module.reserve(statement.length * bytesIn(statement.buffer));
      this.#scope.set(statement.buffer.name, this.#evaluate(add(instruction("global.get", UINT32, [], [0]), offset)));
    } else this.#code.scoped(() => this.#effect(statement));
  }

  #effect(statement: Exclude<Statement, { kind: "let" | "allocate" }>): void {
    const selected = new Builder();
    if (statement.kind === "assign") this.#assign(statement);
    else if (statement.kind === "for") this.#for(statement);
    else if (statement.kind === "while") this.#loop(statement.condition, () => this.#block(statement.body));
    else if (statement.kind === "if") this.#if(statement.condition, undefined, statement.body, statement.otherwise);
    else if (statement.kind === "block") this.#block(statement.body);
    else if (statement.kind === "break") this.#code.branch("br", "break");
    else if (statement.kind === "return") {
      if (statement.value) this.#push(statement.value);
      this.#code.branch("br", "return");
    } else if (statement.kind === "store") selectStore(this, selected, statement);
    else if (statement.kind === "fail") selectFailure(selected, statement);
    else if (statement.kind === "barrier") throw new InternalError("WebAssembly has no barrier");
    else if (statement.kind === "intrinsic" && statement.intrinsic.name !== "instruction")
      selectEffect(this, selected, statement, this.#module.tasks);
    else this.#call(statement, undefined);
    this.#block(selected.statements);
  }

  #if(condition: Expression, result: Type | undefined, ...arms: (Block | Expression)[]): void {
    this.#push(condition);
    this.#code.nested("if", undefined, result, () => {
      for (const [position, arm] of arms.entries()) {
        if (position > 0) this.#code.emit("else");
        if ("kind" in arm) this.#push(arm);
        else this.#block(arm);
      }
    });
  }

  #call(call: Call, result: Type | undefined): void {
    const { operands } = call;
    if (call.kind === "call" && call.callee.inlining !== "never") {
      this.#inline(call.callee, operands);
      return;
    }
    for (const operand of operands) this.#push(operand);
    if (call.kind === "call") {
      this.#module.define(call.callee);
      this.#code.emit("call", [call.callee.name]);
    } else if (call.intrinsic.name === "instruction") {
      const { mnemonic, immediates } = call.intrinsic;
      if (mnemonic === "call") {
        const parameters = (operands as Expression[]).map(({ type }) => valueTypeOf(type));
        this.#module.refer(immediates[0] as string, { parameters, result: result && valueTypeOf(result) });
      }
      this.#code.emit(mnemonic, immediates);
    }
  }

  /** A parameter shares the local of a variable, which is how a subroutine works in place. */
  #inline(callee: Subroutine, operands: readonly Operand[]): void {
    const [outer, inner] = [this.#scope, newScope()];
    for (const [position, operand] of operands.entries()) {
      const shared = operand.kind === "variable" ? outer.get(operand.name) : undefined;
      inner.set(
        callee.parameters[position].name,
        shared ?? (operand.kind === "constant" ? operand : this.#evaluate(operand)),
      );
    }
    this.#scope = inner;
    this.#body(callee);
    this.#scope = outer;
  }

  /** Leaves `operand` on the stack. */
  #push(operand: Operand): void {
    if (operand.kind === "variable") {
      const bound = this.#scope.get(operand.name);
      if (bound === undefined) throw new InternalError(`${operand.name} is not defined`);
      if (typeof bound === "number") this.#code.get(bound);
      else this.#push(bound);
    } else if (operand.kind === "constant") this.#code.constant(operand.type, () => operand.value);
    else if (operand.kind === "iota") this.#code.constant(operand.type, (lane) => lane);
    else this.#code.scoped(() => this.#compute(operand));
  }

  #compute(operand: Exclude<Operand, { kind: "variable" | "constant" | "iota" }>): void {
    if (operand.kind === "pointer") this.#push(addressOf(operand));
    else if (operand.kind === "apply") this.#apply(operand);
    else if (operand.kind === "load") this.#push(selectLoad(this, operand));
    else if (operand.kind === "shuffle") this.#push(shuffled(this, operand));
    else if (operand.kind === "splat")
      this.#push(loadSplat(this, operand.operands[0], operand.type) ?? splatted(operand.operands[0], operand.type));
    else if (operand.kind === "extract") this.#push(this.#extract(...operand.operands));
    else if (operand.kind === "intrinsic" && operand.intrinsic.name !== "instruction")
      this.#push(selectIntrinsic(this, operand));
    else this.#call(operand, operand.type);
  }

  #apply(expression: Apply): void {
    const { op, type, operands } = expression;
    const [a, b, c] = operands;
    if (op === "andAlso") this.#if(a, type, b, constant(0, type));
    else if (op === "orElse") this.#if(a, type, constant(1, type), b);
    else if (op === "where" && type.lanes === 1 && !(isTrivial(b) && isTrivial(c))) this.#if(a, type, b, c);
    else this.#push(selectOperation(this, expression));
  }

  #extract(vector: Expression, lane: Expression): Expression {
    const position = this.known(lane);
    if (position !== undefined) return extracted(vector, position);
    const [held, wanted] = [this.hold(vector), this.hold(lane)];
    let found = extracted(held, 0);
    for (let other = 1; other < vector.type.lanes; other++)
      found = instruction("select", found.type, [extracted(held, other), found, apply("eq", wanted, other)]);
    return found;
  }
}
