import { UsageError } from "../base/errors.js";
import { type Arguments, readSettings } from "../nn/settings.js";
import { randnLike } from "../ops/creation/random.js";
import { cholesky, choleskyInverse, solveTriangular } from "../ops/factorizations/triangular.js";
import { broadcastTensors } from "../ops/shape/broadcasts.js";
import { param, type Tensor } from "../ops/toolkit/index.js";
import { type Constraint, Distribution, REAL, type SampleShape, VALIDATE } from "./distribution.js";
import { LOG_ROOT_TAU } from "./location-scale.js";

const SETTINGS = [
  param.tensor("loc"),
  param.tensor("covarianceMatrix").or(null),
  param.tensor("precisionMatrix").or(null),
  param.tensor("scaleTril").or(null),
  VALIDATE,
] as const;

const FACTOR: Constraint = {
  words: "lower triangular, with a diagonal above 0",
  holds: (matrix) =>
    matrix
      .eq(matrix.tril())
      .all(-1)
      .logicalAnd(matrix.diagonal(0, -2, -1).gt(0)),
};

/** A vector of normal variables that depend on each other. It takes one of the three matrices. */
export class MultivariateNormal extends Distribution {
  /** The mean. */
  readonly loc: Tensor;
  /** @internal The covariance's Cholesky factor, with no more batch than it was given. */
  readonly factor: Tensor;

  constructor(...args: Arguments<typeof SETTINGS>) {
    const { loc, covarianceMatrix, precisionMatrix, scaleTril, validateArgs } = readSettings(
      "MultivariateNormal",
      SETTINGS,
      args,
    );
    const matrices = [covarianceMatrix, precisionMatrix, scaleTril].filter((matrix) => matrix !== null);
    if (matrices.length !== 1 || loc.ndim < 1 || matrices[0].ndim < 2)
      throw new UsageError(
        "MultivariateNormal takes a vector loc, and one of covarianceMatrix, precisionMatrix and scaleTril",
      );
    const factor = scaleTril ?? cholesky(covarianceMatrix ?? choleskyInverse(cholesky(matrices[0])));
    const [mean] = broadcastTensors(loc, factor.diagonal(0, -2, -1));
    super(mean.symShape.slice(0, -1), mean.symShape.slice(-1), validateArgs);
    this.loc = this.validated(mean, REAL, "loc");
    this.factor = scaleTril ? this.validated(factor, FACTOR, "scaleTril") : factor;
  }

  /** The lower triangular matrix whose product with its transpose is the covariance. */
  get scaleTril(): Tensor {
    return this.factor.expand([...this.loc.symShape, ...this.eventSizes]);
  }

  /** The covariance of each pair of elements. */
  get covarianceMatrix(): Tensor {
    return this.scaleTril.matmul(this.scaleTril.mT);
  }

  /** The inverse of the covariance. */
  get precisionMatrix(): Tensor {
    return choleskyInverse(this.scaleTril);
  }

  override get mean(): Tensor {
    return this.loc;
  }

  override get variance(): Tensor {
    return this.scaleTril.square().sum(-1);
  }

  /** @internal Half the logarithm of the covariance's determinant. */
  get logVolume(): Tensor {
    return this.factor.diagonal(0, -2, -1).log().sum(-1);
  }

  /** @internal The squared length of each column of `vectors`, in standard deviations. */
  squaredLengths(vectors: Tensor): Tensor {
    return solveTriangular(this.factor, vectors, false).square().sum(-2);
  }

  override rsample(sampleShape: SampleShape = []): Tensor {
    const noise = randnLike(this.loc.expand(this.extendedShape(sampleShape)));
    return this.loc.add(noise.unsqueeze(-2).matmul(this.factor.mT).squeeze(-2));
  }

  logProb(value: Tensor): Tensor {
    const offset = this.validated(value, REAL).sub(this.loc);
    // With one matrix for all, the values are the columns of one system.
    const lengths =
      this.factor.ndim === 2
        ? this.squaredLengths(offset.reshape([-1, ...this.eventSizes]).t()).reshape(offset.symShape.slice(0, -1))
        : this.squaredLengths(offset.unsqueeze(-1)).squeeze(-1);
    return lengths
      .mul(-0.5)
      .sub(this.logVolume)
      .sub(this.eventShape[0] * LOG_ROOT_TAU);
  }

  override entropy(): Tensor {
    return this.logVolume.add(this.eventShape[0] * (0.5 + LOG_ROOT_TAU)).expand(this.batchSizes);
  }
}
