// Brings a kernel into the narrower form that `choose` and `lower` take.

import type { DType } from "../../base/dtype.js";
import { type Axis, type Instruction, isLoop, type Kernel, type Name, type Statement } from "../../kernel/kernel.js";
import { valueTypeOf } from "../../kernel/scalar-ops.js";

/** In the result, every list of axes has one at least, and a store has a combiner only if it must be atomic. */
export function normalize(kernel: Kernel): Kernel {
  let names = 0;

  const someAxes = (axes: readonly Axis[]): readonly Axis[] =>
    axes.length > 0 ? axes : [{ name: `$once_${names++}`, extent: [{ coefficient: 1, factors: [] }] }];

  function withoutCombiner(instruction: Instruction): Instruction[] {
    if (instruction.kind !== "store" || !instruction.combiner || kernel.collides) return [instruction];
    const { buffer, index, guard, combiner, value } = instruction;
    const type = valueTypeOf(dtypeOf(kernel, buffer));
    const [old, combined] = [`$old_${names}`, `$combined_${names++}`];
    return [
      { kind: "load", name: old, type, buffer, index, guard },
      { kind: "apply", name: combined, type, op: combiner, operands: [old, value] },
      { kind: "store", value: combined, buffer, index, guard },
    ];
  }

  const normalized = (statement: Statement): Statement[] =>
    isLoop(statement)
      ? [{ ...statement, axes: someAxes(statement.axes), body: statement.body.flatMap(withoutCombiner) }]
      : withoutCombiner(statement);

  return { ...kernel, axes: someAxes(kernel.axes), body: kernel.body.flatMap(normalized) };
}

export const dtypeOf = ({ buffers }: Kernel, buffer: Name): DType =>
  buffers.find(({ name }) => name === buffer)?.dtype as DType;

/** The axis that varies fastest. */
export const lastOf = (axes: readonly Axis[]): Axis => axes[axes.length - 1];
