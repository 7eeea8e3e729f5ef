// Operators that are `x.name(…)` alone.

export * from "./creation/new-methods.js";
export * from "./creation/random-fills.js";
export { random_ } from "./creation/random-integers.js";
export { bernoulli_ } from "./creation/sampling.js";
export { at, index } from "./indexing/index-methods.js";
export { whereMethod as where } from "./indexing/where.js";
export * from "./pointwise/conversion.js";
export { elementSize } from "./pointwise/dtypes.js";
export { copy_, fill_, zero_ } from "./pointwise/filling.js";
export { polygammaMethod as polygamma } from "./pointwise/gamma.js";
export { sumToSize } from "./reduction/slices.js";
export * from "./shape/in-place-views.js";
export { unfold } from "./shape/parts.js";
export { repeat } from "./shape/rearranging.js";
export { fillDiagonal_ } from "./shape/triangles.js";
export * from "./shape/view-methods.js";
