// What the operators on matrices do with their arguments and results. 16-bit floats are computed in float32.

import { withFieldNames } from "../../base/tree.js";
import { firstWhere, heightOf, lastDim, mT, widthOf } from "../../composites/linalg/matrices.js";
import { requireFloat, workingNode } from "../reduction/span.js";
import {
  broadcastShapes,
  checked,
  expandNode,
  fail,
  type Node,
  P,
  param,
  requireThat,
  S,
  type Tensor,
  tensorOf,
} from "../toolkit/index.js";

export const MATRIX = param.tensor("A");
export const LEFT = param.flag("left").or(true);
export const CHECK_ERRORS = param.flag("checkErrors").or(false);

export function matricesIn(tensor: Tensor, name = "A"): Node {
  if (tensor.ndim < 2) fail(S.message`${name} must have at least 2 dimensions, but has shape ${tensor.sizes}`);
  requireFloat(tensor.dtype, name);
  return workingNode(tensor);
}

export function squareMatricesIn(tensor: Tensor, name = "A"): Node {
  const x = matricesIn(tensor, name);
  requireThat(S.eq(heightOf(x), widthOf(x)), S.message`${name} must hold square matrices, but has shape ${x.shape}`);
  return x;
}

export const resultFor = (like: Tensor, result: Node): Tensor =>
  tensorOf(P.cast(result, result.dtype === "float32" ? like.dtype : result.dtype));

/** An array of tensors that also go by these names. */
export type NamedTensors<Names extends readonly string[]> = { -readonly [K in keyof Names]: Tensor } & {
  readonly [Name in Names[number]]: Tensor;
};

export const namedResults = <const Names extends readonly string[]>(
  like: Tensor,
  names: Names,
  results: readonly Node[],
): NamedTensors<Names> =>
  withFieldNames(
    results.map((result) => resultFor(like, result)),
    [...names],
  ) as NamedTensors<Names>;

/** What stands for a result that was not asked for. */
export const nothingLike = ({ dtype, device }: Node, type = dtype): Node =>
  P.fill(0, { dtype: type, device, shape: [0] });

/** For each matrix, the number of the first element of its diagonal that `isBad`, or 0. `{}` in `complaint` is that. */
export function infoOf(isBad: Node, complaint: string | false): Node {
  const info = firstWhere(isBad);
  return P.cast(complaint ? checked(info, P.eq(info, 0), complaint, info) : info, "int32");
}

export const SINGULAR = "the matrix is singular: diagonal element {} of its triangular factor is zero";

/**
 * Broadcasts the matrices `right` against `parts`, which describe a batch of systems and have the batch of the first,
 * and gives what `solve` makes of them. Against one system, a batch is just more columns.
 */
export function overSystems(parts: readonly Node[], right: Node, solve: (parts: Node[], right: Node) => Node): Node {
  const [own, sides] = [parts[0].shape.slice(0, -2), right.shape.slice(-2)];
  const batch = broadcastShapes([own, right.shape.slice(0, -2)]);
  const inner = (part: Node) => part.shape.slice(own.length);
  const all = expandNode(right, [...batch, ...sides]);
  if (S.product(own) !== 1)
    return solve(
      parts.map((part) => expandNode(part, [...batch, ...inner(part)])),
      all,
    );
  const columns = P.reshape(P.moveDim(all, batch.length, 0), [sides[0], S.product([...batch, sides[1]])]);
  const solution = solve(
    parts.map((part) => P.reshape(part, inner(part))),
    columns,
  );
  return P.moveDim(P.reshape(solution, [heightOf(solution), ...batch, sides[1]]), 0, batch.length);
}

/** The same for `A X = right`, or unless `left` for `X A = right`, which `solve` gets as `Aᵀ Xᵀ = rightᵀ`. */
export function overSides(
  parts: readonly Node[],
  right: Node,
  left: boolean,
  solve: (parts: Node[], right: Node) => Node,
): Node {
  const misfit = S.message`the shapes ${parts[0].shape} and ${right.shape} do not fit ${left ? "A X = B" : "X A = B"}`;
  requireThat(S.eq(heightOf(parts[0]), right.shape[lastDim(right) - Number(left)]), misfit);
  return left ? overSystems(parts, right, solve) : mT(overSystems(parts, mT(right), solve));
}
