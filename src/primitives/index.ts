// A primitive's rules are written with other primitives, so the files of this folder import each other. None of them
// uses another's exports while it loads.

export * from "./composite.js";
export * from "./counts.js";
export { digamma, sign } from "./derivatives.js";
export * from "./indexing.js";
export * from "./library.js";
export * from "./pointwise.js";
export * from "./reductions.js";
export * from "./sources.js";
export * from "./transfer.js";
export * from "./tuples.js";
export * from "./views.js";
