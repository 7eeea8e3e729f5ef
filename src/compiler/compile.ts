// The pipeline from a captured trace to something that runs.

import { environment } from "../base/environment.js";
import { times } from "../base/metrics.js";
import { checkTrace } from "../ir/check.js";
import { build, inGraph } from "../ir/graph.js";
import type { Node } from "../ir/node.js";
import { Trace } from "../ir/trace.js";
import type { KernelHistory } from "../kernel/generalize.js";
import { MaskRewrite } from "../passes/masks.js";
import { backendOf } from "../runtime/devices.js";
import { Executable } from "../runtime/executable.js";
import { schedule } from "../schedule/schedule.js";
import { hasBodies } from "../transforms/control-flow.js";
import { withoutDeadResults } from "../transforms/dead-results.js";
import { foldConstants } from "./fold.js";
import { fallbackFor } from "./inner.js";
import { simplifier } from "./simplify.js";

export interface CompileOptions {
  readonly history: KernelHistory;
  readonly foldConstants: boolean;
}

export interface Compiled {
  /** Each stage that followed the captured trace. */
  readonly traces: readonly Trace[];
  readonly executable: Executable;
}

export function compile(captured: Trace, options: CompileOptions): Compiled {
  return times.compile.time(() =>
    inGraph(new Map(), () => {
      const traces = optimize(captured, options);
      options.history.beginProgram();
      const target = {
        history: options.history,
        busyRowsOn: (device: Node["device"]) => backendOf(device).busyRows,
        fallbackFor,
      };
      return { traces, executable: new Executable(schedule(traces[traces.length - 1], target), backendOf) };
    }),
  );
}

function optimize(captured: Trace, options: CompileOptions): Trace[] {
  const inBodies = (node: Node): Node | undefined => {
    if (!hasBodies(node)) return undefined;
    const bodies = node.attributes.bodies.map(
      (body) => new Trace(body.title, (optimize(body, options).at(-1) as Trace).parts),
    );
    return build(node.primitive, node.operands, { ...node.attributes, bodies });
  };
  const simplified = simplifier(inBodies).trace(captured, "simplified, without dead code");
  const pruned = withoutDeadResults(simplified, "branches and loops without unused results");
  const masked = new MaskRewrite().trace(pruned, "selections turned into masks");
  const stages = [...new Set([simplified, pruned, masked, options.foldConstants ? foldConstants(masked) : masked])];
  if (environment("FULMEN_JIT") === "check" || environment("FULMEN_CHECK_PASSES"))
    for (const stage of [captured, ...stages]) checkTrace(stage, captured);
  return stages;
}
