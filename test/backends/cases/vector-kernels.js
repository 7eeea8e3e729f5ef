// Kernels that reach the forms which only a renderer of vectors tells apart.

import { DTYPES } from "../../../dist/base/dtype.js";
import { valueTypeOf } from "../../../dist/kernel/scalar-ops.js";
import { apply, axes, constant, fromIndex, index, indexOp, inRange, kernel, load, store, toIndex } from "./build.js";
import { edgeValues, filled, scrambled, smallNumbers } from "./compare.js";
import { blank } from "./inputs.js";
import { scalarOps } from "./scalar-kernels.js";

/** Around each width of a vector, and around the size at which threads join in. */
const LENGTHS = [0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 63, 64, 65, 1000, 4099, 40_001];

/** Every operation again, on values that all lanes share. */
export function* sharedOperands() {
  for (const test of scalarOps()) {
    yield { ...test, kernel: { ...test.kernel, axes: [...test.kernel.axes, ...axes({ j: 1 })] } };
  }
}

export function* accesses() {
  for (const dtype of DTYPES) {
    const type = valueTypeOf(dtype);
    const buffers = {
      inputs: { xs: dtype, places: "int64" },
      outputs: { out: dtype },
      indices: ["n"],
      rows: { i: "n" },
    };
    const runs = LENGTHS.map((n) => ({
      arrays: [
        filled(dtype, n, (i) => edgeValues(dtype)[i] ?? scrambled(i, 2)),
        filled("int64", n, (i) => (i % 5 === 4 ? 2 ** 45 : scrambled(i, n))),
        blank(dtype, 2 * n),
      ],
      scalars: [n],
    }));
    const gathered = [load("place", "int64", "places", "i"), toIndex("at", "place"), inRange("ok", "at", "n")];
    const bodies = {
      "a copy": [load("x", dtype, "xs", "i"), store("out", "i", "x")],
      "a shifted copy with padding": [
        inRange("ok", "i + -3", "n + -5"),
        load("x", dtype, "xs", "i + -3", "ok"),
        store("out", "i", "x"),
      ],
      "a guarded gather": [...gathered, load("x", dtype, "xs", "at", "ok"), store("out", "2 * i", "x")],
      "a guarded, strided comparison": [
        inRange("ok", "2 * i", "n"),
        load("x", dtype, "xs", "2 * i", "ok"),
        constant("one", type, 1),
        apply("isOne", "bool", "eq", "x", "one"),
        store("out", "i", "isOne"),
      ],
      "a guard that no lane passes": [
        inRange("never", "i", 0),
        load("x", dtype, "xs", `i + ${2 ** 44}`, "never"),
        store("out", `i + ${2 ** 44}`, "x", { guard: "never" }),
        constant("one", type, 1),
        apply("y", type, "where", "never", "one", "x"),
        store("out", "i", "y"),
      ],
    };
    for (const [name, body] of Object.entries(bodies))
      yield { label: `${name} of ${dtype}`, kernel: kernel({ ...buffers, body }), runs };
  }
}

/** Indices of every pattern, which wrap around in int32. */
export function* narrowedIndices() {
  const indices = { contiguous: "i + start", strided: "3 * i + start", shared: "start + r", squared: "i * i + start" };
  for (const [pattern, at] of Object.entries(indices)) {
    for (const isKeptWhole of [false, true]) {
      const steps = [
        fromIndex("whole", at),
        apply("low", "int32", "cast", "whole"),
        store("lows", "r * n + i", "low"),
        ...(isKeptWhole ? [store("wholes", "r * n + i", "whole")] : []),
      ];
      yield {
        label: `a ${pattern} index${isKeptWhole ? " that is also stored" : ""}`,
        kernel: kernel({
          outputs: { lows: "int32", wholes: "int64" },
          indices: ["n", "start"],
          rows: { r: 2 },
          body: [{ kind: "map", axes: axes({ i: "n" }), body: steps }],
        }),
        runs: [0, 2 ** 31 - 20, -(2 ** 40) - 3].map((start) => ({
          arrays: [blank("int32", 2 * 77), blank("int64", 2 * 77)],
          scalars: [77, start],
        })),
      };
    }
  }
}

export function* collisions() {
  const at = [load("place", "int64", "places", "r"), toIndex("at", "place"), load("x", "float32", "xs", "r * n + i")];
  const update = (where) => [
    load("old", "float32", "out", where),
    apply("changed", "float32", "sub", "x", "old"),
    store("out", where, "changed"),
  ];
  const bodies = {
    "the last row wins": [...at, store("out", "at * n + i", "x")],
    "rows are read and written back": [...at, ...update("at * n + i")],
    "lanes are read and written back": [...at, indexOp("j", "remainder", "i", 3), ...update("j")],
    "two stores overlap": [
      ...at,
      store("out", "i", "x"),
      apply("y", "float32", "neg", "x"),
      store("out", "i + 1", "y"),
    ],
    "all lanes add to one element": [...at, store("out", "at", "x", { combiner: "add" })],
  };
  for (const [label, body] of Object.entries(bodies)) {
    const buffers = { inputs: { places: "int64", xs: "float32" }, outputs: { out: "float32" } };
    yield {
      label,
      kernel: kernel({ ...buffers, indices: ["n"], rows: { r: 40, i: "n" }, body, collides: true }),
      runs: [1, 7, 16, 37, 3000].map((n) => ({
        arrays: [filled("int64", 40, (i) => scrambled(i, 4)), smallNumbers("float32", 40 * n), blank("float32", 4 * n)],
        scalars: [n],
      })),
    };
  }
}

export function* columnScans() {
  for (const [dtype, combiner] of [
    ["float32", "add"],
    ["bfloat16", "max"],
    ["int64", "add"],
    ["bool", "or"],
  ]) {
    for (const [layout, at, steps] of [
      ["columns", "i * n + r", 9],
      ["short rows", "2 * r + i", 2],
    ]) {
      const type = valueTypeOf(dtype);
      const scan = { kind: "scan", axes: axes({ i: steps }), body: [load("x", dtype, "xs", at)], type, combiner };
      const body = [
        constant("zero", type, 0),
        { ...scan, initial: "zero", value: "x", buffer: "out", index: index(at) },
      ];
      yield {
        label: `${combiner} along ${layout} of ${dtype}`,
        kernel: kernel({ inputs: { xs: dtype }, outputs: { out: dtype }, indices: ["n"], rows: { r: "n" }, body }),
        runs: LENGTHS.map((n) => ({ arrays: [smallNumbers(dtype, 9 * n), blank(dtype, 9 * n)], scalars: [n] })),
      };
    }
  }
}

export function* tableLengths() {
  const lengths = [...Array(70).keys(), 255, 256, 257, 543, 544, 545, 1087, 1088, 1089, 5000];
  for (const dtype of ["float32", "float64", "int32", "int64"]) {
    const search = (name, value, more) => ({
      kind: "search",
      name,
      type: "int64",
      buffer: "table",
      index: index("r * length"),
      length: index("length"),
      value,
      right: false,
      ...more,
    });
    const body = [
      load("x", dtype, "xs", "i"),
      inRange("wanted", "i + -20", 100),
      load("shared", dtype, "xs", "r"),
      search("left", "x"),
      search("right", "x", { right: true, guard: "wanted" }),
      search("once", "shared"),
      apply("both", "int64", "mul", "right", "once"),
      store("lefts", "r * 333 + i", "left"),
      store("rights", "r * 333 + i", "both"),
    ];
    const buffers = { inputs: { table: dtype, xs: dtype }, outputs: { lefts: "int64", rights: "int64" } };
    // Few values search a table without its tree, or build it on the way.
    for (const count of [333, 21, 3]) {
      yield {
        label: `a table of ${dtype} for each row of ${count}`,
        kernel: kernel({ ...buffers, indices: ["length"], rows: { r: 3, i: count }, body }),
        runs: lengths.map((length) => ({
          arrays: [
            filled(dtype, 3 * length, (i) => (i % length) - ((i % length) % 3) + Math.floor(i / length)),
            filled(dtype, 333, (i) => (i < 18 && i % 2 === 0 ? length - i / 2 : scrambled(i, length + 4) - 1)),
            blank("int64", 999),
            blank("int64", 999),
          ],
          scalars: [length],
        })),
      };
    }
  }
}

export function* transpositions() {
  const positioned = [
    inRange("ok", "r * i", 900),
    load("x", "float32", "xs", "b * m * n + i * m + r", "ok"),
    indexOp("cell", "remainder", "r + i", 7),
    fromIndex("position", "cell + r"),
    apply("offset", "float32", "cast", "position"),
    apply("y", "float32", "add", "x", "offset"),
  ];
  const bodies = {
    "a transposed load": [
      load("x", "float32", "xs", "b * m * n + i * m + r"),
      store("out", "b * m * n + r * n + i", "x"),
    ],
    "a transposed store": [
      load("x", "float32", "xs", "b * m * n + r * n + i"),
      store("out", "b * m * n + i * m + r", "x"),
    ],
    "a use of positions": [...positioned, store("out", "b * m * n + r * n + i", "y")],
  };
  for (const [label, body] of Object.entries(bodies)) {
    const buffers = { inputs: { xs: "float32" }, outputs: { out: "float32" } };
    yield {
      label,
      kernel: kernel({ ...buffers, indices: ["m", "n"], rows: { r: "m", b: 2, i: "n" }, body }),
      runs: [
        [0, 3],
        [1, 1],
        [16, 32],
        [17, 15],
        [203, 131],
      ].map(([m, n]) => ({
        arrays: [smallNumbers("float32", 2 * m * n), blank("float32", 2 * m * n)],
        scalars: [m, n],
      })),
    };
  }
  const difference = [
    load("x", "float32", "xs", "i * 96 + r"),
    load("y", "float64", "ys", "i * 96 + r"),
    apply("narrow", "float32", "cast", "y"),
    apply("z", "float32", "sub", "x", "narrow"),
    store("out", "r * 160 + i", "z"),
  ];
  yield {
    label: "two transposed loads",
    kernel: kernel({
      inputs: { xs: "float32", ys: "float64" },
      outputs: { out: "float32" },
      rows: { r: 96, i: 160 },
      body: difference,
    }),
    runs: [
      { arrays: [smallNumbers("float32", 96 * 160), smallNumbers("float64", 96 * 160, 1), blank("float32", 96 * 160)] },
    ],
  };
  for (const dtype of ["bool", "bfloat16", "float32", "int64"]) {
    for (const [m, n] of [
      [96, 160],
      [67, 130],
    ]) {
      const body = [load("x", valueTypeOf(dtype), "xs", `i * ${m} + r`), store("out", `r * ${n} + i`, "x")];
      yield {
        label: `${m} by ${n} of ${dtype}`,
        kernel: kernel({ inputs: { xs: dtype }, outputs: { out: dtype }, rows: { r: m, i: n }, body }),
        runs: [{ arrays: [smallNumbers(dtype, m * n), blank(dtype, m * n)] }],
      };
    }
  }
}
