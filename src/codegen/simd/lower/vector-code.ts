// Lowers instructions to vectors. What has no vector form is scalarized: it runs lane by lane, in order.

import { memoized } from "../../../base/arrays.js";
import { bytesPerElement } from "../../../base/dtype.js";
import { CACHE_LINE } from "../../../host/vector-units.js";
import type { Access, Definition, Effect, Index, IndexOp, Instruction, Name } from "../../../kernel/kernel.js";
import type { Uniformity } from "../../analysis/uniformity.js";
import {
  add,
  allOf,
  apply,
  BOOL,
  cast,
  constant,
  elementOf,
  extract,
  fromIndex,
  fromIndexOp,
  INT32,
  intrinsic,
  iota,
  load,
  splat,
  sub,
  typeOf,
  variable,
} from "../../low/expressions.js";
import type { Expression, Variable } from "../../low/ir.js";
import { isStreamable, type Prefetch, type VectorLoop } from "../schedule.js";
import { combine, firstLanes, vectorForm } from "./operations.js";
import { ScalarCode } from "./scalar-code.js";
import type { Task } from "./task.js";

type Store = Extract<Effect, { kind: "store" }>;

/** One pass through the body of a vector loop. The axis' variable holds the position of the first lane. */
export interface Step {
  readonly task: Task;
  readonly loop: VectorLoop;
  readonly uniformity: Uniformity;
  /** How many vectors it takes. */
  readonly unroll: number;
  /** In the tail, the lanes that are in use: the first `count`, which are those of `mask`. */
  readonly live?: { readonly count: Variable; readonly mask: Variable };
}

const DIVISIONS: readonly IndexOp[] = ["floorDiv", "mod", "quotient", "remainder"];

const LANE = variable("_lane", INT32);

/** Writes the code for one of a step's vectors. */
export class VectorCode {
  readonly firstLane: ScalarCode;
  readonly #lane: ScalarCode;
  readonly #lanes: number;
  readonly #variables = new Map<Name, Variable>();

  constructor(
    readonly step: Step,
    readonly copy: number,
  ) {
    const { task, uniformity, loop } = step;
    this.#lanes = loop.lanes;
    const start = add(task.scalar(loop.axis), copy * loop.lanes);
    this.firstLane = new ScalarCode(task, (name) => (name === loop.axis ? start : task.scalar(name)));
    this.#lane = new ScalarCode(task, (name) => {
      if (name === loop.axis) return add(start, cast(LANE, "int64"));
      return uniformity.varies(name) ? extract(this.variable(name), LANE) : task.scalar(name);
    });
  }

  /** Of a name that varies. */
  variable(name: Name): Variable {
    return memoized(this.#variables, name, () => {
      const { name: shared, type } = this.step.task.scalar(name);
      return variable(this.step.unroll === 1 ? shared : `${shared}_${this.copy}`, typeOf(type.element, this.#lanes));
    });
  }

  /** Any name as a vector. */
  vector(name: Name): Expression {
    const { task, uniformity } = this.step;
    if (name === uniformity.axis) return add(iota(typeOf("int64", this.#lanes)), this.firstLane.value(name));
    return uniformity.varies(name) ? this.variable(name) : splat(task.scalar(name), this.#lanes);
  }

  /** The lanes that are in use and pass `guard`, or `undefined` for all. */
  mask(guard?: Name): Expression | undefined {
    return allOf(this.step.live?.mask, guard === undefined ? undefined : this.vector(guard));
  }

  define(name: Name, value: Expression): void {
    this.step.task.b.let(this.variable(name).name, value);
  }

  /** Writes a loop over the lanes in use. */
  eachLane(write: (lane: ScalarCode) => void): void {
    this.step.task.b.for(LANE, { end: this.step.live?.count ?? this.#lanes }, () => write(this.#lane));
  }

  instruction(instruction: Instruction): void {
    if (instruction.kind === "store") this.#store(instruction);
    else if (instruction.kind === "check") this.#check(instruction);
    else this.#definition(instruction);
  }

  /** Of a step's vectors that share a line of the cache, only the first asks for it. */
  prefetch(access: Prefetch): void {
    const { b, source } = this.step.task;
    if ((this.copy * this.#lanes * bytesPerElement(source.dtypeOf(access.buffer))) % CACHE_LINE === 0)
      b.intrinsic({ name: "prefetch", isNear: access.isNear }, this.firstLane.pointer(access));
  }

  /** Stores a variable that is no name of the kernel. */
  storeVector(access: Access, value: Variable): void {
    const { task, uniformity } = this.step;
    if (uniformity.patternOf(access.index).kind === "contiguous") task.b.store(this.#contiguous(access), value);
    else this.eachLane((lane) => lane.store(access, extract(value, LANE)));
  }

  /** The condition under which `store` goes past the cache, if it can. */
  streams(store: Store): Expression | undefined {
    const { task, loop, uniformity, live } = this.step;
    if (live || !loop.streamed.includes(store.buffer) || !isStreamable(store, uniformity)) return undefined;
    const bytes = bytesPerElement(task.source.dtypeOf(store.buffer));
    return task.streams(bytes, task.source.kernel.body.includes(store) ? "row" : "step");
  }

  #contiguous({ buffer, index, guard }: Access) {
    return { buffer: this.step.task.buffer(buffer), index: this.firstLane.index(index), mask: this.mask(guard) };
  }

  #store(store: Store): void {
    const { task, uniformity } = this.step;
    if (uniformity.patternOf(store.index).kind !== "contiguous") {
      this.eachLane((lane) => lane.effect(store));
      return;
    }
    // A branch is cheaper than a masked store, by far on some processors.
    const condition = store.guard && !uniformity.varies(store.guard) ? task.scalar(store.guard) : undefined;
    const [access, streams] = [
      this.#contiguous(condition ? { ...store, guard: undefined } : store),
      this.streams(store),
    ];
    const value = cast(this.vector(store.value), elementOf(access.buffer));
    if (streams) task.b.intrinsic({ name: "stream" }, this.firstLane.pointer(store), value, streams);
    else {
      const stored = store.combiner ? combine(store.combiner, load(access, this.#lanes), value) : value;
      task.b.if(condition, () => task.b.store(access, stored));
    }
  }

  #check(check: Effect & { kind: "check" }): void {
    const failed = allOf(apply("not", this.vector(check.ok)), this.mask()) as Expression;
    const isAny = intrinsic({ name: "unlikely" }, BOOL, intrinsic({ name: "any" }, BOOL, failed));
    this.step.task.b.if(isAny, () => this.eachLane((lane) => lane.effect(check)));
  }

  #definition(definition: Definition): void {
    const whole = this.#wholeVector(definition);
    if (whole) {
      this.define(definition.name, whole);
      return;
    }
    const { b } = this.step.task;
    const { name, type } = this.variable(definition.name);
    const result = b.mutable(name, constant(0, type));
    this.eachLane((lane) => b.assignLane(result, LANE, lane.expression(definition)));
  }

  #wholeVector(definition: Definition): Expression | undefined {
    switch (definition.kind) {
      case "toIndex":
        return this.vector(definition.value);
      case "fromIndex":
        return definition.type === "int32" ? this.#narrowIndex(definition.index) : this.#index(definition.index);
      case "index": {
        if (DIVISIONS.includes(definition.op)) return undefined;
        const operands = definition.operands.map((operand) => this.#index(operand));
        return fromIndexOp(definition.op, operands);
      }
      case "inRange":
        return this.#inRange(definition);
      case "load":
        return this.#load(definition);
      case "apply": {
        const operands = definition.operands.map((name) => this.vector(name));
        return vectorForm(definition.op, typeOf(definition.type, this.#lanes), operands, this.step.task.target);
      }
      default:
        return undefined;
    }
  }

  #index(index: Index): Expression {
    const { task, uniformity } = this.step;
    const resolve = (name: Name) => (uniformity.varies(name) ? this.vector(name) : task.scalar(name));
    return splat(fromIndex(index, resolve), this.#lanes);
  }

  #narrowIndex(index: Index): Expression {
    if (this.step.uniformity.patternOf(index).kind !== "contiguous") return cast(this.#index(index), "int32");
    return apply("add", iota(typeOf("int32", this.#lanes)), cast(this.firstLane.index(index), "int32"));
  }

  #inRange(range: Definition & { kind: "inRange" }): Expression | undefined {
    const { index, extent } = range;
    if (!this.step.uniformity.isInterval(range)) {
      const positions = this.#index(index);
      return allOf(apply("le", 0, positions), extent && apply("lt", positions, this.#index(extent)));
    }
    const first = this.firstLane.index(index);
    const below = extent && firstLanes(sub(this.firstLane.index(extent), first), this.#lanes);
    return allOf(apply("not", firstLanes(sub(0, first), this.#lanes)), below);
  }

  #load(access: Access): Expression | undefined {
    const { task, uniformity } = this.step;
    const [pattern, mask] = [uniformity.patternOf(access.index), this.mask(access.guard)];
    if (pattern.kind === "contiguous") return load(this.#contiguous(access), this.#lanes);
    if (pattern.kind === "scattered")
      return load({ buffer: task.buffer(access.buffer), index: this.#index(access.index), mask });
    if (pattern.kind !== "strided" || mask) return undefined;
    return load({ ...this.#contiguous(access), stride: this.firstLane.index(pattern.stride) }, this.#lanes);
  }
}
