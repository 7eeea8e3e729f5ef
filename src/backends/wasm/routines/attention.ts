// Flash attention: a tile of queries goes through the keys tile by tile, and keeps a running softmax of each row.

import type { DType } from "../../../base/dtype.js";
import { bufferParameter } from "../../../codegen/low/builder.js";
import {
  add,
  apply,
  BOOL,
  call,
  cast,
  constant,
  INT32,
  load,
  mul,
  pointer,
  sub,
  typeOf,
  variable,
  where,
} from "../../../codegen/low/expressions.js";
import type { Buffer, Subroutine, Variable } from "../../../codegen/low/ir.js";
import { fold } from "../../../codegen/simd/lower/accumulator.js";
import { at } from "../../../codegen/simd/lower/search.js";
import type { AttentionAttributes } from "../../../composites/attention.js";
import type { Signature } from "../../../device/routine.js";
import { attentionsOf, headWidthsOf, layoutOf } from "../../attention.js";
import { addScaledRows, GEMV_MAX_ROWS, takeDots } from "./gemv.js";
import { counting, cyclesOf, exp, Heads, Hull, masked, passing } from "./heads.js";
import { FACTOR, integer, pieceAt, piecesOf, type Real, realOf, unravel, type WasmRoutine } from "./routine.js";
import { asMatrix, from, PITCH, procedure, swapped, TILE_COLUMNS, TILE_ROWS, Tiles, tileSizes } from "./tiles.js";

/**
 * `(scores, mask, sums, state, start, end, columns, width, scale)` takes in one row of a tile of scores, of which those
 * from `start` to `end` count. It leaves their weights, and rescales the row's sums. The state is the greatest score so
 * far, and the total weight.
 */
function softmaxStep(real: Real, maskDtype: DType | undefined): Subroutine {
  const [scores, mask, sums, state] = ["scores", "mask", "sums", "state"].map((name) =>
    bufferParameter(name, real, true),
  );
  const span = ["start", "end"].map((name) => variable(name, INT32));
  const [columns, width, scale] = [integer("columns"), integer("width"), variable("scale", typeOf(real))];
  return procedure("softmax_step", [scores, mask, sums, state, ...span, columns, width, scale], (b) => {
    const tiles = new Tiles(b, real);
    const { lanes, vector } = tiles;
    const [before, tops] = [b.let("before", load(at(state, 0))), b.mutable("tops", constant(-Infinity, vector))];
    tiles.across(columns, (column) => {
      const [given, masks] = [scores, mask].map((line) => load(at(line, column), lanes));
      const score = b.let(
        "score",
        masked(mul(given, scale), b.let("keys", counting(column, lanes)), span, masks, maskDtype),
      );
      b.store(at(scores, column), score);
      b.assign(tops, apply("max", score, tops));
    });
    const top = b.let("top", apply("max", before, call(fold("max", vector), tops)));
    const shift = b.let("shift", where(apply("eq", top, -Infinity), 0, top));
    const totals = b.mutable("totals", constant(0, vector));
    tiles.across(columns, (column) => {
      const weights = b.let("weights", exp(sub(load(at(scores, column), lanes), shift)));
      b.store(at(scores, column), weights);
      b.assign(totals, add(totals, weights));
    });
    const total = b.mutable("total", call(fold("add", vector), totals));
    b.if(apply("ne", before, -Infinity), () => {
      const decay = b.let("decay", apply("exp", sub(before, shift)));
      b.assign(total, add(total, mul(load(at(state, 1)), decay)));
      tiles.scale(sums, 0, width, decay);
    });
    b.store(at(state, 0), top);
    b.store(at(state, 1), total);
  });
}

/** `isFew` is for so few queries, as in decoding, that the products are GEMVs. */
function attend(
  tiles: Tiles,
  isFew: boolean,
  buffers: readonly Buffer[],
  s: Record<string, Variable>,
  item: Variable,
): void {
  const { b, real } = tiles;
  const [queries, scores, masks, sums] = ["query_tile", "scores", "masks", "sums"].map((name) => tiles.tile(name));
  const [panels, states] = [tiles.panels("panels"), b.allocate("states", real, 2 * TILE_ROWS)];
  const [batch, head, block] = unravel(
    b,
    item,
    ["batch", "head", "block"],
    [s.heads, b.let("blocks", piecesOf(s.queries, s.tile_rows))],
  );
  const [top, keyHead] = [
    b.let("top", mul(block, s.tile_rows)),
    b.let("shared_head", apply("quotient", head, s.group)),
  ];
  const [rows, heads] = [b.let("rows", pieceAt(top, s.tile_rows, s.queries)), new Heads(buffers, s, batch)];
  const eachRow = (write: (row: Variable) => void): void => b.for(integer("row"), { end: rows }, write);
  const stateOf = (row: Variable, field: number) => at(states, add(mul(row, 2), field));

  tiles.copy(asMatrix(queries), heads.rows("query", head, top), rows, s.key_width);
  tiles.clear(asMatrix(sums), rows, s.value_width);
  const hull = new Hull(b, s.keys);
  eachRow((row) => {
    b.store(stateOf(row, 0), -Infinity);
    hull.include(heads.span(b, head, add(top, row)));
  });
  // Tiles and lanes start at the same keys for any rows, so sums are grouped alike on any number of threads.
  b.for(
    integer("first"),
    { start: apply("and", hull.start, -TILE_COLUMNS), end: hull.end, step: TILE_COLUMNS },
    (first) => {
      const columns = b.let("columns", pieceAt(first, TILE_COLUMNS, hull.end));
      const [keys, values] = [swapped(heads.rows("key", keyHead, first)), heads.rows("value", keyHead, first)];
      if (isFew) takeDots(tiles, asMatrix(scores), asMatrix(queries), keys, [rows, s.key_width, columns]);
      else {
        tiles.pack(panels, keys, s.key_width, columns);
        tiles.multiply(scores, asMatrix(queries), panels, [rows, s.key_width, columns]);
      }
      if (heads.dtypeOf("mask"))
        tiles.copy(asMatrix(masks), from(heads.rows("mask", head, top), 0, first), rows, columns);
      eachRow((row) => {
        const span = heads.span(b, head, add(top, row)).map((edge) => sub(edge, cast(first, "int32")));
        const lines = [scores, masks, sums].map((tile) => pointer(tile, mul(row, PITCH)));
        const operands = [pointer(states, mul(row, 2)), ...span, columns, s.value_width, cast(FACTOR, real)];
        b.call(softmaxStep(real, heads.dtypeOf("mask")), ...lines, ...operands);
      });
      if (isFew) addScaledRows(tiles, asMatrix(sums), asMatrix(scores), values, [rows, columns, s.value_width]);
      else {
        tiles.pack(panels, values, columns, s.value_width);
        tiles.multiply(sums, asMatrix(scores), panels, [rows, columns, s.value_width], constant(1, BOOL));
      }
    },
  );

  eachRow((row) => {
    const greatest = b.let("greatest", load(stateOf(row, 0)));
    const total = b.let("total", where(apply("eq", greatest, -Infinity), 1, load(stateOf(row, 1))));
    const { buffer, index } = heads.rows("logSumExp", head, add(top, row)).start;
    tiles.scale(sums, row, s.value_width, b.let("share", apply("div", 1, total)));
    b.store({ buffer, index }, add(greatest, apply("log", total)));
  });
  tiles.copy(heads.rows("out", head, top), asMatrix(sums), rows, s.value_width);
}

export function attention(signature: Signature<AttentionAttributes>): WasmRoutine<AttentionAttributes> | undefined {
  if (signature.attributes.dropout > 0 || !headWidthsOf(signature, TILE_COLUMNS)) return undefined;
  return {
    layout: layoutOf(signature),
    run(runner, call) {
      for (const work of attentionsOf(call)) {
        const { dtype, query, key, value, mask, spans, out, logSumExp, batch, heads, queries } = work;
        const [rows] = tileSizes(batch * heads, queries, 1, runner.threads);
        const isFew = queries <= GEMV_MAX_ROWS;
        const tensors = { query, key, value, mask, spans, out, logSumExp };
        const { variant, buffers, memories, sizes } = passing(work, tensors, { tile_rows: rows });
        runner.run(
          {
            name: `attention ${isFew} ${variant}`,
            buffers,
            sizes: Object.keys(sizes),
            write: (b, s, item) => attend(new Tiles(b, realOf(dtype)), isFew, buffers, s, item),
          },
          {
            buffers: memories,
            sizes,
            factor: work.scale,
            items: batch * heads * Math.ceil(queries / rows),
            cycles: cyclesOf(work),
          },
        );
      }
    },
  };
}
