// The losses with margins, and those of likelihoods other than over classes.

import * as param from "../../frontend/tensor/parameters.js";
import type { Tensor } from "../../frontend/tensor/tensor.js";
import * as F from "../functional/index.js";
import { distanceFunction } from "../functional/label-losses.js";
import { REDUCTION } from "../functional/loss-reduction.js";
import { comparing, taking } from "./applying.js";

const WEIGHT = param.tensor("weight").or(null);
const FULL = param.flag("full").or(false);
const SWAP = param.flag("swap").or(false);
const margin = (fallback: number) => param.number("margin").or(fallback);

const ofPairs = taking<[input1: Tensor, input2: Tensor, target: Tensor]>(3);
const ofTriplets = taking<[anchor: Tensor, positive: Tensor, negative: Tensor]>(3);
const withVariance = taking<[input: Tensor, target: Tensor, variance: Tensor | number]>(3);

/** The length of each sequence in a batch. */
type Lengths = Tensor | readonly number[];
const ofSequences = taking<[logProbs: Tensor, targets: Tensor, inputLengths: Lengths, targetLengths: Lengths]>(4);

/** The loss that wants `input1` above `input2` by `margin` where `target` is 1, and below it where that is -1. */
export class MarginRankingLoss extends ofPairs(F.marginRankingLoss, [margin(0), REDUCTION]) {}

/** The loss that wants pairs of rows to point the same way where `target` is 1, and apart where it is -1. */
export class CosineEmbeddingLoss extends ofPairs(F.cosineEmbeddingLoss, [margin(0), REDUCTION]) {}

/** The loss that wants distances small where `target` is 1, and beyond `margin` where it is -1. */
export class HingeEmbeddingLoss extends comparing(F.hingeEmbeddingLoss, [margin(1), REDUCTION]) {}

/** The logistic loss for a `target` of signs. */
export class SoftMarginLoss extends comparing(F.softMarginLoss, [REDUCTION]) {}

/** The hinge loss that wants the score of each row's class above all others by `margin`. */
export class MultiMarginLoss extends comparing(F.multiMarginLoss, [
  param.int("p").or(1),
  margin(1),
  WEIGHT,
  REDUCTION,
]) {}

/** The hinge loss that wants the score of each of a row's labels above those of all other classes. */
export class MultiLabelMarginLoss extends comparing(F.multilabelMarginLoss, [REDUCTION]) {}

/** The binary cross entropy of logits, averaged over the classes of each row. */
export class MultiLabelSoftMarginLoss extends comparing(F.multilabelSoftMarginLoss, [WEIGHT, REDUCTION]) {}

/** The loss that wants `anchor` nearer to `positive` than to `negative` by `margin`, in the `p`-norm. */
export class TripletMarginLoss extends ofTriplets(F.tripletMarginLoss, [
  margin(1),
  param.number("p").or(2),
  param.number("eps").or(1e-6),
  SWAP,
  REDUCTION,
]) {}

/** `TripletMarginLoss` under any `distanceFunction`. */
export class TripletMarginWithDistanceLoss extends ofTriplets(F.tripletMarginWithDistanceLoss, [
  distanceFunction("distanceFunction").or(null),
  margin(1),
  SWAP,
  REDUCTION,
]) {}

/** The negative log-likelihood of counts under Poisson distributions. */
export class PoissonNLLLoss extends comparing(F.poissonNllLoss, [
  param.flag("logInput").or(true),
  FULL,
  param.number("eps").or(1e-8),
  REDUCTION,
]) {}

/** The negative log-likelihood of `target` under normal distributions with the given means and variances. */
export class GaussianNLLLoss extends withVariance(F.gaussianNllLoss, [FULL, param.number("eps").or(1e-6), REDUCTION]) {}

/** The negative log-likelihood of label sequences, summed over all their alignments with the frames. */
export class CTCLoss extends ofSequences(F.ctcLoss, [
  param.int("blank").or(0),
  REDUCTION,
  param.flag("zeroInfinity").or(false),
]) {}
