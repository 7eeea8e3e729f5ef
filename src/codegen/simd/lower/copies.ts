// Subroutines that move blocks of memory: a tile into scratch memory, and a compaction's positions out to their buffer.

import { bytesPerElement, type DType } from "../../../base/dtype.js";
import { CACHE_LINE } from "../../../host/vector-units.js";
import { bufferParameter, subroutine } from "../../low/builder.js";
import {
  add,
  apply,
  BOOL,
  cast,
  constant,
  INT32,
  INT64,
  intrinsic,
  load,
  mul,
  pointer,
  sub,
  variable,
  where,
} from "../../low/expressions.js";
import type { Expression, Subroutine } from "../../low/ir.js";
import type { SimdTarget } from "../schedule.js";

const [AT, LINE] = [variable("at", INT64), variable("line", INT64)];

/** The greatest multiple of `factor` up to `count`. */
const roundedDown = (count: Expression, factor: number): Expression => sub(count, apply("remainder", count, factor));

/** `(tile, source, stride, lines, length)` makes each line of `source` a column of `tile`, whose lines are `pitch` apart. */
export function stageTile(dtype: DType, pitch: number, { vectorBytes }: SimdTarget): Subroutine {
  const side = vectorBytes / Math.max(4, bytesPerElement(dtype));
  const [tile, source] = [bufferParameter("tile", dtype, true), bufferParameter("source", dtype)];
  const [stride, lines, length] = ["stride", "lines", "length"].map((name) => variable(name, INT64));
  const [to, from] = [add(mul(AT, pitch), LINE), add(mul(LINE, stride), AT)];
  return subroutine(`stage_${dtype}_at_${pitch}`, [tile, source, stride, lines, length], undefined, (b) => {
    const wholeLines = b.let("whole_lines", roundedDown(lines, side));
    const wholeLength = b.let("whole_length", roundedDown(length, side));
    const square = [pointer(tile, to), constant(pitch, INT64), pointer(source, from), stride];
    b.for(LINE, { end: wholeLines, step: side }, () =>
      b.for(AT, { end: wholeLength, step: side }, () => b.intrinsic({ name: "transpose", side }, ...square)),
    );
    b.for(LINE, { end: lines }, () =>
      b.for(AT, { start: where(apply("lt", LINE, wholeLines), wholeLength, 0), end: length }, () =>
        b.store({ buffer: tile, index: to }, load({ buffer: source, index: from })),
      ),
    );
  });
}

/** `(target, source, count)` copies int64s. If it `canStream`, it is also told whether to stream whole lines of the cache. */
export function append(lanes: number, canStream: boolean): Subroutine {
  const [target, source] = [bufferParameter("target", "int64", true), bufferParameter("source", "int64")];
  const [count, streams] = [variable("count", INT64), variable("streams", BOOL)];
  const [to, from, line] = [{ buffer: target, index: AT }, { buffer: source, index: AT }, CACHE_LINE / 8];
  const parameters = [target, source, count, ...(canStream ? [streams] : [])];
  return subroutine(`${canStream ? "stream" : "append"}_positions_by_${lanes}`, parameters, undefined, (b) => {
    const misaligned = intrinsic({ name: "untilAligned", length: line }, INT32, pointer(target));
    const start = b.let("start", apply("min", cast(misaligned, "int64"), count));
    const end = b.let("end", add(start, roundedDown(sub(count, start), line)));
    b.for(AT, { end: start }, () => b.store(to, load(from)));
    b.for(AT, { start, end, step: lanes }, () => {
      if (canStream) b.intrinsic({ name: "stream" }, pointer(target, AT), load(from, lanes), streams);
      else b.store(to, load(from, lanes));
    });
    b.for(AT, { start: end, end: count }, () => b.store(to, load(from)));
  });
}
