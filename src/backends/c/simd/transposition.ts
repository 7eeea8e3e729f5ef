// Turns squares of elements, in registers.

import { bytesPerElement, type DType } from "../../../base/dtype.js";
import { TYPE_NAMES } from "../../c-family/syntax.js";
import { load, store } from "./memory.js";
import { ALWAYS_INLINED, type Lane, laneOf, type Vectors } from "./vectors.js";

/**
 * The side of a tile that is turned into scratch memory. More lines than this, a power of two apart, would push
 * each other out of the second cache between their prefetch and their use.
 */
export const STAGED_SIDE = 64;
/** Its lines there are padded, or they would all fall into the same few sets of the cache. */
export const STAGED_PITCH = STAGED_SIDE + 16;

/** The function that transposes an array of as many vectors as they have lanes. */
export function transposeSquare(v: Vectors, lane: Lane): string {
  const [type, half] = [v.type(lane), v.lanes / 2];
  const interleave = (start: number): string =>
    v.shuffle(lane, "x[i]", `x[i + ${half}]`, (position) => start + (position >> 1) + (position & 1) * v.lanes);
  const unrolled = '_Pragma("GCC unroll 16") for';
  // Left to itself, GCC loads each vector twice, and by then its line may have been pushed out of the cache.
  const hold = v.isAvx ? `${unrolled} (int i = 0; i < ${v.lanes}; i++) __asm__("" : "+v"(x[i]));\n  ` : "";
  const body = () => `${hold}// Interleaving the two halves of a square, as often as its side has bits, transposes it.
  ${unrolled} (int round = 1; round < ${v.lanes}; round *= 2) {
    ${type} y[${v.lanes}];
    ${unrolled} (int i = 0; i < ${half}; i++) y[2 * i] = ${interleave(0)}, y[2 * i + 1] = ${interleave(half)};
    ${unrolled} (int i = 0; i < ${v.lanes}; i++) x[i] = y[i];
  }`;
  return v.helper(ALWAYS_INLINED, `transpose_${lane}`, `${type} *x`, body);
}

/** A dtype of the same width whose elements pass through a vector unchanged. */
const CARRIERS: Record<number, DType> = { 1: "uint8", 2: "int16", 4: "int32", 8: "int64" };

/** The function `(tile, source, stride, lines, length)`, which makes each line of `source` a column of `tile`. */
export function stageTile(vectors: Vectors, dtype: DType): string {
  const carrier = CARRIERS[bytesPerElement(dtype)];
  const [element, lane] = [TYPE_NAMES[carrier], laneOf(carrier)];
  const v = vectors.withLanes(vectors.target.vectorBytes / Math.max(4, bytesPerElement(dtype)));
  const eachLine = `_Pragma("GCC unroll 16") for (int i = 0; i < ${v.lanes}; i++)`;
  const body = () => `${element} *tile = target;
  const ${element} *source = origin;
  const i64 whole_lines = lines - lines % ${v.lanes}, whole_length = length - length % ${v.lanes};
  for (i64 line = 0; line < whole_lines; line += ${v.lanes})
    for (i64 at = 0; at < whole_length; at += ${v.lanes}) {
      ${v.type(lane)} x[${v.lanes}];
      ${eachLine} x[i] = ${load(v, carrier, "source + (line + i) * stride + at")};
      ${transposeSquare(v, lane)}(x);
      ${eachLine} ${store(v, carrier, `tile + (at + i) * ${STAGED_PITCH} + line`, "x[i]")};
    }
  for (i64 line = 0; line < lines; line++)
    for (i64 at = line < whole_lines ? whole_length : 0; at < length; at++)
      tile[at * ${STAGED_PITCH} + line] = source[line * stride + at];`;
  return v.helper(
    "void",
    `stage_${element}`,
    "void *target, const void *origin, i64 stride, i64 lines, i64 length",
    body,
  );
}
