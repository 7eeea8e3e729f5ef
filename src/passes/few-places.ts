// Indexing among very few places needs no addresses. As a view or as arithmetic it takes no kernel of its own, so the
// experts that one token goes to read it in place, and their results are added up in the kernel that reads the sum.

import { range } from "../base/arrays.js";
import { is, type Node, rankOf } from "../ir/node.js";
import * as P from "../primitives/index.js";
import * as S from "../sizes/index.js";

/** A limit on the indices times the places that they choose among. */
const MOST_COMPARISONS = 4;
/** Above this, going through all of a tensor would cost more than a launch. */
const MOST_ELEMENTS = 2 ** 15;

type Indexing = Node<{ dims: readonly number[] }>;

/** Other indices have a check, which runs in the kernel that uses them. */
const areInRange = (x: Node, dims: readonly number[], indices: readonly Node[]): boolean =>
  indices.every((index, i) => P.staysWithin(index, x.shape[dims[i]]));

/** A gather that has one place to choose from repeats it. */
function repeatedPlace({ operands: [x, ...indices], attributes: { dims }, shape }: Indexing): Node | undefined {
  if (dims.some((dim) => x.shape[dim] !== 1) || !areInRange(x, dims, indices)) return undefined;
  const rank = rankOf(indices[0]);
  return P.broadcastAlong(P.reshape(x, shape.slice(rank)), shape, range(rank));
}

/** A scatter as one choice for each of its indices, in their order. */
function asChoices(node: Node): Node | undefined {
  if (!is(node, P.SCATTER) || rankOf(node.operands[2]) !== 1) return undefined;
  const [base, values, ...indices] = node.operands;
  const { dims, combiner } = node.attributes;
  const most = (shape: S.Shape): number => S.intervalOf(S.product(shape))[1];
  const [count, places] = [most(indices[0].shape), most(dims.map((dim) => base.shape[dim]))];
  if (!(count * places <= MOST_COMPARISONS && most(base.shape) <= MOST_ELEMENTS)) return undefined;
  if (!areInRange(base, dims, indices)) return undefined;

  const everywhere = (x: Node): Node => P.broadcast(x, base.shape);
  return range(count).reduce((sofar, position) => {
    const [at, length] = [position, values.shape[0]].map((size) => P.scalar(size, "int64", base.device));
    const matches = dims
      .map((dim, i) => P.eq(P.iotaAlong(base, dim), everywhere(P.gather(indices[i], [0], [at]))))
      .filter((_, i) => base.shape[dims[i]] !== 1);
    const isWritten = matches.reduce((a, b) => P.and(a, b), everywhere(P.lt(at, length)));
    const written = P.broadcastAlong(P.gather(values, [0], [at]), base.shape, dims);
    return P.where(isWritten, combiner ? P.pointwise(combiner, sofar, written) : written, sofar);
  }, base);
}

export const withoutAddresses = (node: Node): Node | undefined =>
  is(node, P.GATHER) ? repeatedPlace(node) : asChoices(node);
