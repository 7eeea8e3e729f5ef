// Everything that a family of operators is written with.

export { workingType } from "../../base/dtype.js";
export { defineDirect, defineMutation, defineOperator, overloaded } from "../../frontend/operator/operator.js";
export type { Operand } from "../../frontend/tensor/parameters.js";
export * as param from "../../frontend/tensor/parameters.js";
export { type BoolTensor, Tensor } from "../../frontend/tensor/tensor.js";
export * from "../../frontend/tracing/tracing.js";
export type { Node } from "../../ir/node.js";
export * as P from "../../primitives/index.js";
export type { Shape, Size } from "../../sizes/index.js";
export * as S from "../../sizes/index.js";
export * as M from "../../sizes/index-map.js";
export * from "./broadcasting.js";
export * from "./dims.js";
export * from "./factory.js";
export * from "./indices.js";
export * from "./memory-order.js";
export * from "./promotion.js";
export * from "./tuples.js";
export * from "./viewing.js";
export * from "./writing.js";
