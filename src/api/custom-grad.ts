import { isContinuous } from "../base/dtype.js";
import { UsageTypeError } from "../base/errors.js";
import { leavesOf, mapTree, withLeaves } from "../base/tree.js";
import { traced } from "../frontend/programs/deferred.js";
import { callSynchronously } from "../frontend/tensor/scope.js";
import { Tensor } from "../frontend/tensor/tensor.js";
import type { Session } from "../frontend/tracing/session.js";
import type { Node } from "../ir/node.js";
import * as P from "../primitives/index.js";
import { otherSources, refusingGradients, withGradient } from "../transforms/custom-gradient.js";
import type { TensorTree } from "./derivatives.js";
import { readChanges } from "./linearize.js";

/** For each argument its gradient, in the argument's structure, or `null` for none. */
type Gradients<Args extends unknown[]> = { [K in keyof Args]?: Args[K] | null } | readonly (TensorTree | null)[];

const isFloatTensor = (leaf: unknown): leaf is Tensor => leaf instanceof Tensor && isContinuous(leaf.dtype);

const CLOSED_OVER =
  "customGrad: the function closes over a tensor whose gradient is needed; pass that as an argument and return its gradient, or detach() it";

/** Calls `fn` with a mark on each argument that gradients could reach, which tells them from what it closes over. */
function callMarked<Args extends unknown[], R>(session: Session, fn: (...args: Args) => R, args: Args) {
  const stands: { tensor: Tensor; stand: Tensor; mark: Node }[] = [];
  const isFollowed = (leaf: unknown): leaf is Tensor => isFloatTensor(leaf) && session.read(leaf).differentiable;
  function standFor(tensor: unknown): unknown {
    if (!isFollowed(tensor)) return tensor;
    const mark = P.mark(session.read(tensor));
    return stands[stands.push({ tensor, mark, stand: session.copyOf(tensor, mark) }) - 1].stand;
  }
  const marked = args.map((arg) => (leavesOf(arg).some(isFollowed) ? mapTree(arg, standFor) : arg));
  const returned = callSynchronously("customGrad", fn, ...(marked as Args));
  for (const { tensor, stand, mark } of stands)
    if (session.values.of(stand.variable.storage) !== mark) session.write(tensor, session.read(stand));
  return { returned, marks: stands.map(({ mark }) => mark) };
}

/**
 * A function with a gradient of your own. `fn` returns its result, and a pullback from the gradient of that result to
 * an array with one for each argument. It throws if a tensor that `fn` closes over needs one too.
 */
export function customGrad<Args extends unknown[], Result extends TensorTree>(
  fn: (...args: Args) => readonly [result: Result, pullback: (cotangent: Result) => Gradients<Args>],
): (...args: Args) => Result {
  return (...args) =>
    traced("customGrad", (session) => {
      const inputs = args.map((arg) =>
        leavesOf(arg)
          .filter(isFloatTensor)
          .map((leaf) => session.read(leaf)),
      );
      const { returned, marks } = callMarked(session, fn, args);
      if (!Array.isArray(returned) || typeof returned[1] !== "function")
        throw new UsageTypeError("customGrad: the function must return [result, pullback]");
      const [result, pullback] = returned;
      const withFloats = (nodes: readonly Node[]) => {
        const left = [...nodes];
        const leaves = leavesOf(result).map((leaf) =>
          isFloatTensor(leaf) ? session.tensorOf(left.shift() as Node) : leaf,
        );
        return withLeaves(result, leaves) as Result;
      };

      const gradientsFor = (cotangents: readonly Node[]) => {
        const gradients: unknown = callSynchronously("customGrad", pullback, withFloats(cotangents));
        if (!Array.isArray(gradients) || gradients.length > args.length)
          throw new UsageTypeError(
            "customGrad: the pullback must return an array, with a gradient or null for each argument",
          );
        return inputs.flatMap((nodes, i) => {
          if ((gradients[i] ?? null) === null) return nodes.map((node) => P.fillLike(node, 0));
          const given = leavesOf(gradients[i]).filter((leaf) => leaf !== null);
          return readChanges(session, "customGrad", "gradient", given, nodes);
        });
      };
      const values = leavesOf(result)
        .filter(isFloatTensor)
        .map((leaf) => session.read(leaf));
      const marked = withGradient(values, inputs.flat(), (cotangents) => {
        const outputs = session.rehearse(() => gradientsFor(cotangents));
        return { outputs, checks: [], admitted: [...session.inputs.nodes.values(), ...session.values.marks.values()] };
      });
      const closedOver = otherSources(values, marks);
      return withFloats(marked.map((value) => refusingGradients(value, closedOver, CLOSED_OVER)));
    });
}
