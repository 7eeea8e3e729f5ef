// The words that the lowering is written in: a thread's place in its launch, and short loops.

import type { Name } from "../../kernel/kernel.js";
import type { Builder } from "../low/builder.js";
import { add, apply, constantValue, intrinsic, like, mul, UINT32, type Value, variable } from "../low/expressions.js";
import type { Expression, Variable } from "../low/ir.js";
import type { SimtIntrinsic } from "../low/simt-intrinsics.js";

const ofLaunch = (name: Extract<SimtIntrinsic, { axis: string }>["name"]) => ({
  x: intrinsic({ name, axis: "x" }, UINT32),
  y: intrinsic({ name, axis: "y" }, UINT32),
});

export const [THREAD, BLOCK_SIZE] = [ofLaunch("threadIndex"), ofLaunch("blockSize")];
/** A grid has one dimension. */
export const [BLOCK, BLOCKS] = [ofLaunch("blockIndex").x, ofLaunch("gridSize").x];
export const THREAD_IN_BLOCK = add(THREAD.x, mul(BLOCK_SIZE.x, THREAD.y));

export const uint32 = (value: Value): Expression => like(value, UINT32);

export const below = (a: Value, b: Value): Expression => apply("lt", a, b);

export const atMost = (a: Value, b: Value): Expression => apply("le", a, b);

/** `value` modulo a power of two. A compiler learns its range from this. */
export function lowBits(value: Expression, modulus: Expression): Expression {
  const known = constantValue(modulus);
  return known === 1 ? like(0, value.type) : apply("and", value, known ? known - 1 : apply("sub", modulus, 1));
}

/** Runs what `write` adds `count` times, unrolled. */
export function repeat(out: Builder, name: Name, count: number, write: (counter: Expression) => void): void {
  if (count === 1) out.block(() => write(uint32(0)));
  else out.for(variable(name, UINT32), { end: count, unrolled: true }, write);
}

/**
 * A loop by which blocks or threads stride over their work. One that is known to end after one iteration is no loop:
 * NVRTC would keep it and hoist its whole body, and versions 12.8 and 13.0 can crash at that.
 */
export function stride(
  out: Builder,
  counter: Variable,
  {
    start,
    end,
    step,
    hasOneIteration,
  }: { start: Expression; end: Expression; step: Expression; hasOneIteration: boolean },
  write: (counter: Expression) => void,
): void {
  if (!hasOneIteration) out.for(counter, { start, end, step }, write);
  else if (constantValue(start) === 0 && constantValue(end)) out.block(() => write(start));
  else out.if(below(start, end), () => write(start.kind === "constant" ? start : out.let(counter.name, start)));
}
