// Outside `jit`, a transform records one particular call and then runs it. Its inputs are real, so the function may
// read values on the way. Calls of the same structure share a program.

import { BoundedMap } from "../../base/bounded-map.js";
import { newElements, type TypedArray } from "../../base/dtype.js";
import { bytesOf } from "../../base/elements.js";
import { UsageError } from "../../base/errors.js";
import { counters } from "../../base/metrics.js";
import { compile } from "../../compiler/compile.js";
import { defaultStream } from "../../device/stream.js";
import { HINTS, type Node, reachable } from "../../ir/node.js";
import { Trace } from "../../ir/trace.js";
import { KernelHistory } from "../../kernel/generalize.js";
import * as P from "../../primitives/index.js";
import { backendOf } from "../../runtime/devices.js";
import type { Executable } from "../../runtime/executable.js";
import { evaluate as evaluateSize, product } from "../../sizes/index.js";
import { currentSession, Session } from "../tracing/session.js";
import { callOf } from "./programs.js";
import { pullbacksCompiledBy } from "./pullback.js";
import { Recording } from "./recording.js";

const MOST_PROGRAMS = 256;

const programs = new BoundedMap<string, Executable>(MOST_PROGRAMS);
const history = new KernelHistory();

function compileByStructure(trace: Trace): Executable {
  const known = programs.get(trace.key);
  counters[known ? "cacheHits" : "compiles"]++;
  return known ?? programs.set(trace.key, compile(trace, { history, foldConstants: true }).executable);
}

const makePullback = pullbacksCompiledBy((trace) => ({ executable: compileByStructure(trace), literals: [] }));

const valuesOf = (session: Session): number[] => session.inputs.numbers.map(({ hint }) => hint);

/** Computes `node` from the session's inputs, which keep their values until the session ends. */
export function evaluate(session: Session, node: Node): TypedArray {
  const inputs = [...session.inputs.nodes.values()];
  if (reachable([node]).some((source) => source.primitive === P.INPUT && !inputs.includes(source))) {
    throw new UsageError(
      `${session.scope.transform}: a value that differs between examples or steps can't be read; use where or cond on it`,
    );
  }
  const parts = {
    arguments: session.inputs.numbers,
    inputs,
    outputs: [node],
    writes: [],
    sizes: [product(node.shape)],
  };
  const memories = [...session.inputs.nodes.keys()].map(({ ready }) => ready.memory);
  const { outputs, sizes } = compileByStructure(new Trace("read", parts)).run(memories, valuesOf(session));
  const backend = backendOf(node.device);
  try {
    const elements = newElements(node.dtype, sizes[0]);
    defaultStream.download(backend, outputs[0], 0, bytesOf(elements));
    return elements;
  } finally {
    backend.release(outputs[0]);
  }
}

/** Calls `body` in the session in progress, or else in one of its own, which then runs. */
export function traced<T>(transform: string, body: (session: Session) => T): T {
  const current = currentSession();
  if (current) return body(current);
  const session = new Session({ transform, locates: false, evaluate });
  return runRecording(
    session,
    session.record(() => new Recording(session, body(session))),
  ) as T;
}

/** Runs what a session with real inputs has recorded. */
export function runRecording(session: Session, recording: Recording): unknown {
  const { outputs, writes, effects, sizes } = recording.trace.parts;
  const isIdle = outputs.length === 0 && !effects && !writes.some(Boolean) && !sizes.some(P.dependsOnValues);
  const executable = isIdle
    ? { run: () => ({ outputs: [], sizes: sizes.map((size) => evaluateSize(size, HINTS)) }) }
    : compileByStructure(recording.forward);
  return recording.run({ executable, literals: [] }, callOf(session, recording), makePullback);
}
