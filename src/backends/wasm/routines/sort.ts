// A stable sort of each row: by insertion if it is short, and otherwise by bytes of the keys, the least first.

import { bytesPerElement, type DType, isFloat } from "../../../base/dtype.js";
import { type Builder, bufferParameter } from "../../../codegen/low/builder.js";
import {
  add,
  apply,
  bitcast,
  cast,
  constant,
  INT64,
  load,
  mul,
  pointer,
  sub,
  typeOf,
  where,
} from "../../../codegen/low/expressions.js";
import type { Buffer, Expression, Subroutine, Variable } from "../../../codegen/low/ir.js";
import { at } from "../../../codegen/simd/lower/search.js";
import { sortOf } from "../../calls.js";
import { integer, type Source, type WasmRoutine } from "./routine.js";
import { procedure } from "./tiles.js";

const LONGEST_INSERTED = 40;
/** A row of up to this length is sorted in a thread's scratch memory. */
const LONGEST_IN_SCRATCH = 2 ** 16;
const [DIGIT_BITS, DIGITS] = [8, 256];
const CYCLES_PER_KEY = 30;

type Key = "uint32" | "uint64";

const keyOf = (dtype: DType): Key => (bytesPerElement(dtype) === 8 ? "uint64" : "uint32");

const [AT, LENGTH] = [integer("at"), integer("length")];

/** An unsigned integer that is in the order of `value`, with NaN greatest and the zeros equal. */
function ordered(b: Builder, value: Expression, dtype: DType): Expression {
  const [key, last] = [keyOf(dtype), 8 * bytesPerElement(dtype) - 1];
  const [signed, top] = key === "uint64" ? (["int64", 63] as const) : (["int32", 31] as const);
  if (!isFloat(dtype)) return apply("add", cast(value, key), dtype.startsWith("int") ? 2 ** last : 0);
  const bits = b.let("bits", bitcast(add(value, 0), signed));
  const flipped = apply("xor", bits, apply("or", apply("shr", bits, top), -(2 ** top)));
  return bitcast(where(apply("ne", value, value), -1, flipped), key);
}

/** Keys, and the position in the row of each. */
type Pairs = readonly [keys: Buffer, positions: Buffer];

const pairs = (key: Key, prefix = ""): Pairs => [
  bufferParameter(`${prefix}keys`, key, true),
  bufferParameter(`${prefix}positions`, "uint32", true),
];

function insertEach(b: Builder, [keys, positions]: Pairs): void {
  b.for(AT, { start: 1, end: LENGTH }, () => {
    const [key, hole] = [b.let("key", load(at(keys, AT))), b.mutable("hole", AT)];
    b.while(apply("andAlso", apply("lt", 0, hole), apply("lt", key, load(at(keys, sub(hole, 1))))), () => {
      for (const buffer of [keys, positions]) b.store(at(buffer, hole), load(at(buffer, sub(hole, 1))));
      b.assign(hole, sub(hole, 1));
    });
    b.store(at(keys, hole), key);
    b.store(at(positions, hole), cast(AT, "uint32"));
  });
}

/** `(...target, ...source, length, shift)` orders the pairs by one digit. */
function radixPass(key: Key): Subroutine {
  const [target, source, shift] = [pairs(key, "next_"), pairs(key), integer("shift")];
  return procedure("radix_pass", [...target, ...source, LENGTH, shift], (b) => {
    const starts = b.allocate("starts", "uint32", DIGITS);
    const digit = apply("and", cast(apply("shr", load(at(source[0], AT)), cast(shift, key)), "uint32"), DIGITS - 1);
    b.for(AT, { end: DIGITS, step: 4 }, () => b.store(at(starts, AT), constant(0, typeOf("uint32", 4))));
    b.for(AT, { end: LENGTH }, () => b.store(at(starts, b.let("digit", digit)), 1, "add"));
    const total = b.mutable("total", constant(0, typeOf("uint32")));
    b.for(AT, { end: DIGITS }, () => {
      const count = b.let("count", load(at(starts, AT)));
      b.store(at(starts, AT), total);
      b.assign(total, add(total, count));
    });
    b.for(AT, { end: LENGTH }, () => {
      const next = at(starts, b.let("digit", digit));
      const place = b.let("place", load(next));
      b.store(next, add(place, 1));
      for (const i of [0, 1]) b.store(at(target[i], place), load(at(source[i], AT)));
    });
  });
}

/** `(out, row, keys, positions, length, descending)`. The pairs have room for two rows, which the passes take in turns. */
function sortRow(dtype: DType): Subroutine {
  const key = keyOf(dtype);
  const [out, row, descending] = [
    bufferParameter("out", "int64", true),
    bufferParameter("row", dtype),
    integer("descending"),
  ];
  const [keys, positions] = pairs(key);
  return procedure("sort_row", [out, row, keys, positions, LENGTH, descending], (b) => {
    const flip = b.let("flip", cast(sub(0, descending), key));
    const varying = b.mutable("varying", constant(0, typeOf(key)));
    b.for(AT, { end: LENGTH }, () => {
      const own = b.let("own", apply("xor", ordered(b, b.let("value", load(at(row, AT))), dtype), flip));
      b.store(at(keys, AT), own);
      b.store(at(positions, AT), cast(AT, "uint32"));
      b.assign(varying, apply("or", varying, apply("xor", own, load(at(keys, 0)))));
    });
    const half = b.mutable("half", constant(0, INT64));
    const byDigits = (): void =>
      b.for(integer("shift"), { end: key === "uint64" ? 64 : 32, step: DIGIT_BITS }, (shift) =>
        b.if(apply("ne", apply("and", apply("shr", varying, cast(shift, key)), DIGITS - 1), 0), () => {
          const other = b.let("other", sub(LENGTH, half));
          const halves = [other, half].flatMap((start) => [pointer(keys, start), pointer(positions, start)]);
          b.call(radixPass(key), ...halves, LENGTH, shift);
          b.assign(half, other);
        }),
      );
    b.if(apply("le", LENGTH, LONGEST_INSERTED), () => insertEach(b, [keys, positions]), byDigits);
    b.for(AT, { end: LENGTH }, () => b.store(at(out, AT), cast(load(at(positions, add(half, AT))), "int64")));
  });
}

const SIZES = ["length", "descending"] as const;
type Size = (typeof SIZES)[number];

/** For long rows it is lent room for the pairs of all. */
function sourceOf(dtype: DType, isLong: boolean): Source<Size> {
  const [out, rows, lent] = [
    bufferParameter("out", "int64", true),
    bufferParameter("rows", dtype),
    pairs(keyOf(dtype)),
  ];
  function write(b: Builder, { length, descending }: Record<Size, Variable>, row: Variable): void {
    const start = b.let("start", mul(row, length));
    const room = lent.map((buffer) =>
      isLong
        ? pointer(buffer, mul(start, 2))
        : pointer(b.allocate(buffer.name, buffer.dtype, 2 * LONGEST_IN_SCRATCH, "scratch")),
    );
    b.call(sortRow(dtype), pointer(out, start), pointer(rows, start), ...room, length, descending);
  }
  return { name: `sort ${dtype} ${isLong}`, buffers: [out, rows, ...(isLong ? lent : [])], sizes: SIZES, write };
}

export const argsort = (): WasmRoutine<{ readonly descending: boolean }> => ({
  run(runner, call) {
    const { dtype, rows, length, descending, keys, out } = sortOf(call);
    const work = {
      sizes: { length, descending: Number(descending) },
      items: rows,
      cycles: rows * length * CYCLES_PER_KEY,
    };
    if (length <= LONGEST_IN_SCRATCH) {
      runner.run(sourceOf(dtype, false), { ...work, buffers: [out, keys] });
      return;
    }
    runner.withScratch(2 * rows * length * Math.max(4, bytesPerElement(dtype)), (spareKeys) =>
      runner.withScratch(2 * rows * length * 4, (positions) =>
        runner.run(sourceOf(dtype, true), { ...work, buffers: [out, keys, spareKeys, positions] }),
      ),
    );
  },
});
