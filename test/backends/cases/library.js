// Holds a CPU backend's matmuls and sorts to JavaScript's.

import { multiply, sort } from "../calls.js";
import { assertAsJavaScript, edgeValues, filled, scrambled, smallNumbers } from "./compare.js";
import { blank } from "./inputs.js";

/** `[batch, m, n, k]`: the edges of tiles, panels and blocks, few rows, one column, and long sums. */
const SHAPES = [
  [1, 1, 1, 1],
  [2, 3, 5, 0],
  [1, 13, 5, 0],
  [1, 1, 70, 33],
  [1, 2, 1100, 40],
  [3, 3, 9, 17],
  [1, 8, 130, 100],
  [1, 5, 3, 9000],
  [2, 40, 1, 21],
  [1, 9, 64, 16],
  [40, 16, 16, 8],
  [2, 53, 150, 70],
  [1, 14, 65, 1100],
  [1, 1600, 17, 9],
  [2, 6, 731, 9],
  [1, 3, 9001, 11],
  [1, 2, 515, 261],
];

/** A batch of matrices at an offset, with room between their lines and a spare one at the end. */
function operand(dtype, batch, rows, columns, isTransposed, isShared) {
  const line = (isTransposed ? rows : columns) + 3;
  const size = line * (isTransposed ? columns : rows);
  const strides = isTransposed ? { rowStride: 1, columnStride: line } : { rowStride: line, columnStride: 1 };
  const array = smallNumbers(dtype, 5 + batch * size + line, rows);
  return { array, layout: { offset: 5, batchStride: isShared ? 0 : size, ...strides } };
}

function assertMatmul(backend, [dtype, outDtype], [batch, m, n, k], transposed, trueRows) {
  const a = operand(dtype, batch, m, k, transposed & 1, false);
  const b = operand(dtype, batch, k, n, transposed & 2, batch === 3);
  const arrays = [a.array, b.array, blank(outDtype, batch * m * n), filled("int64", 2, () => trueRows ?? 0)];
  const label = `${dtype} [${[batch, m, n, k]}] in layout ${transposed} with ${trueRows ?? "all"} rows`;
  assertAsJavaScript(backend, label, arrays, (each, [left, right, out, count]) => {
    const rows = trueRows === undefined ? undefined : { memory: count, offset: 1 };
    multiply(each, {
      dtype,
      outDtype,
      batch,
      m,
      n,
      k,
      a: { memory: left, ...a.layout },
      b: { memory: right, ...b.layout },
      out,
      rows,
    });
  });
}

export function assertMatmuls(backend, dtypes) {
  for (const transposed of [0, 1, 2, 3]) {
    for (const shape of SHAPES) assertMatmul(backend, dtypes, shape, transposed);
    for (const rows of [0, 1, 2, 11]) assertMatmul(backend, dtypes, [1, 20, 67, 35], transposed, rows);
  }
}

export function assertSorts(backend, dtype) {
  const special = edgeValues(dtype);
  const key = (i) => special[scrambled(i, 40)] ?? (dtype === "bool" ? scrambled(i, 2) : scrambled(i, 70_000) - 35_000);
  for (const [rows, length] of [
    [1, 1],
    [900, 8],
    [3, 40],
    [3, 41],
    [5, 1000],
    [4, 90_000],
  ]) {
    for (const descending of [false, true]) {
      const arrays = [filled(dtype, rows * length, key), blank("int64", rows * length)];
      assertAsJavaScript(backend, `${rows} rows of ${length}`, arrays, (each, [keys, out]) =>
        sort(each, { dtype, rows, length, descending, keys, out }),
      );
    }
  }
}
