// The gradients of attention, which compute the weights again tile by tile. A first job notes some facts about each
// query. In the second, an item is a tile of queries, for their gradient, or one of keys, for theirs and the values'.
// So no two threads add to one element.

import { type DType, isHalf } from "../../../base/dtype.js";
import { type Builder, bufferParameter } from "../../../codegen/low/builder.js";
import {
  add,
  apply,
  BOOL,
  call,
  cast,
  constant,
  load,
  mul,
  pointer,
  splat,
  sub,
  typeOf,
  variable,
  where,
} from "../../../codegen/low/expressions.js";
import type { Buffer, Expression, Subroutine, Variable } from "../../../codegen/low/ir.js";
import { fold } from "../../../codegen/simd/lower/accumulator.js";
import { at } from "../../../codegen/simd/lower/search.js";
import type { Signature } from "../../../device/routine.js";
import {
  type AttentionBackward,
  type AttentionBackwardAttributes,
  attentionBackwardsOf,
  forwardOf,
  headWidthsOf,
} from "../../attention.js";
import { counting, cyclesOf, elementOf, exp, Heads, Hull, masked, passing } from "./heads.js";
import { FACTOR, integer, pieceAt, piecesOf, type Real, type Runner, unravel, type WasmRoutine } from "./routine.js";
import { asMatrix, from, PITCH, procedure, swapped, TILE_COLUMNS, Tiles } from "./tiles.js";

/** Seven tiles of float64 must fit a thread's scratch memory. */
const ROWS = 60;
/** Above this a logsumexp is so coarse, as under a very low bias, that the weights which it gives don't add up to 1. */
const COARSE = 1024;

/** What a tile's rows are. Its columns are the other. */
type Side = "queries" | "keys";

/**
 * Each has an element for each query. A weight is `exp(score - shift) * share`, a `dot` is that of the output and its
 * cotangent, and the last two are the span.
 */
const factsOf = (real: Real): Buffer[] => [
  ...["shifts", "shares", "dots"].map((name) => bufferParameter(name, real, true)),
  ...["starts", "ends"].map((name) => bufferParameter(name, "int32", true)),
];

/**
 * `(scores, slopes, mask, ...facts, key, columns, scale)` turns a row of scores into weights, and the weights' slopes into
 * those of the unscaled scores. The facts and `key` are those of the first column.
 */
function slopeStep(real: Real, side: Side, maskDtype: DType | undefined): Subroutine {
  const [scores, slopes, mask] = ["scores", "slopes", "mask"].map((name) => bufferParameter(name, real, true));
  const [facts, key, columns, scale] = [
    factsOf(real),
    integer("key"),
    integer("columns"),
    variable("scale", typeOf(real)),
  ];
  return procedure(`slopes_of_${side}`, [scores, slopes, mask, ...facts, key, columns, scale], (b) => {
    const tiles = new Tiles(b, real);
    const { lanes } = tiles;
    tiles.across(columns, (column) => {
      const read = (buffer: Buffer) => load(at(buffer, column), lanes);
      const [shift, share, dot, ...span] = facts.map((fact) =>
        side === "keys" ? read(fact) : splat(load(at(fact, 0)), lanes),
      );
      const keys = b.let(
        "keys",
        side === "keys" ? splat(cast(key, "int32"), lanes) : counting(add(key, column), lanes),
      );
      const weights = b.let(
        "weights",
        mul(exp(sub(masked(mul(read(scores), scale), keys, span, read(mask), maskDtype), shift)), share),
      );
      b.store(at(scores, column), weights);
      b.store(at(slopes, column), mul(mul(weights, sub(read(slopes), dot)), scale));
    });
  });
}

const TILES = ["own", "ownSlopes", "scores", "slopes", "masks", "firstSums", "secondSums"] as const;
type Room = Record<(typeof TILES)[number] | "panels", Buffer>;

function roomOf(tiles: Tiles): Room {
  return {
    ...Object.fromEntries(TILES.map((name) => [name, tiles.tile(name, ROWS)])),
    panels: tiles.panels("panels"),
  } as Room;
}

/** Writes the code for one item. */
class Item {
  readonly #b: Builder;
  readonly #heads: Heads;
  readonly #head: Variable;
  readonly #top: Variable;
  readonly #rows: Variable;
  readonly #facts: Buffer[];

  constructor(
    readonly tiles: Tiles,
    readonly room: Room,
    buffers: readonly Buffer[],
    readonly s: Record<string, Variable>,
    readonly side: Side,
    position: Expression,
  ) {
    const { b } = tiles;
    const counts = [side === "keys" ? apply("quotient", s.heads, s.group) : s.heads, piecesOf(s[side], ROWS)];
    const [batch, head, block] = unravel(b, position, ["batch", "head", "block"], counts);
    [this.#b, this.#heads, this.#head, this.#facts] = [b, new Heads(buffers, s, batch), head, factsOf(tiles.real)];
    this.#top = b.let("top", mul(block, ROWS));
    this.#rows = b.let("rows", pieceAt(this.#top, ROWS, s[side]));
  }

  /** For a tile of queries. */
  noteFacts(): void {
    const [b, heads, head, { tiles, room, s }] = [this.#b, this.#heads, this.#head, this];
    const [shifts, shares, dots, starts, ends] = this.#facts;
    const isCoarse = b.mutable("is_coarse", constant(0, BOOL));
    const eachRow = (write: (row: Variable, place: Variable) => void): void =>
      b.for(integer("row"), { end: this.#rows }, (row) =>
        write(row, b.let("place", this.#placeOf(head, add(this.#top, row)))),
      );
    eachRow((row, place) => {
      const query = b.let("position", add(this.#top, row));
      const dot = b.mutable("dot", constant(0, typeOf(tiles.real)));
      b.for(integer("feature"), { end: s.value_width }, (feature) => {
        const [slope, output] = ["cotangent", "out"].map((name) =>
          elementOf(from(heads.rows(name, head, query), 0, feature)),
        );
        b.assign(dot, add(dot, mul(slope, output)));
      });
      const sum = b.let("sum", elementOf(heads.rows("logSumExp", head, query)));
      const shift = b.let("shift", where(apply("eq", sum, -Infinity), 0, sum));
      const span = heads.span(b, head, query);
      for (const [i, value] of [shift, 1, dot, ...span].entries())
        b.store(at([shifts, shares, dots, starts, ends][i], place), value);
      b.assign(isCoarse, apply("or", isCoarse, apply("lt", COARSE, apply("abs", shift))));
    });
    b.if(isCoarse, () => {
      const totals = b.allocate("totals", tiles.real, ROWS);
      eachRow((row) => b.store(at(totals, row), 0));
      this.#eachTile(() =>
        eachRow((row) => {
          const total = b.mutable("total", constant(0, tiles.vector));
          tiles.across(integer("columns"), (column) =>
            b.assign(total, add(total, load(at(room.scores, add(mul(row, PITCH), column)), tiles.lanes))),
          );
          b.store(at(totals, row), call(fold("add", tiles.vector), total), "add");
        }),
      );
      eachRow((row, place) => {
        const total = b.let("total", load(at(totals, row)));
        b.store(at(shares, place), where(apply("eq", total, 0), 0, apply("div", 1, total)));
      });
    });
  }

  addUpGradients(): void {
    const [heads, rows, { tiles, room, s }] = [this.#heads, this.#rows, this];
    const products = [
      {
        result: this.side === "keys" ? "dKey" : "dQuery",
        sums: room.firstSums,
        left: room.slopes,
        right: this.#theirs[0],
        width: s.key_width,
      },
      { result: "dValue", sums: room.secondSums, left: room.scores, right: "cotangent", width: s.value_width },
    ].filter(({ result }, i) => heads.dtypeOf(result) && (i === 0 || this.side === "keys"));
    for (const { sums, width } of products) tiles.clear(asMatrix(sums), rows, width);
    this.#eachTile((other, leftmost, columns) => {
      for (const { sums, left, right, width } of products) {
        tiles.pack(room.panels, heads.rows(right, other, leftmost), columns, width);
        tiles.multiply(sums, asMatrix(left), room.panels, [rows, columns, width], constant(1, BOOL));
      }
    });
    for (const { result, sums, width } of products)
      tiles.copy(heads.rows(result, this.#head, this.#top), asMatrix(sums), rows, width);
  }

  /** The tensors of the columns that make scores, and the slopes of weights. */
  get #theirs(): string[] {
    return this.side === "keys" ? ["query", "cotangent"] : ["key", "value"];
  }

  /** Where the facts of a query are. */
  #placeOf(head: Expression, query: Expression): Expression {
    return add(mul(add(mul(this.#heads.batch, this.s.heads), head), this.s.queries), query);
  }

  #hullOf(head: Expression, first: Expression, count: Expression): Hull {
    const hull = new Hull(this.#b, this.s.keys);
    this.#b.for(integer("spanned"), { end: count }, (i) => {
      const place = this.#b.let("spanned_place", this.#placeOf(head, add(first, i)));
      hull.include(this.#facts.slice(-2).map((edges) => load(at(edges, place))));
    });
    return hull;
  }

  /** Goes through the tiles in which any score counts, and leaves the weights and slopes of each for `use`. */
  #eachTile(use: (other: Variable, leftmost: Variable, columns: Variable) => void): void {
    const [b, head, top, rows, { tiles, room, s }] = [this.#b, this.#head, this.#top, this.#rows, this];
    const ofKeys = this.side === "keys";
    const [first, second] = ofKeys ? ["key", "value"] : ["query", "cotangent"];
    tiles.copy(asMatrix(room.own), this.#heads.rows(first, head, top), rows, s.key_width);
    tiles.copy(asMatrix(room.ownSlopes), this.#heads.rows(second, head, top), rows, s.value_width);
    const { start, end } = ofKeys ? { start: 0, end: s.queries } : this.#hullOf(head, top, rows);
    b.for(integer("member"), { end: ofKeys ? s.group : 1 }, (member) => {
      const other = b.let("other", ofKeys ? add(mul(head, s.group), member) : apply("quotient", head, s.group));
      b.for(integer("leftmost"), { start, end, step: TILE_COLUMNS }, (leftmost) => {
        const columns = b.let("columns", pieceAt(leftmost, TILE_COLUMNS, end));
        const hull = ofKeys ? this.#hullOf(other, leftmost, columns) : undefined;
        b.if(hull && apply("and", apply("lt", hull.start, add(top, rows)), apply("lt", top, hull.end)), () => {
          this.#differentiate(other, leftmost, columns);
          use(other, leftmost, columns);
        });
      });
    });
  }

  #differentiate(other: Variable, leftmost: Variable, columns: Variable): void {
    const [b, heads, top, rows, { tiles, room, s, side }] = [this.#b, this.#heads, this.#top, this.#rows, this];
    const products = [
      [room.scores, room.own, s.key_width],
      [room.slopes, room.ownSlopes, s.value_width],
    ] as const;
    for (const [i, [product, own, width]] of products.entries()) {
      tiles.pack(room.panels, swapped(heads.rows(this.#theirs[i], other, leftmost)), width, columns);
      tiles.multiply(product, asMatrix(own), room.panels, [rows, width, columns]);
    }
    if (heads.dtypeOf("mask")) {
      const whole = side === "keys" ? swapped(heads.rows("mask", other, 0)) : heads.rows("mask", this.#head, 0);
      tiles.copy(asMatrix(room.masks), from(whole, top, leftmost), rows, columns);
    }
    b.for(integer("weighed"), { end: rows }, (row) => {
      const [place, key] =
        side === "keys"
          ? [this.#placeOf(other, leftmost), add(top, row)]
          : [this.#placeOf(this.#head, add(top, row)), leftmost];
      const lines = [room.scores, room.slopes, room.masks].map((tile) => pointer(tile, mul(row, PITCH)));
      const facts = this.#facts.map((fact) => pointer(fact, place));
      b.call(
        slopeStep(tiles.real, side, heads.dtypeOf("mask")),
        ...lines,
        ...facts,
        key,
        columns,
        cast(FACTOR, tiles.real),
      );
    });
  }
}

function differentiate(runner: Runner, work: AttentionBackward): void {
  const { query, key, value, mask, spans, cotangent, out, logSumExp, batch, heads, queries } = work;
  const [[dQuery, dKey, dValue], real] = [work.gradients, work.dtype as Real];
  const queryTiles = batch * heads * Math.ceil(queries / ROWS);
  const [queryItems, keyItems] = [
    dQuery ? queryTiles : 0,
    dKey || dValue ? batch * work.keyHeads * Math.ceil(work.keys / ROWS) : 0,
  ];
  const tensors = { query, key, value, mask, spans, cotangent, out, logSumExp, dQuery, dKey, dValue };
  const { variant, buffers, memories, sizes } = passing(work, tensors, { query_items: queryItems });
  const [facts, factBytes] = [factsOf(real), 8 * batch * heads * queries];

  runner.withScratch(facts.length * factBytes, (lent) => {
    const parts = facts.map((_, i) => lent.part(i * factBytes, factBytes));
    const job = (
      name: string,
      items: number,
      cycles: number,
      write: (b: Builder, s: Record<string, Variable>, item: Variable) => void,
    ) =>
      runner.run(
        { name: `${name} ${variant}`, buffers: [...buffers, ...facts], sizes: Object.keys(sizes), write },
        { buffers: [...memories, ...parts], sizes, factor: work.scale, items, cycles },
      );
    job("attention's facts", queryTiles, 4 * batch * heads * queries * work.valueWidth, (b, s, item) => {
      const tiles = new Tiles(b, real);
      new Item(tiles, roomOf(tiles), buffers, s, "queries", item).noteFacts();
    });
    job("attention's gradients", queryItems + keyItems, 3.5 * cyclesOf(work), (b, s, item) => {
      const tiles = new Tiles(b, real);
      const room = roomOf(tiles);
      const of = (side: Side, position: Expression) => () =>
        new Item(tiles, room, buffers, s, side, position).addUpGradients();
      b.if(apply("lt", item, s.query_items), of("queries", item), of("keys", sub(item, s.query_items)));
    });
  });
}

const BACKWARD: WasmRoutine<AttentionBackwardAttributes> = {
  run(runner, call) {
    for (const work of attentionBackwardsOf(call)) differentiate(runner, work);
  },
};

export function attentionBackward(signature: Signature<AttentionBackwardAttributes>) {
  const { dropout, wanted } = signature.attributes;
  if (isHalf(signature.operands[0].dtype) || dropout > 0 || wanted[3]) return undefined;
  return headWidthsOf(forwardOf(signature), TILE_COLUMNS) && BACKWARD;
}
