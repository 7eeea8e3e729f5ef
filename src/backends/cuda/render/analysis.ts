// What the renderer asks about the loop IR.

import type { Access, Axis, Instruction, Loop } from "../../../kernel/kernel.js";
import { constantOf } from "../../../kernel/queries.js";

/** The loads and stores of a body. */
export const accessesIn = (body: readonly Instruction[]): Access[] =>
  body.filter((instruction) => instruction.kind === "load" || instruction.kind === "store");

export const accessesOf = (loop: Loop): Access[] => [...accessesIn(loop.body), ...(loop.kind === "scan" ? [loop] : [])];

/** An axis whose extent is not known may still have a bound, as the last of several chunks does. */
export interface BoundedAxis extends Axis {
  readonly most?: number;
}

/** A bound on the number of points of `axes`, which may be infinite. One empty axis makes it 0. */
export const mostPoints = (axes: readonly BoundedAxis[]): number =>
  axes.reduce((product, { extent, most }) => product * (constantOf(extent) ?? most ?? Infinity), 1) || 0;

export const lastOf = (axes: readonly Axis[]): Axis => axes[axes.length - 1];
