// Kept values gather in a small array, where whole vectors may be stored past the last of them, and leave it in bulk.

import { range } from "../../../base/arrays.js";
import { WORD_BITS } from "../../../kernel/kernel.js";
import { canStream, load, store, stream } from "./memory.js";
import type { Vectors } from "./vectors.js";

/** The table of the lanes that each mask keeps. */
function keptLanes(v: Vectors): string {
  const rows = range(2 ** v.lanes).map((bits) => range(v.lanes).filter((lane) => (bits >> lane) & 1));
  const write = (name: string) =>
    `static const ${v.type("i64")} ${name}[] = {${rows.map((row) => `{${row.join(", ") || 0}}`).join(", ")}};`;
  return v.scalars.definitions.define(`kept_lanes_of_${v.lanes}`, write);
}

function expandBody(v: Vectors): string {
  if (!v.isAvx) {
    return `i64 count = 0;
  for (; bits != 0; bits &= bits - 1) p[count++] = first + __builtin_ctz(bits);
  return count;`;
  }
  const positions = v.isAvx512
    ? `firsts + (${v.iota("i64")} + bit);\n    __asm__("vpcompressq %0, %0%{%1%}" : "+v"(x) : "Yk"((u16)kept));`
    : `firsts + bit + ${keptLanes(v)}[kept];`;
  // Unless the vector is opaque, GCC adds in a scalar register and broadcasts each sum.
  return `i64 count = 0;
  ${v.type("i64")} firsts = ${v.splat("i64", "first")};
  __asm__("" : "+v"(firsts));
  _Pragma("GCC unroll 8") for (int bit = 0; bit < ${WORD_BITS}; bit += ${v.lanes}) {
    const u32 kept = bits >> bit & ${2 ** v.lanes - 1};
    ${v.type("i64")} x = ${positions}
    ${store(v, "int64", "p + count", "x")};
    count += __builtin_popcount(kept);
  }
  return count;`;
}

/** Stores `first + b` for each set bit `b` of `bits`, and gives how many they are. It may spoil 32 elements. */
export function expand(v: Vectors, pointer: string, first: string, bits: string): string {
  const name = v.helper("i64", "expand_i64", "i64 *p, i64 first, u32 bits", () => expandBody(v));
  return `${name}(${pointer}, ${first}, ${bits})`;
}

/** Copies `count` int64s, past the cache if `streams`, and gives where they end. */
export function append(v: Vectors, target: string, source: string, count: string, streams: string): string {
  const vector = load(v, "int64", "source + at");
  const write = canStream(v, "int64")
    ? stream(v, "int64", "target + at", vector, "streams")
    : store(v, "int64", "target + at", vector);
  const body = () => `i64 at = 0;
  for (; at < count && (u64)(target + at) % 64 != 0; at++) target[at] = source[at];
  for (const i64 whole = at + (count - at) / 8 * 8; at < whole; at += ${v.lanes}) ${write};
  for (; at < count; at++) target[at] = source[at];
  return target + count;`;
  const name = v.helper("i64 *", "append_i64", "i64 *target, const i64 *source, i64 count, int streams", body);
  return `${name}(${target}, ${source}, ${count}, ${streams})`;
}
