import * as param from "../../frontend/tensor/parameters.js";
import * as F from "../functional/index.js";
import { comparing } from "./applying.js";

const REDUCTION = param.choice("none", "mean", "sum")("reduction").or("mean");
const WEIGHT = param.tensor("weight").or(null);
const IGNORE_INDEX = param.int("ignoreIndex").or(-100);

/** `functional.mseLoss` as a module. */
export class MSELoss extends comparing(F.mseLoss, [REDUCTION]) {}

/** `functional.l1Loss` as a module. */
export class L1Loss extends comparing(F.l1Loss, [REDUCTION]) {}

/** `functional.smoothL1Loss` as a module. */
export class SmoothL1Loss extends comparing(F.smoothL1Loss, [REDUCTION, param.number("beta").or(1)]) {}

/** `functional.huberLoss` as a module. */
export class HuberLoss extends comparing(F.huberLoss, [REDUCTION, param.number("delta").or(1)]) {}

/** `functional.crossEntropy` as a module. */
export class CrossEntropyLoss extends comparing(F.crossEntropy, [
  WEIGHT,
  IGNORE_INDEX,
  REDUCTION,
  param.number("labelSmoothing").or(0),
]) {}

/** `functional.nllLoss` as a module. */
export class NLLLoss extends comparing(F.nllLoss, [WEIGHT, IGNORE_INDEX, REDUCTION]) {}

/** `functional.binaryCrossEntropy` as a module. */
export class BCELoss extends comparing(F.binaryCrossEntropy, [WEIGHT, REDUCTION]) {}

/** `functional.binaryCrossEntropyWithLogits` as a module. */
export class BCEWithLogitsLoss extends comparing(F.binaryCrossEntropyWithLogits, [
  WEIGHT,
  REDUCTION,
  param.tensor("posWeight").or(null),
]) {}

/** `functional.klDiv` as a module. */
export class KLDivLoss extends comparing(F.klDiv, [
  param.choice("none", "mean", "sum", "batchmean")("reduction").or("mean"),
  param.flag("logTarget").or(false),
]) {}

/** `functional.cosineSimilarity` as a module. */
export class CosineSimilarity extends comparing(F.cosineSimilarity, [
  param.int("dim").or(1),
  param.number("eps").or(1e-8),
]) {}

/** `functional.pairwiseDistance` as a module. */
export class PairwiseDistance extends comparing(F.pairwiseDistance, [
  param.number("p").or(2),
  param.number("eps").or(1e-6),
  param.flag("keepdim").or(false),
]) {}
