// Jacobians: a derivative, mapped over a basis.

import { checkOptions } from "../base/options.js";
import { withLeaves } from "../base/tree.js";
import { traced } from "../frontend/programs/deferred.js";
import type { Tensor } from "../frontend/tensor/tensor.js";
import { nextNodeId } from "../ir/graph.js";
import type { DerivativeMode, Node } from "../ir/node.js";
import * as P from "../primitives/index.js";
import * as S from "../sizes/index.js";
import { Batching } from "../transforms/batch.js";
import { type Change, pullBack, pushForward } from "../transforms/differentiate.js";
import { type Aux, type Gradient, type GradOptions, linearizeAt, nodesOf, toTensor, toTensors } from "./linearize.js";
import { chunksOf, requireChunkSize } from "./vmap.js";

/** Options of `jacrev`, `jacfwd` and `hessian`. */
export interface JacobianOptions extends GradOptions {
  /** Computes this many rows or columns at a time, to bound the memory. */
  readonly chunkSize?: number | null;
}

/** `Tree`, with `Leaf` in the place of each tensor. */
type Replaced<Tree, Leaf> = Tree extends Tensor ? Leaf : { -readonly [K in keyof Tree]: Replaced<Tree[K], Leaf> };

/** A function that gives the structure of `Result`, with a `Leaf` of derivatives for each tensor in it. */
type Derivative<Args extends unknown[], Result, Options extends GradOptions, Leaf> = (
  ...args: Args
) => Options extends { hasAux: true }
  ? [Replaced<Result extends readonly unknown[] ? Result[0] : never, Leaf>, Aux<Result>]
  : Replaced<Result, Leaf>;

/** What `derivative` gives for each unit change of `seed`, along a first dimension, in the types of `likes`. */
function overBasis(
  seed: Node,
  likes: readonly Node[],
  chunkSize: JacobianOptions["chunkSize"],
  derivative: (change: Node) => Change[],
): Node[] {
  const count = S.product(seed.shape);
  const chunks = chunksOf(count, chunkSize).map(([start, length]) => {
    const grid = { shape: [length, count], device: seed.device };
    const basis = P.cast(P.eq(P.add(P.iotaAlong(grid, 0), start), P.iotaAlong(grid, 1)), seed.dtype);
    const since = nextNodeId();
    const example = P.input(seed);
    const changes = derivative(example).map((change, i) => change ?? P.fillLike(likes[i], 0));
    const batching = new Batching([[example, P.reshape(basis, [length, ...seed.shape])]], length).run(changes, since);
    return changes.map((change) => batching.all(change));
  });
  return likes.map((_, i) =>
    P.concat(
      chunks.map((chunk) => chunk[i]),
      0,
    ),
  );
}

/** For each output and each source, their Jacobian's elements in order. */
type Blocks = (outputs: readonly Node[], sources: readonly Node[], chunkSize: JacobianOptions["chunkSize"]) => Node[][];

const byRows: Blocks = (outputs, sources, chunkSize) =>
  outputs.map((output) => overBasis(output, sources, chunkSize, (change) => pullBack([output], [change], sources)));

const byColumns: Blocks = (outputs, sources, chunkSize) => {
  const columns = sources.map((source) =>
    overBasis(source, outputs, chunkSize, (change) => pushForward(outputs, [source], [change])),
  );
  return outputs.map(({ shape }, i) => columns.map((column) => P.moveDim(column[i], 0, shape.length)));
};

const BLOCKS = { reverse: byRows, forward: byColumns };

function jacobian(
  transform: string,
  mode: DerivativeMode,
  fn: (...args: never) => unknown,
  options: JacobianOptions,
): never {
  checkOptions(transform, options, ["argnums", "hasAux", "chunkSize"]);
  requireChunkSize(transform, options.chunkSize);
  const derivative = (...args: unknown[]) =>
    traced(transform, (session) => {
      const { sources, primals, value, aux } = linearizeAt(session, transform, fn, options, args, mode);
      const outputs = nodesOf(transform, value);
      const blocks = BLOCKS[mode](outputs, sources, options.chunkSize).map((row, i) =>
        row.map((block, j) => toTensor(session, P.reshape(block, [...outputs[i].shape, ...sources[j].shape]))),
      );
      const tree = withLeaves(
        value,
        blocks.map((row) => withLeaves(primals, row)),
      );
      return options.hasAux ? [tree, toTensors(session, aux)] : tree;
    });
  return derivative as never;
}

/** The function that gives the Jacobian of `fn`, of shape `[...result.shape, ...argument.shape]`, by reverse derivatives. */
export function jacrev<Args extends unknown[], Result, const Options extends JacobianOptions = JacobianOptions>(
  fn: (...args: Args) => Result,
  options: Options = {} as Options,
): Derivative<Args, Result, Options, Gradient<Args, Options>> {
  return jacobian("jacrev", "reverse", fn, options);
}

/** The same as `jacrev` by forward derivatives, which suit a function with more results than arguments. */
export function jacfwd<Args extends unknown[], Result, const Options extends JacobianOptions = JacobianOptions>(
  fn: (...args: Args) => Result,
  options: Options = {} as Options,
): Derivative<Args, Result, Options, Gradient<Args, Options>> {
  return jacobian("jacfwd", "forward", fn, options);
}

/** The function that gives the second derivatives of `fn`. */
export function hessian<Args extends unknown[], Result, const Options extends JacobianOptions = JacobianOptions>(
  fn: (...args: Args) => Result,
  options: Options = {} as Options,
): Derivative<Args, Result, Options, Replaced<Gradient<Args, Options>, Gradient<Args, Options>>> {
  return jacobian("hessian", "forward", jacobian("hessian", "reverse", fn, options), options);
}
