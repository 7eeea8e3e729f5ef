// A safetensors file is a 64-bit length, a JSON header of that length, and the tensors' bytes end to end.

import { DTYPES, type DType } from "../base/dtype.js";
import { isPlainObject } from "../base/tree.js";
import type { Tensor } from "../frontend/tensor.js";
import { byteLength, isCount, isShape, type StoredTensor } from "./elements.js";
import type { Source } from "./file-system.js";
import { type JsonObject, parseJsonObject, quote, readBytes, refuse, refuseZip, requireBytes } from "./sources.js";

const CODES: Record<DType, string> = {
  bool: "BOOL",
  uint8: "U8",
  int8: "I8",
  int16: "I16",
  int32: "I32",
  int64: "I64",
  float16: "F16",
  bfloat16: "BF16",
  float32: "F32",
  float64: "F64",
};

export const METADATA_KEY = "__metadata__";
const LENGTH_BYTES = 8;
/** The format's own limit. */
const MAX_HEADER_BYTES = 100_000_000;

function parseEntry(source: Source, dataStart: number, name: string, entry: unknown): StoredTensor {
  const tensor = `tensor ${quote(name)}`;
  if (!isPlainObject(entry)) refuse(source, `the header describes ${tensor} as ${quote(entry)}, which is no object`);
  const { dtype: code, shape, data_offsets: offsets } = entry;
  const dtype = DTYPES.find((each) => CODES[each] === code);
  if (!dtype)
    refuse(source, `the dtype of ${tensor} is ${quote(code)}, but must be one of ${Object.values(CODES).join(", ")}`);
  if (!isShape(shape)) refuse(source, `the shape of ${tensor} is ${quote(shape)}, which no tensor can have`);
  if (!Array.isArray(offsets) || offsets.length !== 2 || !offsets.every(isCount))
    refuse(source, `the data_offsets of ${tensor} are ${quote(offsets)}, but must be two positions`);
  const stored = { source, position: dataStart + offsets[0], dtype, shape };
  if (offsets[1] - offsets[0] !== byteLength(stored)) {
    const needs = `${tensor}, ${dtype}${quote(shape)}, takes ${byteLength(stored)} bytes`;
    refuse(source, `${needs}, but its data_offsets are ${quote(offsets)}`);
  }
  requireBytes(source, dataStart + offsets[1], tensor);
  return stored;
}

/** The header as it stands, and where the tensors' bytes start. */
export async function readFields(source: Source): Promise<{ fields: JsonObject; start: number }> {
  await refuseZip(source);
  const prefix = await readBytes(source, 0, LENGTH_BYTES, "the header's length");
  const length = new DataView(prefix.buffer).getBigUint64(0, true);
  if (length > MAX_HEADER_BYTES)
    refuse(
      source,
      `this is no safetensors file: its header would take ${length} bytes, of ${MAX_HEADER_BYTES} at most`,
    );
  const text = await readBytes(source, LENGTH_BYTES, Number(length), "the header");
  return { fields: parseJsonObject(source, text, "the header"), start: LENGTH_BYTES + text.length };
}

/** The tensors of a file in the order of their bytes, which have been found to fill it exactly. */
export async function readHeader(source: Source): Promise<Map<string, StoredTensor>> {
  const { fields, start } = await readFields(source);
  let end = start;
  const entries = Object.entries(fields)
    .filter(([name]) => name !== METADATA_KEY)
    .map(([name, entry]) => [name, parseEntry(source, end, name, entry)] as const)
    .sort(([, a], [, b]) => a.position - b.position || byteLength(a) - byteLength(b));
  for (const [name, stored] of entries) {
    if (stored.position !== end)
      refuse(source, `tensor ${quote(name)} ${stored.position < end ? "overlaps another" : "follows a gap"}`);
    end += byteLength(stored);
  }
  if (end < source.size) refuse(source, `${source.size - end} bytes at the end belong to no tensor`);
  return new Map(entries);
}

/** All that comes before the bytes of `tensors`, which then start at a multiple of 8. */
export function encodeHeader(tensors: readonly (readonly [string, Tensor])[], metadata: object): Uint8Array {
  let end = 0;
  const entries = tensors.map(([name, { dtype, shape }]) => {
    const start = end;
    end += byteLength({ dtype, shape });
    return [name, { dtype: CODES[dtype], shape, data_offsets: [start, end] }];
  });
  const text = new TextEncoder().encode(JSON.stringify(Object.fromEntries([[METADATA_KEY, metadata], ...entries])));
  const length = Math.ceil(text.length / 8) * 8;
  if (length > MAX_HEADER_BYTES)
    throw new RangeError(`saveSafetensors: the header would take ${length} bytes, of ${MAX_HEADER_BYTES} at most`);
  const header = new Uint8Array(LENGTH_BYTES + length).fill(" ".charCodeAt(0));
  new DataView(header.buffer).setBigUint64(0, BigInt(length), true);
  header.set(text, LENGTH_BYTES);
  return header;
}
