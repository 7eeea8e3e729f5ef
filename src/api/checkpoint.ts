import { UsageTypeError } from "../base/errors.js";
import { mapTree } from "../base/tree.js";
import { traced } from "../frontend/programs/deferred.js";
import { describe } from "../frontend/tensor/describe.js";
import { ambient, callSynchronously } from "../frontend/tensor/scope.js";
import { type Tensor, tensorsIn } from "../frontend/tensor/tensor.js";
import { nextNodeId } from "../ir/graph.js";
import { checkpointed } from "../transforms/checkpoint.js";

/**
 * `fn(...args)`, which the backward pass computes again instead of keeping its values: less memory, for more time.
 * The JavaScript of `fn` runs once. Its random numbers are the same both times, and its writes happen once.
 */
export function checkpoint<Args extends unknown[], Result>(fn: (...args: Args) => Result, ...args: Args): Result {
  if (typeof fn !== "function") throw new UsageTypeError(`checkpoint takes a function, but got ${describe(fn)}`);
  if (!ambient.isGradEnabled) return fn(...args);
  return traced("checkpoint", (session) => {
    const given = tensorsIn(args).map((tensor) => session.values.tracked(session.variableOf(tensor)));
    const since = nextNodeId();
    const result = callSynchronously("checkpoint", fn, ...args);
    const followed = [...new Set(tensorsIn(result))].filter((tensor) => session.read(tensor).differentiable);
    if (followed.length === 0) return result;
    const admitted = new Set([...session.inputs.nodes.values(), ...session.values.marks.values()]);
    const values = checkpointed(
      followed.map((tensor) => session.read(tensor)),
      { since, admitted, given },
    );
    const results = new Map<unknown, Tensor>(followed.map((tensor, i) => [tensor, session.tensorOf(values[i])]));
    return mapTree(result, (leaf) => results.get(leaf) ?? leaf) as Result;
  });
}
