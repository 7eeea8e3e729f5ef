// Operators that are `torch.name(…)` alone.

export { complex, imag, polar, real, viewAsComplex, viewAsReal } from "./complex/parts.js";
export * from "./creation/factories.js";
export { asTensor, tensor } from "./creation/from-data.js";
export * from "./creation/random.js";
export { randint, randintLike, randperm } from "./creation/random-integers.js";
export * from "./creation/ranges.js";
export { trilIndices, triuIndices } from "./creation/triangle-indices.js";
export * from "./creation/windows.js";
export { vander } from "./factorizations/derived.js";
export { pcaLowrank, svdLowrank } from "./factorizations/low-rank.js";
export { luUnpack } from "./factorizations/lu.js";
export { nms } from "./indexing/boxes.js";
export * from "./indexing/coordinates.js";
export { histogramdd } from "./indexing/histograms.js";
export * from "./indexing/membership.js";
export { slice } from "./indexing/slice.js";
export { where } from "./indexing/where.js";
export * from "./linear/einsum.js";
export { tensordot } from "./linear/tensordot.js";
export { rsub } from "./pointwise/arithmetic.js";
export {
  canCast,
  type FloatInfo,
  finfo,
  type IntegerInfo,
  iinfo,
  promoteTypes,
  resultType,
} from "./pointwise/dtypes.js";
export { fill } from "./pointwise/filling.js";
export { polygamma } from "./pointwise/gamma.js";
export { cumulativeTrapezoid, trapezoid, trapezoid as trapz } from "./reduction/differences.js";
export { cdist } from "./reduction/distances.js";
export { gradient } from "./reduction/gradient.js";
export * from "./reduction/searching.js";
export { stdMean, varMean } from "./reduction/variance.js";
export * from "./shape/broadcasts.js";
export * from "./shape/joining.js";
export { cat as concat, cat as concatenate, vstack as rowStack } from "./shape/joining.js";
export * from "./shape/shuffling.js";
export { emptyStrided } from "./shape/strided.js";
