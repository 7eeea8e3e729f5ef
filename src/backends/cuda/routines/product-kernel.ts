// The parameters that all of our own matrix products take.

import { bytesPerElement } from "../../../base/dtype.js";
import { valueTypeOf } from "../../../kernel/scalar-ops.js";
import { TYPE_NAMES } from "../../c-family/syntax.js";
import type { Product, ProductTypes } from "../../calls.js";
import type { Grid } from "../batch.js";
import { addressOf } from "../gpu.js";
import type { Source } from "../modules.js";
import { encoded } from "../render/instructions.js";
import { type Library, librarySource } from "./library.js";

/** In `body`, an `Element` is read, a `Sum` is added up and then goes `to_result`, and `rows` is the true number of rows. */
export function productSource({ dtype, outDtype }: ProductTypes, body: string): Source {
  const element = TYPE_NAMES[dtype];
  return librarySource(`(const ${element}* __restrict__ a, i64 a_batch, i64 a_row, i64 a_column,
    const ${element}* __restrict__ b, i64 b_batch, i64 b_row, i64 b_column,
    ${TYPE_NAMES[outDtype]}* __restrict__ out, const i64* __restrict__ counted_rows, i64 batch, i64 m, i64 n, i64 k) {
  typedef ${element} Element;
  typedef ${TYPE_NAMES[valueTypeOf(dtype)]} Sum;
  const auto to_result = [](Sum sum) { return ${encoded("sum", outDtype)}; };
  const int rows = counted_rows ? min(*counted_rows, m) : m;
  if (rows <= 0) return;
${body}
}`);
}

export function launchProduct(
  library: Library,
  variant: string,
  source: () => Source,
  grid: Grid,
  product: Product,
): void {
  const { dtype, outDtype, batch, m, n, k, a, b, out, rows } = product;
  const values: number[] = [];
  for (const { memory, offset, batchStride, rowStride, columnStride } of [a, b]) {
    values.push(addressOf(memory) + offset * bytesPerElement(dtype), batchStride, rowStride, columnStride);
  }
  values.push(addressOf(out), rows ? addressOf(rows.memory) + 8 * rows.offset : 0, batch, m, n, k);
  const reads = rows ? [a.memory, b.memory, rows.memory] : [a.memory, b.memory];
  library.launch(`${variant} ${dtype} ${outDtype}`, source, grid, values, {
    reads,
    writes: [out],
    mayBeIdle: rows !== undefined,
  });
}
