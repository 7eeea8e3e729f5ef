// The pipeline from a captured trace to something that runs: the passes, then the scheduler.

import { environment } from "../base/environment.js";
import { times } from "../base/metrics.js";
import { checkTrace } from "../ir/check.js";
import { build, inGraph } from "../ir/graph.js";
import type { Node } from "../ir/node.js";
import { Trace } from "../ir/trace.js";
import type { KernelHistory } from "../kernel/generalize.js";
import { groupExperts } from "../passes/groups/index.js";
import { assignLayouts } from "../passes/layouts.js";
import { MaskRewrite } from "../passes/masks.js";
import { orderScatters } from "../passes/scatter-order.js";
import { sparsifyUpdates } from "../passes/sparse-updates.js";
import { backendOf } from "../runtime/devices.js";
import { Executable } from "../runtime/executable.js";
import { type PlanContext, schedule } from "../schedule/schedule.js";
import { splitComplex } from "../transforms/complex.js";
import { hasBodies } from "../transforms/control-flow.js";
import { withoutDeadResults } from "../transforms/dead-results.js";
import { foldConstants } from "./fold.js";
import { fallbackFor } from "./inner.js";
import { announceCalls, layoutOf, simplifier } from "./simplify.js";

export interface CompileOptions {
  readonly history: KernelHistory;
  readonly foldConstants: boolean;
}

export interface Compiled {
  /** Each stage that followed the captured trace. */
  readonly traces: readonly Trace[];
  readonly executable: Executable;
}

interface Pass {
  /** Heads the listing of what it gives. */
  readonly title: string;
  /** Gives the very same trace if it finds nothing to do. */
  run(trace: Trace, title: string, options: CompileOptions): Trace;
}

const PASSES: readonly Pass[] = [
  { title: "complex numbers split into their parts", run: splitComplex },
  { title: "loops over experts grouped", run: groupExperts },
  {
    title: "simplified, without dead code",
    run: (trace, title, options) => simplifier((node) => withOptimizedBodies(node, options)).trace(trace, title),
  },
  { title: "branches and loops without unused results", run: withoutDeadResults },
  { title: "selections turned into masks", run: (trace, title) => new MaskRewrite().trace(trace, title) },
  { title: "sparse updates of tables", run: sparsifyUpdates },
  {
    title: "large scatters in order of their places",
    run: (trace, title) => orderScatters(trace, title, (device) => backendOf(device).scatterCacheBytes),
  },
  {
    title: "laid out as the routines prefer",
    run: (trace, title) => assignLayouts(trace, title, layoutOf),
  },
  {
    title: "constants folded",
    run: (trace, title, options) => (options.foldConstants ? foldConstants(trace, title) : trace),
  },
];

/** What each pass that changed anything gave. */
function optimize(captured: Trace, options: CompileOptions): Trace[] {
  const stages = [captured];
  for (const { title, run } of PASSES) {
    const trace = run(stages[stages.length - 1], title, options);
    if (!stages.includes(trace)) stages.push(trace);
  }
  if (environment("FULMEN_JIT") === "check" || environment("FULMEN_CHECK_PASSES"))
    for (const stage of stages) checkTrace(stage, captured);
  return stages.slice(1);
}

/** A branch or a loop, with each body put through all the passes. */
function withOptimizedBodies(node: Node, options: CompileOptions): Node | undefined {
  if (!hasBodies(node)) return undefined;
  const optimized = (body: Trace) => new Trace(body.title, (optimize(body, options).at(-1) as Trace).parts);
  return build(node.primitive, node.operands, { ...node.attributes, bodies: node.attributes.bodies.map(optimized) });
}

export function compile(captured: Trace, options: CompileOptions): Compiled {
  const { history } = options;
  const context: PlanContext = { history, busyRowsOn: (device) => backendOf(device).busyRows, fallbackFor };
  return times.compile.time(() =>
    inGraph(new Map(), () => {
      const traces = optimize(captured, options);
      const last = traces[traces.length - 1];
      announceCalls(last.nodes);
      history.beginProgram();
      return { traces, executable: new Executable(schedule(last, context), backendOf) };
    }),
  );
}
