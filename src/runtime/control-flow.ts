// Branches and loops. The host reads each condition, and runs the bodies as plans of their own.

import type { Backend, Memory } from "../device/backend.js";
import type { ActionOf } from "../schedule/plan.js";
import type { Operation, RunState } from "./actions.js";
import { BACKLOG, type Running } from "./drivers.js";
import type { Numbers } from "./numbers.js";

export interface Body {
  run(inputs: readonly Memory[], args: readonly number[], isStepped: boolean): Running<{ readonly outputs: Memory[] }>;
  backendOfResult(position: number): Backend;
  releaseResults(results: readonly (Memory | undefined)[]): void;
}

type ControlFlow = ActionOf<"cond" | "while">;

export function branching(
  action: ControlFlow,
  numbers: Numbers,
  [ifTrue, ifFalse]: readonly Body[],
  conditionBackend: Backend,
): Operation {
  const argumentsOf = numbers.addAll(action.sizes);
  return function* (run) {
    const [condition, ...inputs] = inputsOf(action, run);
    const body = (yield* holds(conditionBackend, condition)) ? ifTrue : ifFalse;
    const { outputs } = yield* body.run(inputs, argumentsOf(), run.isStepped);
    adopt(action, run, body, outputs);
  };
}

export function looping(action: ControlFlow, numbers: Numbers, [test, body]: readonly Body[]): Operation {
  const argumentsOf = numbers.addAll(action.sizes);
  return function* (run) {
    const [inputs, args] = [inputsOf(action, run), argumentsOf()];
    // What is carried starts as copies, so that it is always the loop's own.
    let carried: Memory[] = [];
    try {
      for (let i = 0; i < action.outputs.length; i++) {
        const backend = body.backendOfResult(i);
        carried.push(backend.allocate(inputs[i].bytes));
        backend.copy(carried[i], inputs[i], inputs[i].bytes, run.stream);
        if (run.stream.isBehind) yield BACKLOG;
      }
      for (;;) {
        inputs.splice(0, carried.length, ...carried);
        const tested = (yield* test.run(inputs, args, run.isStepped)).outputs;
        try {
          if (!(yield* holds(test.backendOfResult(0), tested[0]))) break;
        } finally {
          test.releaseResults(tested);
        }
        const next = (yield* body.run(inputs, args, run.isStepped)).outputs;
        body.releaseResults(carried);
        carried = next;
      }
    } catch (error) {
      body.releaseResults(carried);
      throw error;
    }
    adopt(action, run, body, carried);
  };
}

const inputsOf = ({ inputs }: ControlFlow, { memories }: RunState): Memory[] =>
  inputs.map((id) => memories[id] as Memory);

function* holds(backend: Backend, memory: Memory): Running<boolean> {
  const target = new Uint8Array(1);
  yield { kind: "read", backend, memory, target, toMark: false };
  return target[0] !== 0;
}

/** A body's results become the run's buffers. Those that nothing reads are released. */
function adopt({ outputs }: ControlFlow, { memories }: RunState, body: Body, results: readonly Memory[]): void {
  for (const [i, id] of outputs.entries()) if (id !== undefined) memories[id] = results[i];
  body.releaseResults(results.map((memory, i) => (outputs[i] === undefined ? memory : undefined)));
}
