import { range } from "../../base/arrays.js";
import { cropped, type Margins, padded } from "../../composites/windows.js";
import {
  defineOperator,
  fail,
  type Node,
  nodeOf,
  P,
  param,
  requireThat,
  S,
  type Size,
  storable,
  type Tensor,
  tensorOf,
} from "../../ops/toolkit/index.js";

/** `x` with dimension `dim` replaced by the elements at `positions`, which may have several dimensions. */
export function takeAlong(x: Node, dim: number, positions: Node): Node {
  const leading = range(dim);
  const shape = [...x.shape.slice(0, dim), ...positions.shape];
  const spread = P.broadcastAlong(positions, shape, leading);
  return P.gather(x, range(dim + 1), [...leading.map((d) => P.iotaAlong(spread, d)), spread]);
}

interface Mode {
  /** The widest margin that a dimension of `length` can fill, if there is a limit. */
  readonly widest?: (length: Size) => Size;
  /** Which element goes at `position`, which may lie outside 0 to `last`. */
  readonly source: (position: Node, last: Node) => Node;
}

const abs = (x: Node): Node => P.pointwise("abs", x);

const MODES: Record<"reflect" | "replicate" | "circular", Mode> = {
  reflect: { widest: (length) => S.sub(length, 1), source: (at, last) => P.sub(last, abs(P.sub(last, abs(at)))) },
  replicate: { source: (at, last) => P.pointwise("min", P.pointwise("max", at, 0), last) },
  circular: { widest: (length) => length, source: (at, last) => P.pointwise("mod", at, P.add(last, 1)) },
};

function extended(x: Node, dim: number, [before, after]: Margins, mode: keyof typeof MODES): Node {
  const [length, { widest, source }] = [x.shape[dim], MODES[mode]];
  const total = S.sum([before, length, after]);
  requireThat(
    S.and(S.gt(length, 0), S.gt(total, 0), widest ? S.le(S.max(before, after), widest(length)) : 1),
    S.message`dim ${dim}, of size ${length}, is too short for "${mode}" padding of ${before} and ${after}`,
  );
  const at = P.iota(total, x.device);
  return takeAlong(x, dim, source(P.sub(at, P.fillLike(at, before)), P.fillLike(at, S.sub(length, 1))));
}

/**
 * Adds elements around the last dimensions. `pad` holds how many go before and after each, starting from the last
 * dimension; negative numbers remove elements. They hold `value`, or come from `input` as `mode` says.
 */
export const pad = defineOperator(
  "pad",
  [
    param.tensor("input"),
    param.listOf(param.size)("pad"),
    param.choice("constant", "reflect", "replicate", "circular")("mode").or("constant"),
    param.scalar("value").or(null),
  ],
  (input, pad, mode, value): Tensor => {
    const [count, first] = [pad.length / 2, input.ndim - pad.length / 2];
    if (!Number.isInteger(count) || first < 0)
      fail(S.message`pad must hold two numbers for each of some dimensions of ${input.sizes}, but is ${pad}`);
    const margins = range(count).map((i): Margins => [pad[pad.length - 2 * i - 2], pad[pad.length - 2 * i - 1]]);
    if (mode === "constant" || mode === "circular") {
      for (const [i, [before, after]] of margins.entries()) {
        const left = S.sum([input.sizes[first + i], S.min(before, 0), S.min(after, 0)]);
        requireThat(S.ge(left, 0), S.message`pad, ${pad}, removes more than there is of the shape ${input.sizes}`);
      }
    }
    if (mode === "constant")
      return tensorOf(padded(nodeOf(input), margins, storable(value ?? 0, input.dtype) as P.Scalar));

    if (typeof value === "number" && value !== 0) fail(`"${mode}" padding takes no value`);
    if (first !== 1 && first !== 2)
      fail(
        S.message`"${mode}" pads all but the first one or two dimensions, but pad is ${pad} for the shape ${input.sizes}`,
      );
    const extend = (x: Node, ends: Margins, i: number) =>
      // As in PyTorch, a circle closes around what is left, and a mirror shows what was removed too.
      mode === "circular"
        ? extended(cropped(x, first + i, ends), first + i, [S.max(ends[0], 0), S.max(ends[1], 0)], mode)
        : extended(x, first + i, ends, mode);
    return tensorOf(margins.reduce(extend, nodeOf(input)));
  },
);
