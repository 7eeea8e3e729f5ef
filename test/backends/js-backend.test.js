import assert from "node:assert/strict";
import { test } from "node:test";
import { JsBackend } from "../../dist/backends/js/backend.js";
import { renderJs } from "../../dist/backends/js/render.js";
import { encodeBfloat16, encodeFloat16 } from "../../dist/base/half.js";
import { HostHeap } from "../../dist/device/memory/host.js";
import { defaultStream } from "../../dist/device/stream.js";
import { multiply, sort } from "./calls.js";
import { apply, axis, constant, download, index, load, run, store, upload, zeros } from "./kernels.js";

const backend = new JsBackend(new HostHeap());
const range = (length, value) => Array.from({ length }, (_, i) => value(i));

test("a kernel renders as plain loops", () => {
  const kernel = {
    buffers: [
      { name: "x", dtype: "float16", written: false },
      { name: "out", dtype: "float32", written: true },
    ],
    scalars: [{ name: "n", type: "index" }],
    prelude: [],
    axes: [axis("i", "n")],
    body: [
      load("v", "float32", "x", index([2, "n"], [-2, "i"], -1)),
      apply("w", "float32", "exp", "v"),
      store("out", index("i"), "w"),
    ],
    collides: false,
  };
  const source = `function kernel($launch, $fail) {
  const x = $launch.buffers[0].view("float16");
  const out = $launch.buffers[1].view("float32");
  const n = Math.trunc($launch.scalars[0]);
  for (let i = 0; i < n; i++) {
    const v = $.decodeFloat16(x[2 * n - 2 * i - 1]);
    const w = Math.fround(Math.exp(v));
    out[i] = w;
  }
}`;
  assert.equal(renderJs(kernel), source);
});

test("float32 rounds after each step", () => {
  const body = [
    constant("big", "float32", 2 ** 24),
    apply("one", "float32", "cast", "given"),
    apply("sum", "float32", "add", "big", "one"),
    apply("rest", "float32", "sub", "sum", "big"),
    store("out", index(), "rest"),
  ];
  const kernel = { scalars: [{ name: "given", type: "float64" }], body };
  assert.deepEqual(run(backend, { out: ["float32", [7]] }, kernel, { scalars: [1] }), [0]);
});

test("sums and scans of floats add up in float64", () => {
  const x = ["float32", [2 ** 24, 1, 1, 1, 1]];
  const loop = { axes: [axis("j", 5)], body: [load("v", "float32", "x", index("j"))] };
  const total = { type: "float32", combiner: "add", value: "v" };
  const sum = [{ kind: "reduce", ...loop, reductions: [{ name: "sum", ...total }] }, store("out", index(), "sum")];
  assert.deepEqual(run(backend, { x, out: zeros("float32", 1) }, { body: sum }), [2 ** 24 + 4]);
  const scan = [
    constant("start", "float32", -2),
    { kind: "scan", ...loop, ...total, initial: "start", buffer: "out", index: index("j") },
  ];
  const want = [-2, -1, 0, 0, 2].map((offset) => 2 ** 24 + offset);
  assert.deepEqual(run(backend, { x, out: zeros("float32", 5) }, { body: scan }), want);
});

test("a reduction's extent may depend on the row, and an empty one gives the identity", () => {
  const reductions = [{ name: "top", type: "int8", combiner: "max", value: "v" }];
  const loop = { kind: "reduce", axes: [axis("j", "i")], body: [load("v", "int8", "x", index("j"))], reductions };
  const kernel = { axes: [axis("i", 4)], body: [loop, store("out", index("i"), "top")] };
  assert.deepEqual(run(backend, { x: ["int8", [-5, 9, 2]], out: zeros("int8", 4) }, kernel), [-128, -5, 9, 9]);
});

test("the prelude reads a count from memory, and compaction keeps the order", () => {
  const prelude = [load("count", "int64", "counts", index()), { kind: "toIndex", name: "n", value: "count" }];
  const steps = [
    load("keep", "int32", "mask", index("j")),
    { kind: "fromIndex", name: "at", type: "int64", index: index("j") },
  ];
  const loop = { kind: "compact", axes: [axis("j", "n")], body: steps, keep: "keep", value: "at", buffer: "out" };
  const buffers = { counts: ["int64", [4n]], mask: ["int32", [0, 1, 0, 5 - 2 ** 31, 1]], out: zeros("int64", 6) };
  assert.deepEqual(run(backend, buffers, { prelude, body: [{ ...loop, start: index(1) }] }), [0n, 1n, 3n, 5n, 34n, 0n]);
});

test("index division rounds down, and gives 0 for a divisor of 0", () => {
  const divide = (op, a, b) => {
    const body = [
      { kind: "index", name: "k", op, operands: [index(a), index(b)] },
      { kind: "fromIndex", name: "v", type: "int64", index: index("k") },
      store("out", index(), "v"),
    ];
    return Number(run(backend, { out: zeros("int64", 1) }, { body })[0]);
  };
  assert.deepEqual([divide("floorDiv", -7, 2), divide("mod", -7, 2), divide("mod", 7, -2)], [-4, 1, -1]);
  assert.deepEqual([divide("quotient", 2 ** 40 + 1, 2), divide("remainder", 2 ** 40 + 1, 2)], [2 ** 39, 1]);
  for (const op of ["floorDiv", "mod", "quotient", "remainder"]) assert.equal(divide(op, 7, 0), 0);
});

test("a guarded scatter skips bad positions, and the first is reported once", () => {
  const body = [
    load("position", "int64", "positions", index("i")),
    { kind: "toIndex", name: "at", value: "position" },
    { kind: "inRange", name: "ok", type: "bool", index: index("at"), extent: index(2) },
    { kind: "check", ok: "ok", witness: "position", site: 3 },
    load("v", "float32", "x", index("at"), "ok"),
    store("out", index("at"), "v", { guard: "ok", combiner: "add" }),
  ];
  const positions = ["int64", [1n, -(2n ** 62n) - 1n, 1n, 2n, 0n]];
  const buffers = { positions, x: ["float32", [0.5, 3, 9]], out: zeros("float16", 3) };
  const out = run(backend, buffers, { axes: [axis("i", 5)], body, collides: true }, { firstSite: 2 ** 33 });
  assert.deepEqual(out, [0.5, 6, 0].map(encodeFloat16));
  assert.deepEqual(backend.takeFailure(defaultStream), { site: 2 ** 33 + 3, witness: -(2n ** 62n) - 1n });
  assert.equal(backend.takeFailure(defaultStream), undefined);
});

test("a search puts NaN above all else", () => {
  const edges = ["bfloat16", [99, 1, 2, 2, Infinity, NaN].map(encodeBfloat16)];
  const buffers = { edges, x: ["float32", [0, 2, 3, Infinity, NaN]], out: zeros("int64", 5) };
  const search = { kind: "search", name: "k", type: "int64", buffer: "edges", index: index(1), length: index(5) };
  const counts = (right) => {
    const body = [
      load("v", "float32", "x", index("i")),
      { ...search, value: "v", right },
      store("out", index("i"), "k"),
    ];
    return run(backend, buffers, { axes: [axis("i", 5)], body }).map(Number);
  };
  assert.deepEqual(counts(false), [0, 1, 3, 3, 5]);
  assert.deepEqual(counts(true), [0, 3, 3, 4, 5]);
});

test("products match the definition in each layout, at tile and block edges", () => {
  const encoders = { float32: Number, float64: Number, float16: encodeFloat16, bfloat16: encodeBfloat16 };
  const shapes = ["1 1 1 1", "2 5 7 3", "1 3 2 0", "1 2 70 2100"].map((shape) => shape.split(" ").map(Number));
  for (const [dtype, encode] of Object.entries(encoders)) {
    for (const [batch, m, n, k] of shapes) {
      const a = range(1 + batch * m * k, (i) => (i % 7) - 3);
      const b = range(k * n, (i) => (i % 5) - 2);
      const [left, right] = [a, b].map((values) => upload(backend, dtype, values.map(encode)));
      for (const transposed of [false, true]) {
        const strides = (rows, columns) => (transposed ? [1, rows] : [columns, 1]);
        const [[aRow, aColumn], [bRow, bColumn]] = [strides(m, k), strides(k, n)];
        const want = range(batch * m * n, (at) => {
          const start = 1 + Math.floor(at / (m * n)) * m * k + (Math.floor(at / n) % m) * aRow;
          const terms = range(k, (s) => a[start + s * aColumn] * b[s * bRow + (at % n) * bColumn]);
          return encode(terms.reduce((sum, term) => sum + term, 0));
        });
        const out = upload(
          backend,
          dtype,
          want.map(() => 77),
        );
        const operands = {
          a: { memory: left, offset: 1, batchStride: m * k, rowStride: aRow, columnStride: aColumn },
          b: { memory: right, offset: 0, batchStride: 0, rowStride: bRow, columnStride: bColumn },
        };
        multiply(backend, { dtype, outDtype: dtype, batch, m, n, k, ...operands, out });
        assert.deepEqual(download(backend, dtype, out, want.length), want);
      }
    }
  }
});

test("a product reads its number of rows from memory", () => {
  const column = (values) => {
    return { memory: upload(backend, "float32", values), offset: 0, batchStride: 0, rowStride: 1, columnStride: 1 };
  };
  const out = upload(backend, "float32", [-1, -1, -1]);
  const rows = { memory: upload(backend, "int64", [9n, 2n]), offset: 1 };
  multiply(backend, {
    dtype: "float32",
    outDtype: "float32",
    batch: 1,
    m: 3,
    n: 1,
    k: 1,
    a: column([1, 2, 3]),
    b: column([10]),
    out,
    rows,
  });
  assert.deepEqual(download(backend, "float32", out, 3), [10, 20, -1]);
});

test("a sort is stable both ways, with NaN greatest and the zeros equal", () => {
  const order = (dtype, elements, rows, descending) => {
    const [keys, out] = [upload(backend, dtype, elements), backend.allocate(8 * elements.length)];
    sort(backend, { dtype, rows, length: elements.length / rows, descending, keys, out });
    return download(backend, "int64", out, elements.length).map(Number);
  };
  const floats = [NaN, 0, -1, -0, Infinity, NaN];
  assert.deepEqual(order("float32", floats, 1, false), [2, 1, 3, 4, 0, 5]);
  assert.deepEqual(order("float16", floats.map(encodeFloat16), 1, true), [0, 5, 4, 1, 3, 2]);
  assert.deepEqual(order("int64", [2n ** 62n + 1n, 2n ** 62n, -1n, 5n], 2, false), [1, 0, 0, 1]);
});

test("positions are compared and chosen as numbers, and become bigints once", () => {
  const kernelOver = (length) => ({
    buffers: [{ name: "out", dtype: "int64", written: true }],
    scalars: [],
    prelude: [],
    axes: [],
    body: [
      {
        kind: "reduce",
        axes: [axis("i", length)],
        body: [
          { kind: "fromIndex", name: "at", type: "int64", index: index([2 ** 40, "i"], -3) },
          constant("none", "int64", 2n ** 53n - 1n),
          constant("zero", "int64", 0n),
          apply("isPositive", "bool", "lt", "zero", "at"),
          apply("chosen", "int64", "where", "isPositive", "at", "none"),
        ],
        reductions: [{ name: "first", type: "int64", combiner: "min", value: "chosen" }],
      },
      store("out", index(0), "first"),
    ],
    collides: false,
  });
  assert.deepEqual(renderJs(kernelOver(3)).match(/BigInt\(\w+\)/g), ["BigInt(first)"]);
  const firsts = [3, 1, 0].flatMap((length) => run(backend, { out: zeros("int64", 1) }, kernelOver(length)));
  assert.deepEqual(firsts, [2n ** 40n - 3n, 2n ** 53n - 1n, 2n ** 63n - 1n]);
});
