// A primitive's rules are written with other primitives, so the files of this folder import each other. While it loads,
// none of them uses another's exports, other than the hoisted functions that define a composite.

export * from "./calls.js";
export * from "./complex.js";
export * from "./composite.js";
export * from "./counts.js";
export { isStepFunction } from "./derivatives.js";
export * from "./effects.js";
export * from "./formulas.js";
export * from "./groups.js";
export * from "./indexing.js";
export * from "./markers.js";
export * from "./pointwise.js";
export * from "./pooling.js";
export * from "./reductions.js";
export * from "./sources.js";
export * from "./transfer.js";
export * from "./tuples.js";
export * from "./views.js";
