export * from "../../ops/shape/shuffling.js";
export * from "./activations.js";
export * from "./attention.js";
export * from "./class-losses.js";
export * from "./convolution.js";
export * from "./distances.js";
export * from "./dropout.js";
export * from "./embedding.js";
export * from "./fractional-pooling.js";
export * from "./grids.js";
export * from "./interpolation.js";
export { multilabelMarginLoss, multilabelSoftMarginLoss, tripletMarginWithDistanceLoss } from "./label-losses.js";
export * from "./likelihoods.js";
export * from "./linear.js";
export * from "./losses.js";
export {
  cosineEmbeddingLoss,
  hingeEmbeddingLoss,
  marginRankingLoss,
  multiMarginLoss,
  softMarginLoss,
  tripletMarginLoss,
} from "./margin-losses.js";
export * from "./normalization.js";
export * from "./one-hot.js";
export { pad } from "./padding.js";
export * from "./pairs.js";
export * from "./pooling.js";
export * from "./power-means.js";
export * from "./unpooling.js";
