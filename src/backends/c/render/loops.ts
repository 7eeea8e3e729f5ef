// Vector loops, and a kernel's inner loops in both their forms: across the lanes, and once for each lane.

import { range } from "../../../base/arrays.js";
import type { Axis, Loop, Reduction, Statement } from "../../../kernel/kernel.js";
import { isLoop, WORD_BITS } from "../../../kernel/kernel.js";
import { constantOf, instructionsIn } from "../../../kernel/queries.js";
import { identityOf } from "../../../kernel/scalar-ops.js";
import { indexText, parenthesized, TYPE_NAMES } from "../../c-family/syntax.js";
import { Accumulator, runningTypeOf } from "../simd/accumulator.js";
import { append, expand } from "../simd/compaction.js";
import { combine } from "../simd/operations.js";
import { laneOf, Vectors } from "../simd/vectors.js";
import { identifier } from "./identifier.js";
import type { Lines } from "./lines.js";
import type { VectorPlan } from "./plan.js";
import { ScalarCode } from "./scalar-code.js";
import type { KernelScope } from "./scope.js";
import { VectorCode, writeInstruction } from "./vector-code.js";

/** A body longer than this is written once, in its partial form, to halve the time that it takes to compile. */
const LONGEST_REPEATED_BODY = 200;

/** The values that a compaction gathers before it writes them out. */
const STAGED = 1024;

type StepWriter = (codes: readonly VectorCode[]) => void;

function identityVector(v: Vectors, { combiner, type }: Reduction): string {
  const identity = v.scalars.literal(identityOf(combiner, type), type);
  return v.splat(laneOf(type), type === "bool" ? `-${identity}` : identity);
}

export class LoopWriter {
  readonly #scalar: ScalarCode;

  constructor(
    readonly scope: KernelScope,
    readonly out: Lines,
  ) {
    this.#scalar = new ScalarCode(scope);
  }

  /**
   * Takes the variable of the plan's axis from where it is up to `stop`, which is beyond it. The last vectors run the
   * same operations under a mask, so an element's result does not depend on where it lies.
   */
  vectorLoop(plan: VectorPlan, stop: string, body: readonly Statement[], endStep?: StepWriter): void {
    const { scope, out } = this;
    const { uniformity, lanes } = plan;
    const v = this.#vectors(plan);
    const position = identifier(plan.axis.name);
    const codesFor = (copies: number, partial: boolean): VectorCode[] =>
      range(copies).map((copy) => new VectorCode({ scope, out, v, uniformity, copies, partial }, copy));
    const writeStep = (codes: readonly VectorCode[]): void => {
      for (const access of plan.prefetches ?? []) for (const code of codes) code.prefetch(access);
      for (const statement of body) {
        if (isLoop(statement)) this.#loopInEachLane(codes, statement);
        else if (!uniformity.isUniform(statement)) writeInstruction(codes, statement);
      }
      endStep?.(codes);
    };
    const [whole, width] = [codesFor(plan.copies, false), lanes * plan.copies];
    const writeWholeSteps = (condition = ""): void =>
      out.block(`for (; ${condition}${position} + ${width} <= ${stop}; ${position} += ${width})`, () =>
        writeStep(whole),
      );
    const writePartialStep = (most: string): void => {
      out.add(`const int _count = ${stop} - ${position} < ${most} ? ${stop} - ${position} : ${most};`);
      out.add(`const ${v.mask} _live = ${v.iota("i32")} < _count;`);
      writeStep(codesFor(1, true));
    };

    for (const statement of body) {
      if (!isLoop(statement) && uniformity.isUniform(statement)) out.add(this.#scalar.statement(statement));
    }
    const extent = constantOf(plan.axis.extent);
    const hasWholeSteps = (extent ?? Infinity) >= width && instructionsIn(body).length <= LONGEST_REPEATED_BODY;
    // Threads part the rows at multiples of the width.
    if (hasWholeSteps && extent !== undefined && extent % width === 0) {
      writeWholeSteps();
      return;
    }
    // Where a loop adds up its lanes, their grouping must not depend on an address.
    const lead = hasWholeSteps && !endStep ? whole[0].leadOf(body, stop, extent) : undefined;
    if (lead === undefined) {
      if (hasWholeSteps) writeWholeSteps();
      out.block(`for (; ${position} < ${stop}; ${position} += ${lanes})`, () => writePartialStep(`${lanes}`));
      return;
    }
    out.block(`for (int _lead = ${lead}; ; _lead = 0)`, () => {
      writeWholeSteps("!_lead && ");
      out.add(`if (${position} >= ${stop}) break;`, `const int _most = _lead ? _lead : ${lanes};`);
      writePartialStep("_most");
      out.add(`${position} += _count;`);
    });
  }

  /** A loop of one row, whose steps are the lanes. */
  loopAcrossLanes(loop: Loop, plan: VectorPlan): void {
    const { out } = this;
    const v = this.#vectors(plan);
    const run = (endStep?: StepWriter): void =>
      this.#nest(loop.axes.slice(0, -1), () => {
        const extent = indexText(plan.axis.extent, identifier);
        // What the loop shares is computed before it, and may be safe to compute only if the loop runs.
        out.block(constantOf(plan.axis.extent) ? "" : `if (${extent} > 0)`, () => {
          out.add(`i64 ${identifier(plan.axis.name)} = 0, _length = ${extent};`);
          this.vectorLoop(plan, "_length", loop.body, endStep);
        });
      });

    switch (loop.kind) {
      case "map":
        run();
        break;
      case "reduce": {
        const accumulators = loop.reductions.map((reduction) =>
          this.#accumulator(v, `_running_${reduction.name}`, reduction),
        );
        run((codes) => {
          loop.reductions.forEach((reduction, position) => {
            const operand = this.#mergeCopies(codes, reduction);
            out.add(...accumulators[position].absorb(operand));
          });
        });
        loop.reductions.forEach(({ name, type }, position) => {
          out.add(`const ${TYPE_NAMES[type]} ${identifier(name)} = ${accumulators[position].total()};`);
        });
        break;
      }
      case "scan":
        out.block("", () => {
          const type = runningTypeOf(loop.combiner, loop.type);
          out.add(`${TYPE_NAMES[type]} _running = ${identifier(loop.initial)};`);
          run((codes) => {
            for (const { lane, eachLane } of codes) {
              const next = this.scope.scalars.apply(loop.combiner, type, ["_running", lane.spell(loop.value)]);
              out.block(eachLane, () => out.add(`_running = ${next};`, lane.store(loop, "_running")));
            }
          });
        });
        break;
      case "compact":
        out.block("", () => {
          const flush = append(v, "_next", "_staged", "_held", this.scope.streams(v, "int64", true, WORD_BITS));
          out.add(`i64 *_next = ${this.#scalar.pointer({ buffer: loop.buffer, index: loop.start })};`);
          out.add(`i64 _staged[${STAGED + WORD_BITS * plan.copies * plan.lanes}], _held = 0;`);
          run((codes) => {
            for (const { lane, eachLane } of codes)
              out.add(
                `${eachLane} _held += ${expand(v, "_staged + _held", lane.spell(loop.value), lane.spell(loop.keep))};`,
              );
            out.add(`if (_held >= ${STAGED}) _next = ${flush}, _held = 0;`);
          });
          out.add(`${flush};`);
        });
    }
  }

  /** A loop that a vector of rows runs in step. */
  #loopInEachLane(codes: readonly VectorCode[], loop: Loop): void {
    const { out } = this;
    const { v } = codes[0].step;
    const run = (endStep?: () => void): void =>
      this.#nest(loop.axes, () => {
        for (const instruction of loop.body) writeInstruction(codes, instruction);
        endStep?.();
      });

    if (loop.kind === "reduce") {
      const running = loop.reductions.flatMap((reduction) =>
        codes.map((code) => ({
          ...reduction,
          code,
          accumulator: this.#accumulator(v, `_running_${reduction.name}_${code.copy}`, reduction),
        })),
      );
      run(() => {
        for (const { code, accumulator, value } of running) out.add(...accumulator.absorb(code.vector(value)));
      });
      for (const { code, accumulator, name } of running) code.define(name, accumulator.lanes());
    } else if (loop.kind === "scan") {
      out.block("", () => {
        const accumulators = codes.map((code) => new Accumulator(v, `_running_${code.copy}`, loop.combiner, loop.type));
        for (const code of codes) out.add(...accumulators[code.copy].declare(code.vector(loop.initial)));
        run(() => {
          for (const code of codes) {
            out.add(...accumulators[code.copy].absorb(code.vector(loop.value)));
            out.add(`${v.type(laneOf(loop.type))} _prefix_${code.copy} = ${accumulators[code.copy].lanes()};`);
            code.storeVector(loop, `_prefix_${code.copy}`, loop.type);
          }
        });
      });
    } else {
      run();
    }
  }

  #vectors({ lanes }: VectorPlan): Vectors {
    return new Vectors(this.scope.scalars, this.scope.target, lanes);
  }

  #nest(axes: readonly Axis[], write: () => void): void {
    if (axes.length === 0) write();
    else {
      const [name, extent] = [identifier(axes[0].name), indexText(axes[0].extent, identifier)];
      this.out.block(`for (i64 ${name} = 0; ${name} < ${extent}; ${name}++)`, () => this.#nest(axes.slice(1), write));
    }
  }

  #accumulator(v: Vectors, name: string, reduction: Reduction): Accumulator {
    const accumulator = new Accumulator(v, name, reduction.combiner, reduction.type);
    this.out.add(...accumulator.declare(identityVector(v, reduction)));
    return accumulator;
  }

  /** Combines a step's vectors in pairs, so that only one operation waits for the step before. Gives a name. */
  #mergeCopies(codes: readonly VectorCode[], reduction: Reduction): string {
    const { v, partial } = codes[0].step;
    const { name, combiner, type, value } = reduction;
    const merge = (some: readonly VectorCode[]): string => {
      if (some.length === 1) return some[0].vector(value);
      const [left, right] = [some.slice(0, some.length / 2), some.slice(some.length / 2)];
      return combine(v, combiner, type, parenthesized(merge(left)), parenthesized(merge(right)));
    };
    const merged = partial ? v.select(laneOf(type), "_live", merge(codes), identityVector(v, reduction)) : merge(codes);
    this.out.add(`${v.type(laneOf(type))} _step_${name} = ${merged};`);
    return `_step_${name}`;
  }
}
