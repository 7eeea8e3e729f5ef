// Losses that are the negative logarithm of a likelihood, other than those over classes.

import { isInteger } from "../../base/dtype.js";
import { byRow, columnAt, columnNumbers, repeat, spread } from "../../composites/linalg/matrices.js";
import { padded } from "../../composites/windows.js";
import { indexTensor } from "../../ops/indexing/index-data.js";
import {
  broadcastNodes,
  checked,
  defineOperator,
  fail,
  floatTypeFor,
  type Node,
  nodeOf,
  P,
  param,
  requireSameShape,
  requireThat,
  resultType,
  S,
  type Shape,
  type Size,
  Tensor,
  tensorOf,
  toNode,
  workingType,
} from "../../ops/toolkit/index.js";
import { floatNodes, nodesAs, resultLike } from "./arguments.js";
import { square } from "./formulas.js";
import { REDUCTION, reduced } from "./loss-reduction.js";

/** The shape of `variance`, with as many dimensions as `input`, from which it may differ by one size of 1. */
function varianceShape(input: Tensor, variance: Tensor): Shape {
  const shape = variance.ndim === input.ndim - 1 ? [...variance.sizes, 1] : variance.sizes;
  const misfit = S.message`var must have the shape of input, ${input.sizes}, or that with one size of 1 or without the last, but has ${variance.sizes}`;
  if (shape.length !== input.ndim) fail(misfit);
  const differs = shape.map((size, dim) => S.ne(size, input.sizes[dim]));
  requireThat(
    S.and(S.le(S.sum(differs), 1), ...shape.map((size, dim) => S.or(S.not(differs[dim]), S.eq(size, 1)))),
    misfit,
  );
  return shape;
}

/**
 * The negative log-likelihood of `target` under normal distributions with the means `input` and the variances `var`,
 * which count as at least `eps`. `full` adds the constant term.
 */
export const gaussianNllLoss = defineOperator(
  "gaussianNllLoss",
  [
    param.tensor("input"),
    param.tensor("target"),
    param.operand("var"),
    param.flag("full").or(false),
    param.number("eps").or(1e-6),
    REDUCTION,
  ],
  (input, target, variance, full, eps, reduction): Tensor => {
    const dtype = floatTypeFor(resultType(input, target, variance));
    const nodes = nodesAs(workingType(dtype), { input, target });
    const shape = variance instanceof Tensor ? varianceShape(input, variance) : [];
    const given = P.reshape(toNode(variance, nodes.input.dtype, nodes.input.device), shape);
    const valid = checked(given, P.not(P.lt(given, 0)), "var can't be negative");
    // As in PyTorch, the gradient passes the clamp.
    const [mean, seen, scale] = broadcastNodes([
      nodes.input,
      nodes.target,
      P.reroute(P.pointwise("max", valid, eps), valid),
    ]);
    const terms = P.add(P.pointwise("log", scale), P.div(square(P.sub(mean, seen)), scale));
    return tensorOf(P.cast(reduced(P.mul(full ? P.add(terms, Math.log(2 * Math.PI)) : terms, 0.5), reduction), dtype));
  },
);

/** An int64 for each of `batch` sequences, from 0 to `most`. */
function lengthsIn(lengths: Tensor, name: string, { shape: [, batch], device }: Node, most: Size): Node {
  if (!isInteger(lengths.dtype)) fail(`${name} must hold integers, but is ${lengths.dtype}`, TypeError);
  requireThat(
    S.eq(S.product(lengths.sizes), batch),
    S.message`${name} must have ${batch} lengths, but has shape ${lengths.sizes}`,
  );
  const given = P.reshape(toNode(lengths, "int64", device), [batch]);
  const end = P.fillLike(given, most);
  const valid = checked(
    given,
    P.and(P.le(0, given), P.le(given, end)),
    S.message`${name} must be from 0 to ${most}, but holds {}`,
    given,
  );
  return P.pointwise("min", P.pointwise("max", valid, 0), end);
}

/** Sequences that lie end to end, as padded rows. */
function asRows(joined: Node, lengths: Node): Node {
  const [total, [length]] = [P.reduce("add", lengths, [0]), joined.shape];
  checked(
    total,
    P.eq(total, P.fillLike(total, length)),
    S.message`targets has ${length} labels, but targetLengths add up to {}`,
    total,
  );
  const longest = P.paddableSizeOf(P.pointwise("max", P.reduce("max", lengths, [0]), 0));
  const rows = { ...lengths, shape: [lengths.shape[0], longest] };
  return P.gather(joined, [0], [P.add(byRow(P.sub(P.scan("add", lengths), lengths), rows), columnNumbers(rows))]);
}

/**
 * The logarithm of the chance of each row of `labels`, summed over all its alignments. A state is a blank, or with an odd
 * number a label. Each step stays, moves on, or skips a blank between two different labels.
 */
function alignmentSums(logProbs: Node, labels: Node, frames: Node, lengths: Node, blank: number): Node {
  const [batch, width] = labels.shape;
  const states = columnNumbers({ ...labels, shape: [batch, S.add(S.mul(width, 2), 1)] });
  const [half, parity] = (["floorDiv", "mod"] as const).map((op) => P.pointwise(op, states, 2));
  const symbols = P.where(
    P.and(P.eq(parity, 1), P.lt(half, byRow(lengths, states))),
    P.takeFromRows(labels, half),
    blank,
  );
  const isClass = P.and(P.le(0, symbols), P.lt(symbols, P.fillLike(symbols, logProbs.shape[2])));
  checked(symbols, isClass, S.message`a label must be below ${logProbs.shape[2]} and not negative, but is {}`, symbols);
  const shifted = (x: Node, by: number, filler: number) => P.slice(padded(x, [[by, 0]], filler), 1, 0, states.shape[1]);
  const maySkip = P.ne(symbols, shifted(symbols, 2, blank));
  const emitted = P.gather(logProbs, [1, 2], [P.iotaAlong(symbols, 0), symbols]);
  const start = P.where(P.eq(states, 0), 0, P.fillLike(states, -Infinity, logProbs.dtype));
  const either = (a: Node, b: Node) => P.pointwise("logAddExp", a, b);
  const [sums] = repeat(logProbs.shape[0], [start], (time, before) => {
    const skipping = P.where(maySkip, shifted(before, 2, -Infinity), -Infinity);
    const arriving = either(either(before, shifted(before, 1, -Infinity)), skipping);
    return [
      P.where(P.lt(spread(time, before), byRow(frames, before)), P.add(arriving, columnAt(emitted, time)), before),
    ];
  });
  const end = P.mul(lengths, 2);
  return either(P.takeFromRows(sums, end), P.where(P.lt(0, end), P.takeFromRows(sums, P.sub(end, 1)), -Infinity));
}

/**
 * The connectionist temporal classification loss of `logProbs`, `[time, batch, classes]`, whose batch is optional.
 * `targets` has a padded row for each sequence, or all of them end to end. A mean first divides each loss by its
 * target's length. The gradient is the true one, which gives PyTorch's once it has passed a `logSoftmax`.
 */
export const ctcLoss = defineOperator(
  "ctcLoss",
  [
    param.tensor("logProbs"),
    param.tensor("targets"),
    indexTensor("inputLengths"),
    indexTensor("targetLengths"),
    param.int("blank").or(0),
    REDUCTION,
    param.flag("zeroInfinity").or(false),
  ],
  (logProbs, targets, inputLengths, targetLengths, blank, reduction, zeroInfinity): Tensor => {
    if (logProbs.ndim !== 2 && logProbs.ndim !== 3)
      fail(S.message`logProbs must be [time, batch, classes] or [time, classes], but has shape ${logProbs.sizes}`);
    const [time, classes, batchShape] = [
      logProbs.sizes[0],
      logProbs.sizes[logProbs.ndim - 1],
      logProbs.sizes.slice(1, -1),
    ];
    const x = P.reshape(floatNodes({ logProbs }).logProbs, [time, S.product(batchShape), classes]);
    requireThat(
      S.and(S.le(0, blank), S.lt(blank, classes)),
      S.message`blank must be one of ${classes} classes, but is ${blank}`,
    );
    if (!isInteger(targets.dtype)) fail(`targets must hold integers, but is ${targets.dtype}`, TypeError);
    const given = P.transfer(P.cast(nodeOf(targets), "int64"), x.device);
    const [isJoined, width] = [targets.ndim === 1 && logProbs.ndim === 3, targets.sizes.at(-1) ?? 0];
    const misfit = S.message`targets must be 1-d, or have a row for each of ${x.shape[1]} sequences, but has shape ${targets.sizes}`;
    if (targets.ndim !== 1) requireSameShape(targets.sizes, [x.shape[1], width], misfit);
    const [frames, lengths] = [
      lengthsIn(inputLengths, "inputLengths", x, time),
      lengthsIn(targetLengths, "targetLengths", x, width),
    ];
    const labels = isJoined ? asRows(given, lengths) : P.reshape(given, [x.shape[1], width]);
    const all = P.neg(alignmentSums(x, labels, frames, lengths, blank));
    const losses = zeroInfinity ? P.where(P.eq(all, Infinity), 0, all) : all;
    const weighted = reduction === "mean" ? P.div(losses, P.cast(P.pointwise("max", lengths, 1), x.dtype)) : losses;
    return resultLike(logProbs, reduced(P.reshape(weighted, batchShape), reduction));
  },
);
