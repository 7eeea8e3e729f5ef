// Which routine a matrix product goes to.

import type { DType } from "../../../base/dtype.js";
import type { Matrices, Product } from "../../../device/backend.js";
import type { HostMemory } from "../../../device/memory/host.js";
import type { Target } from "../../../host/vector-units.js";
import type { Unit } from "../unit.js";
import { dotProductsUnit, FEW_ROWS, rowSumsUnit } from "./few-rows.js";
import { packedProductUnit } from "./packed-product.js";

export type ProductRoutine = (dtype: DType, target: Target, outDtype: DType) => Unit;

const transposed = (m: Matrices): Matrices => ({ ...m, rowStride: m.columnStride, columnStride: m.rowStride });

/** The same product with its true number of rows as `m`, and with one row rather than one column. */
export function settle(product: Product): Product {
  const { rows, dtype, outDtype, batch, n, k, a, b, out } = product;
  const m = rows ? Number((rows.memory as HostMemory).view("int64")[rows.offset]) : product.m;
  if (n === 1 && m > 1) return { dtype, outDtype, batch, m: 1, n: m, k, a: transposed(b), b: transposed(a), out };
  return rows ? { dtype, outDtype, batch, m, n, k, a, b, out } : product;
}

/** The routine for a settled product. */
export function routineFor({ m, n, a, b }: Product): ProductRoutine {
  if (m > FEW_ROWS) return packedProductUnit;
  if (b.rowStride === 1 && a.columnStride === 1 && (b.columnStride !== 1 || n === 1)) return dotProductsUnit;
  return b.columnStride === 1 ? rowSumsUnit : packedProductUnit;
}
