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

/** The loop owns its *state*: what is carried, and then the stacks. It donates that to each step. */
export function looping(action: ControlFlow, numbers: Numbers, [test, body]: readonly Body[]): Operation {
  const [argumentsOf, rowBytesOf] = [numbers.addAll(action.sizes), numbers.addAll(action.rowBytes)];
  const carried = action.outputs.length - action.rowBytes.length;
  return function* (run) {
    const [inputs, args, rowBytes] = [inputsOf(action, run), argumentsOf(), rowBytesOf()];
    const captured = inputs.slice(carried);
    let state: Memory[] = [];

    /** Moves one part of the state to a new block. */
    function* move(i: number, source: Memory, bytes: number, capacity: number): Running<void> {
      const [backend, old] = [body.backendOfResult(i), state[i]];
      state[i] = backend.allocate(capacity);
      backend.copy(state[i], source, bytes, run.stream);
      if (old) run.stream.afterBacklog(() => backend.release(old));
      if (run.stream.isBehind) yield BACKLOG;
    }

    try {
      for (let i = 0; i < carried; i++) yield* move(i, inputs[i], inputs[i].bytes, inputs[i].bytes);
      for (const [i, bytes] of rowBytes.entries()) state.push(body.backendOfResult(carried + i).allocate(bytes));
      for (let step = 0; ; step++) {
        const tested = (yield* test.run([...state.slice(0, carried), ...captured], args, run.isStepped)).outputs;
        try {
          if (!(yield* holds(test.backendOfResult(0), tested[0]))) break;
        } finally {
          test.releaseResults(tested);
        }
        // A full stack doubles, so all its copies together take linear time.
        for (let i = carried; i < state.length; i++) {
          const used = step * rowBytes[i - carried];
          if (used + rowBytes[i - carried] > state[i].bytes) yield* move(i, state[i], used, 2 * used);
        }
        const next = (yield* body.run([...state, ...captured], [...args, step], run.isStepped)).outputs;
        body.releaseResults(state.map((memory) => (next.includes(memory) ? undefined : memory)));
        state = next;
      }
    } catch (error) {
      body.releaseResults(state);
      throw error;
    }
    adopt(action, run, body, state);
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
