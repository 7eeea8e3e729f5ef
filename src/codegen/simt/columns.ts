// A reduction down columns, in which a thread takes a vector of neighbouring rows. The lanes become a last axis of the loop.

import {
  type Axis,
  type Index,
  type Instruction,
  isLoop,
  type Kernel,
  type Loop,
  type Name,
} from "../../kernel/kernel.js";
import { namesIn } from "../../kernel/queries.js";
import { Uniformity } from "../analysis/uniformity.js";

export const LANE: Name = "$column";

/** A row's statements, for a vector of rows. */
export interface Columns {
  /** What the lanes share, before the loop. */
  readonly shared: readonly Instruction[];
  /** It defines for itself what it needs of its lane's row. */
  readonly loop: Loop & { readonly kind: "reduce" };
  /** The rest, for each lane. */
  readonly rest: readonly Instruction[];
}

/** `instruction`, with the lane added to `axis`. */
function inLane(instruction: Instruction, axis: Name): Instruction {
  const moved = (index: Index): Index =>
    index.flatMap((term) => {
      const choices = term.factors.map((name) => (name === axis ? [name, LANE] : [name]));
      const products = choices.reduce<Name[][]>(
        (all, names) => all.flatMap((before) => names.map((name) => [...before, name])),
        [[]],
      );
      return products.map((factors) => ({ ...term, factors }));
    });
  if (instruction.kind === "index") return { ...instruction, operands: instruction.operands.map(moved) };
  if (instruction.kind === "search")
    return { ...instruction, index: moved(instruction.index), length: moved(instruction.length) };
  if (instruction.kind === "inRange")
    return { ...instruction, index: moved(instruction.index), extent: instruction.extent && moved(instruction.extent) };
  return "index" in instruction ? { ...instruction, index: moved(instruction.index) } : instruction;
}

/** There are none unless the kernel has one loop, a reduction, whose length is the same all along the axis. */
export function inColumns({ body }: Kernel, { name }: Axis, width: number): Columns | undefined {
  const [loop, ...others] = body.filter(isLoop);
  if (loop?.kind !== "reduce" || others.length > 0) return undefined;
  const uniformity = new Uniformity(name, body);
  if (loop.axes.some(({ extent }) => namesIn(extent).some((each) => uniformity.varies(each)))) return undefined;

  const position = body.indexOf(loop);
  const [before, after] = [body.slice(0, position), body.slice(position + 1)] as Instruction[][];
  const own = before.filter((each) => !uniformity.isUniform(each));
  const inLanes = (instructions: readonly Instruction[]) => instructions.map((each) => inLane(each, name));
  return {
    shared: before.filter((each) => uniformity.isUniform(each)),
    loop: {
      ...loop,
      axes: [...loop.axes, { name: LANE, extent: [{ coefficient: width, factors: [] }] }],
      body: inLanes([...own.filter((each) => "name" in each), ...loop.body]),
    },
    rest: inLanes([...own, ...after]),
  };
}
