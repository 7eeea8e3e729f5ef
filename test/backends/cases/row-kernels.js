// Kernels with each kind of inner loop.

import { DTYPES } from "../../../dist/base/dtype.js";
import { valueTypeOf } from "../../../dist/kernel/scalar-ops.js";
import { apply, axes, constant, fromIndex, index, indexOp, kernel, load, reduce, store } from "./build.js";
import { filled, scrambled, smallNumbers } from "./compare.js";
import { blank, combinersOf, operandsOf, SHAPES } from "./inputs.js";

/** The layouts of an `m` by `n` matrix: its rows contiguous, or its columns; and, for some, their sizes constant. */
function* matrixLayouts(constants = true) {
  yield { name: "rows", m: "m", n: "n", at: "r * n + i", shapes: SHAPES };
  yield { name: "columns", m: "m", n: "n", at: "i * m + r", shapes: SHAPES };
  if (!constants) return;
  for (const [m, n] of [
    [70, 8],
    [5, 100],
    [3, 4096],
    [2, 20_001],
  ]) {
    yield { name: `${m} rows of ${n}`, m, n, at: `r * ${n} + i`, shapes: [[m, n]] };
  }
}

function overMatrix(label, layout, { inputs, outputs, body }, arraysOf, tolerance) {
  return {
    label: `${label} over ${layout.name}`,
    kernel: kernel({ inputs, outputs, indices: ["m", "n"], rows: { r: layout.m }, body }),
    runs: layout.shapes.map(([m, n]) => ({ arrays: arraysOf(m, n), scalars: [m, n], rows: m, steps: n })),
    tolerance,
  };
}

export function* reductions() {
  for (const dtype of DTYPES) {
    for (const layout of matrixLayouts(dtype === "float32")) {
      const type = valueTypeOf(dtype);
      const names = combinersOf(dtype);
      const totals = names.map((name) => ({ name, type, combiner: name, value: name === "mul" ? "sign" : "x" }));
      const loads = [load("x", dtype, "xs", layout.at), load("sign", dtype, "signs", layout.at)];
      const body = [
        reduce({ i: layout.n }, loads, ...totals),
        ...names.map((name, k) => store("out", `4 * r + ${k}`, name)),
      ];
      const arraysOf = (m, n) => [
        smallNumbers(dtype, m * n),
        dtype === "bool" ? smallNumbers(dtype, m * n) : operandsOf("mul", dtype, m * n),
        blank(dtype, 4 * m),
      ];
      yield overMatrix(
        `reductions of ${dtype}`,
        layout,
        { inputs: { xs: dtype, signs: dtype }, outputs: { out: dtype }, body },
        arraysOf,
      );
    }
  }
  for (const layout of matrixLayouts()) {
    const power = (k) => [
      load(`x${k}`, "float32", "xs", layout.at),
      apply(`d${k}`, "float32", "sub", `x${k}`, "top"),
      apply(`e${k}`, "float32", "exp", `d${k}`),
    ];
    const body = [
      reduce({ i: layout.n }, [load("x", "float32", "xs", layout.at)], {
        name: "top",
        type: "float32",
        combiner: "max",
        value: "x",
      }),
      reduce({ i: layout.n }, power(1), { name: "sum", type: "float32", combiner: "add", value: "e1" }),
      {
        kind: "map",
        axes: axes({ i: layout.n }),
        body: [...power(2), apply("p", "float32", "div", "e2", "sum"), store("out", layout.at, "p")],
      },
      store("tops", "r", "top", { combiner: "add" }),
    ];
    const buffers = { inputs: { xs: "float32" }, outputs: { out: "float32", tops: "float32" } };
    const arraysOf = (m, n) => [smallNumbers("float32", m * n), blank("float32", m * n), blank("float32", m)];
    yield overMatrix("softmax", layout, { ...buffers, body }, arraysOf, 1e-6);
  }
  const sum = (name, value) => ({ name, type: "int32", combiner: "add", value });
  yield {
    label: "no rows' axes, a loop of two axes and one of none",
    kernel: kernel({
      inputs: { xs: "int32" },
      outputs: { out: "int32" },
      indices: ["m", "n"],
      body: [
        reduce({ j: "m", i: "n" }, [load("x", "int32", "xs", "j * n + i")], sum("total", "x")),
        reduce({}, [apply("twice", "int32", "add", "total", "total")], sum("same", "twice")),
        store("out", 0, "same"),
      ],
    }),
    runs: SHAPES.map(([m, n]) => ({
      arrays: [smallNumbers("int32", m * n), blank("int32", 1)],
      scalars: [m, n],
      rows: 1,
      steps: m * n,
    })),
  };
}

export function* scans() {
  for (const dtype of DTYPES) {
    for (const layout of matrixLayouts(dtype === "float32")) {
      const type = valueTypeOf(dtype);
      for (const combiner of layout.name === "rows" ? combinersOf(dtype) : combinersOf(dtype).slice(0, 1)) {
        const loop = { kind: "scan", axes: axes({ i: "extent" }), body: [load("x", dtype, "xs", layout.at)] };
        const body = [
          // Rows of one block differ in length.
          indexOp("extent", "max", `${layout.n} + -5 * r`, 0),
          constant("one", type, 1),
          { ...loop, type, combiner, initial: "one", value: "x", buffer: "out", index: index(layout.at) },
        ];
        const arraysOf = (m, n) => [operandsOf(combiner, dtype, m * n), blank(dtype, m * n)];
        yield overMatrix(
          `${combiner} of ${dtype}`,
          layout,
          { inputs: { xs: dtype }, outputs: { out: dtype }, body },
          arraysOf,
        );
      }
    }
  }
  for (const type of ["float32", "float64"]) {
    for (const layout of matrixLayouts(false)) {
      const loop = { kind: "scan", axes: axes({ i: layout.n }), body: [load("x", type, "xs", layout.at)], type };
      const body = [
        constant("none", type, -Infinity),
        { ...loop, combiner: "logAddExp", initial: "none", value: "x", buffer: "out", index: index(layout.at) },
      ];
      const arraysOf = (m, n) => [filled(type, m * n, (i) => (i % 5 ? i % 200 : -Infinity)), blank(type, m * n)];
      const parts = { inputs: { xs: type }, outputs: { out: type }, body };
      yield overMatrix(`logAddExp of ${type}`, layout, parts, arraysOf, type === "float32" ? 1e-4 : 1e-12);
    }
  }
}

export function* compactions() {
  for (const layout of matrixLayouts()) {
    const loop = {
      kind: "compact",
      axes: axes({ i: layout.n }),
      keep: "keep",
      value: "position",
      buffer: "out",
      start: index("r * n * 32"),
    };
    const body = [{ ...loop, body: [load("keep", "int32", "mask", layout.at), fromIndex("position", layout.at)] }];
    const some = (i) => Math.imul(i + 1, 0x9e3779b9) >> scrambled(i, 32);
    for (const [name, keeps] of Object.entries({ some, all: () => -1, none: () => 0 })) {
      const arraysOf = (m, n) => [filled("int32", m * n, keeps), blank("int64", 32 * m * n)];
      yield overMatrix(
        `keeping ${name}`,
        layout,
        { inputs: { mask: "int32" }, outputs: { out: "int64" }, body },
        arraysOf,
      );
    }
  }
}
