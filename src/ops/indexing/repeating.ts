import {
  checked,
  defineOperator,
  expandNode,
  fail,
  indexNode,
  type Node,
  nodeOf,
  overloaded,
  P,
  param,
  requireThat,
  S,
  type Size,
  Tensor,
  tensorOf,
  wrapDim,
} from "../toolkit/index.js";
import { indexTensor } from "./index-data.js";
import { flattened } from "./places.js";

const OUTPUT_SIZE = param.size("outputSize").or(null);

/** Each position of `repeats`, as many times as it says there. */
function repeatedPositions(repeats: Node, outputSize: Size | null): Node {
  // The kernels go on after a failed check, and must not meet a negative size.
  const times = P.pointwise(
    "max",
    checked(repeats, P.le(0, repeats), "repeats can't be negative, but holds {}", repeats),
    0,
  );
  const total = P.reduce("add", times, [0]);
  if (outputSize !== null) {
    requireThat(S.ge(outputSize, 0), S.message`outputSize can't be negative, but is ${outputSize}`);
    const complaint = S.message`outputSize is ${outputSize}, but repeats add up to {}`;
    checked(total, P.eq(total, P.fillLike(total, outputSize)), complaint, total);
  }
  return P.search(P.scan("add", times), P.iota(outputSize ?? P.sizeOf(total), repeats.device), true);
}

function repeatsFor(length: Size, repeats: Tensor, input: Tensor): Node {
  const misfit = S.message`repeats must have 1 or ${length} elements in one dimension, but has shape ${repeats.sizes}`;
  return expandNode(indexNode(repeats, input.device, "repeats"), [length], misfit);
}

function repeatedEvenly(x: Node, dim: number, times: Size, outputSize: Size | null): Node {
  requireThat(S.ge(times, 0), S.message`repeats can't be negative, but is ${times}`);
  const total = S.mul(x.shape[dim], times);
  if (outputSize !== null)
    requireThat(S.eq(total, outputSize), S.message`outputSize is ${outputSize}, but repeats add up to ${total}`);
  return P.reshape(P.broadcastAlong(x, x.shape.toSpliced(dim + 1, 0, times), [dim + 1]), x.shape.with(dim, total));
}

/**
 * Each element, or each slice along `dim`, `repeats` times in a row: one number for all, or one for each. Of `repeats`
 * alone: each position, that many times. `outputSize` states the total, so that no size depends on values.
 */
export const repeatInterleave = overloaded(
  defineOperator(
    "repeatInterleave",
    [param.tensor("input"), param.either(indexTensor, param.size)("repeats"), param.int("dim").or(null), OUTPUT_SIZE],
    (input, repeats, dim, outputSize): Tensor => {
      if (dim !== null && input.ndim === 0) fail(`a 0-d input has no dim ${dim}`, RangeError);
      const [x, along] = dim === null ? [flattened(nodeOf(input)), 0] : [nodeOf(input), wrapDim(dim, input.ndim)];
      if (!(repeats instanceof Tensor)) return tensorOf(repeatedEvenly(x, along, repeats, outputSize));
      const positions = repeatedPositions(repeatsFor(x.shape[along], repeats, input), outputSize);
      return tensorOf(P.moveDim(P.gather(x, [along], [positions]), 0, along));
    },
  ),
  defineOperator("repeatInterleave", [param.tensor("repeats"), OUTPUT_SIZE], (repeats, outputSize): Tensor => {
    if (repeats.ndim !== 1) fail(S.message`repeats must have one dimension, but has shape ${repeats.sizes}`);
    return tensorOf(
      P.cast(repeatedPositions(indexNode(repeats, repeats.device, "repeats"), outputSize), repeats.dtype),
    );
  }),
);
