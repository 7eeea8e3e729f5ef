// Builds kernels by hand and runs them on a backend.

import { STORAGE_ARRAYS } from "../../dist/base/dtype.js";
import { defaultStream } from "../../dist/device/stream.js";

/** An index from its terms, each a number, a name, or an array of those to multiply. */
export const index = (...terms) =>
  terms.map((term) => ({
    coefficient: [term].flat().find((factor) => typeof factor === "number") ?? 1,
    factors: [term].flat().filter((factor) => typeof factor === "string"),
  }));

export const axis = (name, extent) => ({ name, extent: index(extent) });
export const constant = (name, type, value) => ({ kind: "constant", name, type, value });
export const apply = (name, type, op, ...operands) => ({ kind: "apply", name, type, op, operands });
export const load = (name, type, buffer, index, guard) => ({ kind: "load", name, type, buffer, index, guard });
export const store = (buffer, index, value, options) => ({ kind: "store", buffer, index, value, ...options });

/** Copies elements, as they lie in memory, to the backend. */
export function upload(backend, dtype, elements) {
  const bytes = new Uint8Array(STORAGE_ARRAYS[dtype].from(elements).buffer);
  const memory = backend.allocate(bytes.length);
  backend.write(memory, 0, bytes);
  return memory;
}

export function download(backend, dtype, memory, length) {
  const elements = new STORAGE_ARRAYS[dtype](length);
  backend.read(memory, 0, new Uint8Array(elements.buffer));
  return [...elements];
}

export const zeros = (dtype, length) => [dtype, [...new STORAGE_ARRAYS[dtype](length)]];

/** Runs a kernel over `buffers`, which maps names to `[dtype, elements]`. Gives the one named `out`, which it writes. */
export function run(backend, buffers, parts, { scalars = [], firstSite = 0 } = {}) {
  const entries = Object.entries(buffers);
  const parameters = entries.map(([name, [dtype]]) => ({ name, dtype, written: name === "out" }));
  const kernel = { buffers: parameters, scalars: [], prelude: [], axes: [], collides: false, ...parts };
  const memories = entries.map(([, [dtype, elements]]) => upload(backend, dtype, elements));
  const longest = Math.max(...entries.map(([, [, elements]]) => elements.length));
  const [launch] = backend.compile([kernel], defaultStream);
  launch({
    stream: defaultStream,
    buffers: memories,
    scalars: Float64Array.from(scalars),
    rows: longest,
    steps: longest,
    firstSite,
  });
  const [dtype, { length }] = buffers.out;
  const result = download(backend, dtype, memories[Object.keys(buffers).indexOf("out")], length);
  for (const memory of memories) backend.release(memory);
  return result;
}

/** Applies `op` to each of `cases`, an array of operands of type `from`. */
export function mapOp(backend, op, from, to, cases) {
  const names = cases[0].map((_, position) => `x${position}`);
  const inputs = names.map((name, position) => [`${name}s`, [from, cases.map((operands) => operands[position])]]);
  const loads = names.map((name) => load(name, from, `${name}s`, index("i")));
  const body = [...loads, apply("y", to, op, ...names), store("out", index("i"), "y")];
  const buffers = { ...Object.fromEntries(inputs), out: zeros(to, cases.length) };
  return run(backend, buffers, { axes: [axis("i", cases.length)], body });
}
