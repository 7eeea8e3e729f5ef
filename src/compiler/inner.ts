// Programs that the library runs for itself on a given backend, while it compiles or runs one of the user's: folded
// constants, and the decomposition of a claimed composite, for a backend that turns out to have no routine for it.

import { memoized } from "../base/arrays.js";
import { BoundedMap } from "../base/bounded-map.js";
import { bytesPerElement } from "../base/dtype.js";
import { counters } from "../base/metrics.js";
import type { Backend, Memory } from "../device/backend.js";
import type { Call, Routine, Strided } from "../device/routine.js";
import { Stream } from "../device/stream.js";
import { build, inGraph } from "../ir/graph.js";
import { Argument, mapShape, type Node, type NumberMap } from "../ir/node.js";
import { Rewrite } from "../ir/rewrite.js";
import { Trace } from "../ir/trace.js";
import { KernelHistory } from "../kernel/generalize.js";
import * as P from "../primitives/index.js";
import { drive } from "../runtime/drivers.js";
import { Executable } from "../runtime/executable.js";
import { schedule } from "../schedule/schedule.js";
import { product } from "../sizes/index.js";
import { withoutDeadResults } from "../transforms/dead-results.js";
import { simplifier } from "./simplify.js";

/** A stream of their own keeps them from the temporaries and the failed checks of a run that is under way. */
const stream = new Stream({ mayBlock: true });

export class InnerProgram {
  readonly #executable: Executable;

  constructor(
    trace: Trace,
    readonly backend: Backend,
  ) {
    const plain = withoutDeadResults(simplifier(undefined, () => backend).trace(trace, trace.title), trace.title);
    const target = { busyRowsOn: () => backend.busyRows, history: new KernelHistory(), fallbackFor };
    this.#executable = new Executable(schedule(plain, target), () => backend);
  }

  /** Hands each output to `use`, and releases it. The run is no launch of the user's program, and is not counted. */
  run<T>(inputs: readonly Memory[], args: readonly number[], use: (output: Memory, position: number) => T): T[] {
    const { kernelLaunches, hostSyncs } = counters;
    try {
      return drive(this.#executable.stepThrough(inputs, args, stream), stream).outputs.map((output, position) => {
        const used = use(output, position);
        this.backend.release(output);
        return used;
      });
    } finally {
      Object.assign(counters, { kernelLaunches, hostSyncs });
    }
  }
}

/** The composite on a call's memory. Its numbers are arguments, so calls that differ only in those have one trace. */
function traceOf({ primitive, device }: Node, { operands, attributes }: Call): Trace {
  const known = new Map<string, Argument>();
  const lift: NumberMap = (value, domain) =>
    memoized(known, `${domain} ${value}`, () => new Argument(`n${known.size}`, value, domain)).size;
  const inputs = operands.map(({ dtype, memory }) =>
    P.input({ dtype, device, shape: [lift(Math.floor(memory.bytes / bytesPerElement(dtype)), "size")] }),
  );
  const viewOf = ({ offset, shape, strides }: Strided, i: number) =>
    P.view(inputs[i], {
      shape: mapShape(shape, lift),
      offsets: mapShape([offset], lift),
      steps: mapShape(strides, lift).map((stride) => [stride]),
    });
  const views = operands.map(viewOf);
  const outputs = P.resultsOf(primitive.withNumbers?.(views, attributes, lift) ?? build(primitive, views, attributes));
  return new Trace(primitive.name, {
    arguments: [...known.values()],
    inputs,
    outputs,
    writes: [],
    sizes: [],
  });
}

/** Symbolic sizes are slow to compile, so the programs of one trace have its numbers written in until those change. */
class Decomposition {
  #program: InnerProgram | undefined;
  /** The arguments that the program is for, unless it takes any. */
  #fixed: readonly number[] | undefined;

  programFor(trace: Trace, args: readonly number[], backend: Backend): InnerProgram {
    if (this.#program && (this.#fixed ?? args).every((value, i) => value === args[i])) return this.#program;
    this.#fixed = this.#program ? undefined : args;
    const rewrite = new Rewrite();
    for (const [i, value] of this.#fixed?.entries() ?? []) rewrite.unknowns.set(trace.parts.arguments[i], value);
    this.#program = new InnerProgram(rewrite.trace(trace, trace.title), backend);
    return this.#program;
  }
}

const MOST_DECOMPOSITIONS = 64;
const decompositions = new Map<Backend, BoundedMap<string, Decomposition>>();

function runDecomposed(composite: Node, call: Call, backend: Backend): void {
  const known = memoized(decompositions, backend, () => new BoundedMap(MOST_DECOMPOSITIONS));
  const [program, args] = inGraph(new Map(), () => {
    const trace = traceOf(composite, call);
    const hints = trace.parts.arguments.map(({ hint }) => hint);
    const decomposition = known.get(trace.key) ?? known.set(trace.key, new Decomposition());
    return [decomposition.programFor(trace, hints, backend), hints] as const;
  });
  const inputs = call.operands.map(({ memory }) => memory);
  program.run(inputs, args, (output, position) => {
    const { dtype, shape, memory } = call.results[position];
    const bytes = (product(shape) as number) * bytesPerElement(dtype);
    if (bytes > 0) backend.copy(memory, output, bytes, stream);
  });
}

/** Makes the routine that runs the decomposition of `composite` on a backend. */
export const fallbackFor =
  (composite: Node) =>
  (backend: Backend): Routine => ({
    run: (call) => call.stream.enqueue(() => runDecomposed(composite, call, backend)),
  });
