import { withFieldNames } from "../../base/tree.js";
import type { Tensor } from "../../frontend/tensor/tensor.js";

/** An array of two tensors that also go by name. */
export type NamedPair<First extends string, Second extends string> = [Tensor, Tensor] & {
  readonly [Name in First | Second]: Tensor;
};

/** Some elements of a tensor and their positions in it: `[values, indices]`, which also go by those names. */
export type ValuesAndIndices = NamedPair<"values", "indices">;

export const namedPair = <First extends string, Second extends string>(
  fields: Record<First | Second, Tensor>,
): NamedPair<First, Second> => withFieldNames(Object.values(fields), Object.keys(fields)) as NamedPair<First, Second>;

export const valuesAndIndices = (values: Tensor, indices: Tensor): ValuesAndIndices =>
  namedPair<"values", "indices">({ values, indices });
