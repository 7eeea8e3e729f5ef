import * as p from "../../frontend/tensor/parameters.js";
import * as F from "../functional/index.js";
import { comparing } from "./applying.js";

const REDUCTION = p.choice("none", "mean", "sum")("reduction").or("mean");
const WEIGHT = p.tensor("weight").or(null);
const IGNORE_INDEX = p.int("ignoreIndex").or(-100);

/** `functional.mseLoss` as a module. */
export class MSELoss extends comparing(F.mseLoss, [REDUCTION]) {}

/** `functional.l1Loss` as a module. */
export class L1Loss extends comparing(F.l1Loss, [REDUCTION]) {}

/** `functional.smoothL1Loss` as a module. */
export class SmoothL1Loss extends comparing(F.smoothL1Loss, [REDUCTION, p.number("beta").or(1)]) {}

/** `functional.huberLoss` as a module. */
export class HuberLoss extends comparing(F.huberLoss, [REDUCTION, p.number("delta").or(1)]) {}

/** `functional.crossEntropy` as a module. */
export class CrossEntropyLoss extends comparing(F.crossEntropy, [
  WEIGHT,
  IGNORE_INDEX,
  REDUCTION,
  p.number("labelSmoothing").or(0),
]) {}

/** `functional.nllLoss` as a module. */
export class NLLLoss extends comparing(F.nllLoss, [WEIGHT, IGNORE_INDEX, REDUCTION]) {}

/** `functional.binaryCrossEntropy` as a module. */
export class BCELoss extends comparing(F.binaryCrossEntropy, [WEIGHT, REDUCTION]) {}

/** `functional.binaryCrossEntropyWithLogits` as a module. */
export class BCEWithLogitsLoss extends comparing(F.binaryCrossEntropyWithLogits, [
  WEIGHT,
  REDUCTION,
  p.tensor("posWeight").or(null),
]) {}

/** `functional.klDiv` as a module. */
export class KLDivLoss extends comparing(F.klDiv, [
  p.choice("none", "mean", "sum", "batchmean")("reduction").or("mean"),
  p.flag("logTarget").or(false),
]) {}

/** `functional.cosineSimilarity` as a module. */
export class CosineSimilarity extends comparing(F.cosineSimilarity, [p.int("dim").or(1), p.number("eps").or(1e-8)]) {}

/** `functional.pairwiseDistance` as a module. */
export class PairwiseDistance extends comparing(F.pairwiseDistance, [
  p.number("p").or(2),
  p.number("eps").or(1e-6),
  p.flag("keepdim").or(false),
]) {}
