import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { DTYPES } from "../../dist/base/dtype.js";
import { multiply, sort } from "./calls.js";
import { edgeValues, filled, MATMUL_TYPES, runOn, scrambled, smallNumbers } from "./cases/compare.js";
import { assertSameOnBoth, gpu, needsGpu } from "./cuda/harness.js";

/** Ways to lay out a batch of `rows` by `columns` matrices. */
const LAYOUTS = {
  dense: (rows, columns) => ({ offset: 0, batchStride: rows * columns, rowStride: columns, columnStride: 1 }),
  transposed: (rows, columns) => ({ offset: 8, batchStride: rows * columns, rowStride: 1, columnStride: rows }),
  padded: (_, columns) => ({ offset: 3, batchStride: 0, rowStride: columns + 1, columnStride: 1 }),
  broadcast: (_, columns) => ({ offset: 0, batchStride: columns, rowStride: 0, columnStride: 1 }),
  overlapping: () => ({ offset: 1, batchStride: 1, rowStride: 1, columnStride: 2 }),
  reversed: (rows, columns) => ({
    offset: 3 * rows * columns,
    batchStride: -rows * columns,
    rowStride: -columns,
    columnStride: 1,
  }),
};

/** With `count`, that is the true number of rows, and only they are compared. */
function assertMatmul([dtype, outDtype], [batch, m, n, k], [aName, bName], count) {
  const arrays = [
    smallNumbers(dtype, 4 * (m + 3) * (k + 3)),
    smallNumbers(dtype, 4 * (k + 3) * (n + 3), 5),
    filled(outDtype, batch * m * n + 9, () => 1),
    filled("int64", 2, (i) => i * (count ?? 0)),
  ];
  assertSameOnBoth(
    `${aName} @ ${bName} at ${[batch, m, n, k]}, ${count ?? "all"} rows`,
    arrays,
    (backend, [a, b, out, counts]) => {
      multiply(backend, {
        ...{ dtype, outDtype, batch, m, n, k, out },
        a: { memory: a, ...LAYOUTS[aName](m, k) },
        b: { memory: b, ...LAYOUTS[bName](k, n) },
        rows: count === undefined ? undefined : { memory: counts, offset: 1 },
      });
    },
  );
}

describe("CUDA products", needsGpu, () => {
  const names = Object.keys(LAYOUTS);
  const pairs = names.flatMap((a) => names.map((b) => [a, b]));
  const sizes = [
    [1, 1, 1, 1],
    [2, 3, 5, 0],
    [3, 2, 40, 24],
    [1, 4, 33, 70],
    [2, 4, 64, 600],
    [1, 5, 1, 9],
    [3, 9, 7, 1],
    [2, 17, 24, 40],
    [1, 33, 9, 65],
    [2, 17, 24, 4100],
  ];

  for (const dtypes of MATMUL_TYPES) {
    const dtype = dtypes.join(" to ");
    test(`${dtype} in any layout`, () => {
      for (const size of sizes) for (const pair of pairs) assertMatmul(dtypes, size, pair);
    });

    test(`${dtype} in tiles of each size`, () => {
      for (const side of [70, 390, 770])
        for (const layout of ["dense", "transposed"]) assertMatmul(dtypes, [1, side, side + 1, 131], [layout, layout]);
    });

    test(`${dtype} with the number of rows in memory`, () => {
      for (const b of ["dense", "transposed", "padded"]) {
        for (const count of [0, 1, 2, 5, 16]) assertMatmul(dtypes, [1, 16, 72, 2600], ["dense", b], count);
      }
    });
  }

  test("float32 keeps all of its bits", () => {
    const side = 640;
    const arrays = [
      filled("float32", side * side, (i) => 1 + i * 2 ** -23),
      filled("float32", side * side, (i) => Number(i % (side + 1) === 0)),
      filled("float32", side * side, () => 0),
    ];
    assertSameOnBoth("times the identity", arrays, (backend, memories) => {
      const [a, b] = memories.map((memory) => ({ memory, ...LAYOUTS.dense(side, side) }));
      multiply(backend, {
        dtype: "float32",
        outDtype: "float32",
        batch: 1,
        m: side,
        n: side,
        k: side,
        a,
        b,
        out: memories[2],
      });
    });
  });
});

describe("CUDA sorts", needsGpu, () => {
  const shapes = [
    [1, 1],
    [1000, 8],
    [3, 128],
    [3, 129],
    [5, 257],
    [2, 1000],
    [1, 40_001],
    // Sorted by radix.
    [17, 16_385],
  ];
  for (const dtype of DTYPES) {
    test(`${dtype} is stable in both directions`, () => {
      const special = edgeValues(dtype);
      const keyAt = (i) => special[scrambled(i, 40)] ?? scrambled(7 * i, dtype === "bool" ? 2 : 120);
      for (const [rows, length] of shapes) {
        for (const descending of [false, true]) {
          const arrays = [filled(dtype, rows * length, keyAt), filled("int64", rows * length + 9, () => -1)];
          assertSameOnBoth(`${rows} rows of ${length}`, arrays, (backend, [keys, out]) =>
            sort(backend, { dtype, rows, length, descending, keys, out }),
          );
        }
      }
    });
  }

  test("the sorted keys keep their bits, those of zeros and NaNs too", () => {
    for (const dtype of ["bool", "int16", "int64", "float16", "float32", "float64"])
      for (const [i, [rows, length]] of shapes.entries()) {
        const special = edgeValues(dtype);
        const keyAt = (at) => special[scrambled(at, 40)] ?? scrambled(7 * at, dtype === "bool" ? 2 : 120);
        const arrays = [dtype, "int64", dtype].map((type, j) => filled(type, rows * length, j ? () => 0 : keyAt));
        const [keys, positions, sorted] = runOn(gpu(), arrays, (backend, [keys, out, sorted]) =>
          sort(backend, { dtype, rows, length, descending: i % 2 === 1, keys, out, sorted }),
        ).map(({ data }) => data);
        const gathered = keys.map((_, at) => keys[at - (at % length) + Number(positions[at])]);
        assert.ok(
          sorted.every((key, at) => Object.is(key, gathered[at])),
          `${dtype}, ${rows} rows of ${length}`,
        );
      }
  });

  test("a row of more tiles than a warp scans at once", () => {
    const [dtype, length] = ["int16", 2_100_001];
    const arrays = [filled(dtype, length, (i) => scrambled(i, 2 ** 16)), filled("int64", length, () => -1)];
    assertSameOnBoth("a long row", arrays, (backend, [keys, out]) =>
      sort(backend, { dtype, rows: 1, length, descending: true, keys, out }),
    );
  });
});
