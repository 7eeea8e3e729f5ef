// Brings a kernel into the narrower form that the renderer takes.

import type { Tiled } from "../../../codegen/analysis/tiles.js";
import type { Axis, Instruction, Kernel, Name, Statement } from "../../../kernel/kernel.js";
import { isLoop } from "../../../kernel/kernel.js";
import { constantOf } from "../../../kernel/queries.js";
import { valueTypeOf } from "../../../kernel/scalar-ops.js";
import { indexText } from "../../c-family/syntax.js";
import type { BoundedAxis } from "./analysis.js";

/** The fields of the IR whose strings are not names. */
const WORD_FIELDS = new Set(["kind", "op", "type", "dtype", "combiner"]);

/** A letter and a number stay as they are, unless they spell a type. No word of CUDA C or of the renderer ends in `_`. */
const safeName = (name: Name): Name =>
  /^(?![iuf](8|16|32|64)$)[a-z]\d*$/.test(name) ? name : `${name.replace("$", "")}_`;

function withSafeNames<Node>(node: Node): Node {
  if (typeof node === "string") return safeName(node) as Node;
  if (Array.isArray(node)) return node.map(withSafeNames) as Node;
  if (typeof node !== "object" || node === null) return node;
  const fields = Object.entries(node).map(([field, part]) => [
    field,
    WORD_FIELDS.has(field) ? part : withSafeNames(part),
  ]);
  return Object.fromEntries(fields);
}

/**
 * In the result, names clash with nothing, every list of axes has one at least, those of loops are `BoundedAxis`, and a
 * store has a combiner only if it must be atomic.
 */
export function normalize(original: Kernel): Kernel {
  const kernel = withSafeNames(original);
  const dtypes = new Map(kernel.buffers.map(({ name, dtype }) => [name, dtype]));
  let names = 0;

  const someAxes = (axes: readonly Axis[]): readonly Axis[] =>
    axes.length > 0 ? axes : [{ name: `once${names++}`, extent: [{ coefficient: 1, factors: [] }] }];

  const bounds = new Map<Name, number>();
  for (const definition of [...kernel.prelude, ...kernel.body]) {
    if (definition.kind === "index" && definition.op === "min")
      bounds.set(definition.name, Math.min(...definition.operands.map((operand) => constantOf(operand) ?? Infinity)));
  }
  const bounded = (axis: Axis): BoundedAxis => ({ ...axis, most: bounds.get(indexText(axis.extent)) });

  function withoutCombiner(instruction: Instruction): Instruction[] {
    if (instruction.kind !== "store" || !instruction.combiner || kernel.collides) return [instruction];
    const { buffer, index, guard, combiner, value } = instruction;
    const type = valueTypeOf(dtypes.get(buffer) ?? "float32");
    const [old, combined] = [`old${names}`, `combined${names++}`];
    return [
      { kind: "load", name: old, type, buffer, index, guard },
      { kind: "apply", name: combined, type, op: combiner, operands: [old, value] },
      { kind: "store", value: combined, buffer, index, guard },
    ];
  }

  const normalized = (statement: Statement): Statement[] =>
    isLoop(statement)
      ? [{ ...statement, axes: someAxes(statement.axes).map(bounded), body: statement.body.flatMap(withoutCombiner) }]
      : withoutCombiner(statement);

  return { ...kernel, axes: someAxes(kernel.axes), body: kernel.body.flatMap(normalized) };
}

export const normalizeTiled = (tiled: Tiled | undefined): Tiled | undefined =>
  tiled && { ...tiled, kernel: normalize(tiled.kernel), stagings: withSafeNames(tiled.stagings) };
