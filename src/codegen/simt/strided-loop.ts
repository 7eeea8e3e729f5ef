// Runs a body at each point of some axes, shared among threads: the rows of a pointwise kernel among all threads, as a
// grid-stride loop, or the steps of an inner loop among the row's thread group.
//
// The last axis is cut into vectors of neighbouring points, the lanes, and neighbouring threads take neighbouring
// vectors. In an *iteration* a thread locates several vectors and starts their loads, and then computes them.

import type { Axis, Instruction, Load, Name } from "../../kernel/kernel.js";
import { constantOf, inputsOf, strideAlong } from "../../kernel/queries.js";
import { counterType } from "../legalize/narrow.js";
import {
  add,
  allOf,
  apply,
  BOOL,
  cast,
  constantValue,
  intrinsic,
  like,
  load,
  mul,
  pointer,
  sub,
  typeOf,
  variable,
  where,
} from "../low/expressions.js";
import type { Buffer, Element, Expression, Statement } from "../low/ir.js";
import { lastOf } from "./normalize.js";
import { type Phases, splitIntoPhases } from "./phases.js";
import type { LoopSchedule } from "./schedule.js";
import { localName, type Scope } from "./scope.js";
import { atMost, BLOCK, BLOCKS, below, repeat, stride, uint32 } from "./threads.js";
import { LoadedVectors, PendingStore } from "./vectors.js";

export interface StridedLoop extends LoopSchedule {
  readonly axes: readonly Axis[];
  readonly body: readonly Instruction[];
  /**
   * Whether the one axis is whole vectors, which fill one iteration at most. Vectors past its end repeat the last,
   * so that no load needs a branch, and the compiler keeps in registers what several loops compute alike. Nothing
   * uses what such a vector loads, so its owner may overwrite that meanwhile.
   */
  readonly inRegisters?: boolean;
}

/** The `size` threads that take neighbouring vectors, among which this one has the number `member`. */
export interface Threads {
  readonly size: Expression;
  readonly member: Expression;
  /** Whether they are a block, and the blocks share out the iterations. */
  readonly acrossBlocks?: boolean;
  /** Effects need this to hold. */
  readonly active?: Expression;
}

/** One lane of a vector. Without a condition it surely exists, and has its effects. */
export interface Lane {
  readonly number: Expression;
  readonly exists?: Expression;
  readonly enabled?: Expression;
}

/** What a kind of loop adds to its body. */
export interface Consumer {
  /** The names of the body that it reads. */
  readonly inputs: readonly Name[];
  /** Whether it has a barrier, so that all threads of a block must take equally many iterations. */
  readonly lockstep?: boolean;
  /** Adds the code of a vector. `eachLane` adds the body for each lane, and after it what `finish` does. */
  vector(eachLane: (finish: (lane: Lane) => void) => void, phases: Phases): void;
}

const NO_CONSUMER: Consumer = { inputs: [], vector: (eachLane) => eachLane(() => {}) };

/** The number of vectors of `width` along `axis`. */
function vectorsAlong(scope: Scope, { extent }: Axis, counter: Element, width: number): Expression {
  const known = constantOf(extent);
  if (known !== undefined) return like(Math.ceil(known / width), typeOf(counter));
  const padded = cast(add(scope.index(extent), width - 1), counter);
  return width === 1 ? padded : apply("quotient", padded, width);
}

/** The vectors of some axes, numbered in order by a `counter`. */
export class Places {
  readonly count: Expression;
  readonly #counts: readonly Expression[];

  constructor(
    readonly scope: Scope,
    readonly axes: readonly Axis[],
    readonly width = 1,
    readonly counter: Element = counterType(scope.ranges, axes, scope.schedule.target.maxPoints),
  ) {
    this.#counts = axes.map((axis) => vectorsAlong(scope, axis, counter, axis === lastOf(axes) ? width : 1));
    this.count = this.#counts.reduce(mul);
  }

  /** Defines the axes at the first point of the vector at `place`. */
  locate(place: Expression): void {
    const { scope, axes } = this;
    let rest = place;
    for (let position = axes.length - 1; position >= 0; position--) {
      const [{ name }, count] = [axes[position], this.#counts[position]];
      const own = position === 0 ? rest : apply("remainder", rest, count);
      scope.let(name, cast(position === axes.length - 1 ? mul(own, this.width) : own, "int64"));
      if (position > 0) rest = scope.out.let(`${localName(name)}_line`, apply("quotient", rest, count));
    }
  }
}

/** What the first phase of an iteration leaves for the second. Each buffer has an element for each vector. */
interface Started {
  /** How many of the lanes exist, unless all surely do. */
  readonly live?: Buffer;
  readonly values: ReadonlyMap<Name, Buffer>;
  readonly loads: ReadonlyMap<Name, LoadedVectors>;
}

class Lowering {
  readonly #axis: Axis;
  readonly #phases: Phases;
  readonly #places: Places;

  constructor(
    readonly scope: Scope,
    readonly loop: StridedLoop,
    readonly threads: Threads,
    readonly consumer: Consumer,
  ) {
    this.#axis = lastOf(loop.axes);
    this.#phases = splitIntoPhases(loop.body, this.#axis.name);
    this.#places = new Places(scope, loop.axes, loop.width, loop.inRegisters ? "uint32" : undefined);
  }

  lower(): void {
    const { out } = this.scope;
    const { counter, count: end } = this.#places;
    const perIteration = mul(cast(this.threads.size, counter), this.loop.unroll);
    const [start, step] = this.threads.acrossBlocks
      ? [BLOCK, BLOCKS].map((blocks) => mul(cast(blocks, counter), perIteration))
      : [like(0, typeOf(counter)), perIteration];
    const iteration = (first: Expression): void => {
      const started = this.#start(first);
      repeat(out, "vector", this.loop.unroll, (vector) => this.#compute(vector, started));
    };
    if (this.loop.inRegisters) out.block(() => iteration(start));
    else if (this.consumer.lockstep) {
      out.block(() => {
        const first = out.mutable("first", start);
        out.while(intrinsic({ name: "blockAny" }, BOOL, below(first, end)), () => {
          iteration(first);
          out.assign(first, add(first, step));
        });
      });
    } else {
      const hasOneIteration = (constantValue(end) ?? Infinity) <= (constantValue(perIteration) ?? -1);
      stride(out, variable("first", typeOf(counter)), { start, end, step, hasOneIteration }, iteration);
    }
  }

  /** Locates the vectors of the iteration that begins at the place `first`, and starts their loads. */
  #start(first: Expression): Started {
    const { scope, loop, threads } = this;
    const { out } = scope;
    const { width, unroll } = loop;
    const { uniform, uniformChecks, vectorLoads, perLane } = this.#phases;
    const { counter, count } = this.#places;
    const needed = new Set([
      this.#axis.name,
      ...[...uniformChecks, ...perLane].flatMap(inputsOf),
      ...this.consumer.inputs,
    ]);
    const loads = new Map(
      vectorLoads.map(({ name, buffer }) => {
        return [name, new LoadedVectors(out, `${localName(name)}_of`, scope.buffer(buffer).dtype, width, unroll)];
      }),
    );
    const values = new Map<Name, Buffer>();
    let lives: Buffer | undefined;

    // The buffers come before the loop that fills them, which alone knows their types.
    const allocations: Statement[] = [];
    const keep = (name: Name, vector: Expression, value: Expression): Buffer => {
      const buffer: Buffer = { name: `${name}_of`, dtype: value.type.element, space: "local", written: true };
      allocations.push({ kind: "allocate", buffer, length: unroll });
      out.store({ buffer, index: vector }, value);
      return buffer;
    };
    const startVector = (vector: Expression): void => {
      const offset = add(first, mul(cast(vector, counter), cast(threads.size, counter)));
      const place = out.let("place", add(offset, cast(threads.member, counter)));
      this.#places.locate(loop.inRegisters ? apply("min", place, sub(count, 1)) : place);
      const lanes = this.#liveLanes(place);
      const live = lanes && out.let("live", lanes);
      const startLoad = (each: Load): void => {
        const { buffer, index, mask } = scope.access(each);
        const wanted = live && !loop.inRegisters ? live : uint32(width);
        const step = scope.index(strideAlong(each.index, this.#axis.name));
        loads.get(each.name)?.start(vector, pointer(buffer, index), step, mask ? where(mask, wanted, 0) : wanted);
      };
      // Loads that need none of the uniform definitions go before them, which may wait for memory themselves.
      const defined = new Set(uniform.map(({ name }) => name));
      const waits = (each: Load): boolean => inputsOf(each).some((name) => defined.has(name));
      vectorLoads.filter((each) => !waits(each)).forEach(startLoad);
      for (const definition of uniform) scope.define(definition, live && below(0, live));
      vectorLoads.filter(waits).forEach(startLoad);

      lives = live && keep("live", vector, live);
      for (const { name } of [...loop.axes, ...uniform]) {
        const value = scope.value(name);
        if (needed.has(name) && value.kind !== "constant") values.set(name, keep(localName(name), vector, value));
      }
    };
    const starts = out.collect(() => repeat(out, "vector", unroll, startVector));
    out.add(...allocations, ...starts);
    return { live: lives, values, loads };
  }

  /** How many lanes of the vector at `place` exist, unless all surely do. */
  #liveLanes(place: Expression): Expression | undefined {
    const { width, unroll, inRegisters } = this.loop;
    const { count } = this.#places;
    const isMultiple = (value: Expression, of = Number.NaN): boolean => (constantValue(value) ?? Number.NaN) % of === 0;
    const extent = this.scope.index(this.#axis.extent);
    const fillsIterations = isMultiple(count, unroll * (constantValue(this.threads.size) ?? Number.NaN));
    if (inRegisters || width === 1 || isMultiple(extent, width))
      return fillsIterations ? undefined : where(below(place, count), uint32(width), 0);
    const rest = sub(extent, this.scope.value(this.#axis.name));
    // This test is the same for all vectors, so a compiler takes it out of the loop.
    const areAllWhole = extent.kind === "constant" ? undefined : apply("eq", apply("and", extent, width - 1), 0);
    const isWhole = areAllWhole ? apply("orElse", areAllWhole, atMost(width, rest)) : atMost(width, rest);
    const lanes = where(isWhole, width, cast(rest, "uint32"));
    return fillsIterations ? lanes : where(below(place, count), lanes, 0);
  }

  #compute(vector: Expression, started: Started): void {
    const { scope, threads } = this;
    const { out } = scope;
    const { width } = this.loop;
    const { uniformity, uniformChecks, perLane } = this.#phases;
    const axis = this.#axis.name;
    const kept = (buffer: Buffer) => load({ buffer, index: vector });
    const live = started.live && out.let("live", kept(started.live));
    for (const [name, buffer] of started.values) if (name !== axis) scope.let(name, kept(buffer));
    for (const check of uniformChecks) scope.effect(check, allOf(threads.active, live && below(0, live)));

    const stores = new Map<Instruction, PendingStore>();
    for (const store of perLane) {
      if (store.kind !== "store" || width === 1) continue;
      const isContiguous = uniformity.patternOf(store.index).kind === "contiguous";
      const [name, target] = [`store_${stores.size}`, scope.buffer(store.buffer)];
      stores.set(store, new PendingStore(out, name, target, width, isContiguous, store.combiner));
    }
    const computeLane = (number: Expression): Lane => {
      const exists = live && below(number, live);
      const enabled = allOf(threads.active, exists);
      scope.let(axis, add(kept(started.values.get(axis) as Buffer), cast(number, "int64")));
      for (const [name, loaded] of started.loads) scope.let(name, loaded.at(vector, number));
      for (const instruction of perLane) {
        const pending = stores.get(instruction);
        if ("name" in instruction) scope.define(instruction, exists);
        else if (pending && instruction.kind === "store") {
          pending.locate(number, scope.access(instruction, enabled));
          pending.set(number, scope.value(instruction.value));
        } else scope.effect(instruction, enabled);
      }
      return { number, exists, enabled };
    };
    this.consumer.vector((finish) => {
      repeat(out, "lane", width, (number) => finish(computeLane(number)));
      for (const pending of stores.values()) pending.write();
    }, this.#phases);
  }
}

export function lowerStridedLoop(scope: Scope, loop: StridedLoop, threads: Threads, consumer = NO_CONSUMER): void {
  new Lowering(scope, loop, threads, consumer).lower();
}
