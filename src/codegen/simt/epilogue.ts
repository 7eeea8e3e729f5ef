// Lowers an epilogue to a subroutine, which a routine's thread calls on vectors of the result that it has in registers.

import type { Instruction, Kernel, Load, Name } from "../../kernel/kernel.js";
import { instructionsIn, strideAlong } from "../../kernel/queries.js";
import { bufferParameter } from "../low/builder.js";
import { add, apply, cast, INT64, load, mul, pointer, variable, where } from "../low/expressions.js";
import type { Expression, Subroutine } from "../low/ir.js";
import { choose } from "./choose.js";
import { lastOf, normalize } from "./normalize.js";
import { splitIntoPhases } from "./phases.js";
import type { SimtTarget } from "./schedule.js";
import { localName, Scope } from "./scope.js";
import { Places } from "./strided-loop.js";
import { atMost, repeat, uint32 } from "./threads.js";
import { LoadedVectors, PendingStore } from "./vectors.js";

export interface EpilogueSchedule {
  /** The lanes of a vector. The kernel's last axis is whole vectors. */
  readonly width: number;
  /** The vectors of a call. */
  readonly unroll: number;
  /** The buffer whose elements the caller has. */
  readonly source: Name;
  /** Whether a call's vectors all lie at `column` of the last axis. What depends on that alone is then computed once. */
  readonly sharesColumn: boolean;
  /** The scalars that are multiples of the width, which proves accesses aligned. */
  readonly multiples: readonly Name[];
}

/**
 * The parameters are the kernel's buffers and scalars, and then `places`, `column` and `elements`. A place is the number of
 * a vector in the flat result, or negative where the caller has none.
 */
export function lowerEpilogue(original: Kernel, schedule: EpilogueSchedule, target: SimtTarget): Subroutine {
  const { width, unroll, source, sharesColumn, multiples } = schedule;
  const kernel = normalize(original);
  const scope = new Scope(kernel, choose(kernel, target));
  const [{ out }, axis, instructions] = [scope, lastOf(kernel.axes).name, instructionsIn(kernel.body)];
  const [places, column] = [bufferParameter("places", "int32", false, "local"), variable("column", INT64)];
  const elements = bufferParameter("elements", scope.buffer(source).dtype, false, "local");
  const { uniformity, uniform, vectorLoads, perLane } = splitIntoPhases(instructions, axis);
  const isOfSource = (each: Instruction): each is Load => each.kind === "load" && each.buffer === source;

  /** Defines what the lanes of a vector have in common, and gives its start along the last axis. */
  function locate(vector: Expression): Expression {
    const place = apply("max", load({ buffer: places, index: vector }), 0);
    new Places(scope, kernel.axes, width, "uint32").locate(out.let("place", cast(place, "uint32")));
    if (sharesColumn) scope.bind(axis, column);
    for (const definition of uniform) scope.define(definition);
    return scope.value(axis);
  }

  const body = out.collect(() => {
    for (const name of multiples) scope.bind(name, apply("and", scope.value(name), -width));
    for (const definition of kernel.prelude) scope.define(definition);
    const started = vectorLoads
      .filter((each) => each.buffer !== source)
      .map((each) => {
        const { dtype } = scope.buffer(each.buffer);
        return [each, new LoadedVectors(out, `${localName(each.name)}_of`, dtype, width, unroll)] as const;
      });
    repeat(out, "vector", unroll, (vector) => {
      locate(vector);
      for (const [each, loaded] of started) {
        const { buffer, index, mask } = scope.access(each);
        const count = mask ? where(mask, uint32(width), 0) : uint32(width);
        loaded.start(vector, pointer(buffer, index), scope.index(strideAlong(each.index, axis)), count);
      }
    });
    repeat(out, "vector", unroll, (vector) => {
      const [first, exists] = [locate(vector), out.let("exists", atMost(0, load({ buffer: places, index: vector })))];
      const stores = perLane
        .filter((each) => each.kind === "store")
        .map((store, i) => {
          const isContiguous = uniformity.patternOf(store.index).kind === "contiguous";
          return [store, new PendingStore(out, `store_${i}`, scope.buffer(store.buffer), width, isContiguous)] as const;
        });
      repeat(out, "lane", width, (lane) => {
        scope.bind(axis, add(first, cast(lane, "int64")));
        const element = load({ buffer: elements, index: add(mul(vector, width), lane) });
        for (const [{ name }, loaded] of started) scope.let(name, loaded.at(vector, lane));
        for (const each of instructions) {
          if (isOfSource(each)) scope.let(each.name, each.guard ? where(scope.value(each.guard), element, 0) : element);
          else if ("name" in each && perLane.includes(each)) scope.define(each);
        }
        for (const [store, pending] of stores) {
          pending.locate(lane, scope.access(store, exists));
          pending.set(lane, scope.value(store.value));
        }
      });
      for (const [, pending] of stores) pending.write();
    });
  });
  return { name: "run_epilogue", parameters: [...scope.parameters, places, column, elements], body };
}
