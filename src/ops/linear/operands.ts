// What all products share: the checks on their operands.

import { commonDevice, fail, requireThat, S, type Tensor } from "../toolkit/index.js";

/** Products promote nothing: a silent cast would copy a whole matrix. */
export function requireAlike(a: Tensor, b: Tensor): void {
  if (a.dtype !== b.dtype) fail(`the dtypes must be equal, but are ${a.dtype} and ${b.dtype}`, TypeError);
  if (a.dtype === "bool") fail("bool tensors can't be multiplied; cast them first", TypeError);
  commonDevice([a, b]);
}

/** Requires each named tensor to have so many dimensions. */
export function requireRank(rank: number, tensors: Record<string, Tensor>): void {
  for (const [name, { ndim, sizes }] of Object.entries(tensors))
    if (ndim !== rank) fail(S.message`${name} must be ${rank}-d, but has shape ${sizes}`);
}

export function requireEqualBatches(batches: Record<string, Tensor>): void {
  requireRank(3, batches);
  const [a, b] = Object.values(batches).map(({ sizes }) => sizes);
  requireThat(
    S.and(S.eq(a[0], b[0]), S.eq(a[2], b[1])),
    S.message`the shapes must be [b, m, k] and [b, k, n], but are ${a} and ${b}`,
  );
}
