// Calls a backend's routines directly, as the runtime would.

import { defaultStream } from "../../dist/device/stream.js";

export const contiguous = (dtype, memory, shape) => ({
  dtype,
  memory,
  offset: 0,
  shape,
  strides: shape.map((_, dim) => shape.slice(dim + 1).reduce((a, b) => a * b, 1)),
});

/** By default a call is its own signature. */
export const run = (backend, name, call, signature = call) =>
  backend.routine(name, signature).run({ stream: defaultStream, ...call });

export function multiply(backend, { dtype, outDtype, batch, m, n, k, a, b, out, rows }) {
  const matrices = ({ memory, offset, batchStride, rowStride, columnStride }, shape) => {
    return { dtype, memory, offset, shape, strides: [batchStride, rowStride, columnStride] };
  };
  const operands = [matrices(a, [batch, m, k]), matrices(b, [batch, k, n])];
  run(backend, "matmul", { operands, results: [contiguous(outDtype, out, [batch, m, n])], rows });
}

/** With `sorted` it calls `sort`. */
export function sort(backend, { dtype, rows, length, descending, keys, out, sorted }) {
  const [operand, result] = [contiguous(dtype, keys, [rows, length]), contiguous("int64", out, [rows, length])];
  const results = sorted ? [result, { ...operand, memory: sorted }] : [result];
  run(backend, sorted ? "sort" : "argsort", { operands: [operand], results, attributes: { descending } });
}
