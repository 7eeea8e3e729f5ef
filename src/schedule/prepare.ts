// The rewrites that only the scheduler needs. They change how a value is computed, by the sizes and the device.

import type { Device } from "../base/device.js";
import type { Node } from "../ir/node.js";
import { Rewrite } from "../ir/rewrite.js";
import { Trace } from "../ir/trace.js";
import { Assemblies } from "../passes/assembly.js";
import { narrowOperands } from "../passes/narrow-matmuls.js";
import { splitLongRows } from "../passes/split-rows.js";
import { TransposeAnalysis } from "../passes/transposed.js";
import * as P from "../primitives/index.js";
import { splitOffChecks } from "./effects.js";
import { isGiven } from "./task.js";

const TITLE = "prepared for scheduling";

export function prepare(optimized: Trace, busyRowsOn: (device: Device) => number, donated: number): Trace {
  const trace = splitOffChecks(optimized);
  const split = splitLongRows(trace, busyRowsOn);
  const transposes = new TransposeAnalysis();
  const assemblies = new Assemblies(trace);
  // These share one sweep, in which the first that applies to a node has it.
  const rewrite = new Rewrite((rebuilt, original) => {
    const node = narrowOperands(rebuilt);
    return split(node, original) ?? assemblies.rewrite(node, original) ?? transposes.sinkReshape(node) ?? node;
  });
  return withOwnBuffers(rewrite.trace(trace, TITLE), donated);
}

/** Each result, and each input's new value, becomes a node that has a buffer to itself. */
function withOwnBuffers({ parts }: Trace, donated: number): Trace {
  const owned = new Set(parts.inputs.slice(0, donated));
  const taken = new Set<Node>();
  const own = (value: Node): Node => {
    const source = P.withoutReshapes(value);
    if ((isGiven(source) && !owned.has(source)) || taken.has(source)) return P.copy(source);
    taken.add(source);
    return source;
  };
  const writes = parts.writes.map((value) => value && own(value));
  return new Trace(TITLE, { ...parts, writes, outputs: parts.outputs.map(own) });
}
