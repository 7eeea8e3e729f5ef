// Convolution as a product of the weights, which are read where they lie, and the windows, which exist only panel by
// panel. Its rows are a group's outputs, its steps that group's channels at each tap, and its columns the places of the
// result, over the whole batch.

import { pick, range } from "../../../base/arrays.js";
import { type DType, isFloat } from "../../../base/dtype.js";
import { bufferParameter } from "../../../codegen/low/builder.js";
import {
  add,
  allOf,
  apply,
  BOOL,
  cast,
  constant,
  extract,
  INT64,
  intrinsic,
  iota,
  load,
  mul,
  pointer,
  shuffle,
  splat,
  sub,
  type Value,
  where,
} from "../../../codegen/low/expressions.js";
import type { Buffer, Expression, Variable } from "../../../codegen/low/ir.js";
import { at } from "../../../codegen/simd/lower/search.js";
import { type ConvolutionAttributes, channelsLast } from "../../../composites/convolution.js";
import { inGivenOrder, type LaidOut, type Signature, type Strided } from "../../../device/routine.js";
import * as S from "../../../sizes/index.js";
import { integer, pieceAt, piecesOf, realOf, type Source, unravel, type WasmRoutine } from "./routine.js";
import {
  asMatrix,
  BLOCK,
  from,
  type Matrix,
  PITCH,
  PRODUCTS_PER_CYCLE,
  swapped,
  TILE_COLUMNS,
  Tiles,
  tileSizes,
} from "./tiles.js";

type Attributes = LaidOut<ConvolutionAttributes>;

/** With no more multiplications than this, the decomposition is as fast, and fuses with its neighbours. */
const TINY_CONVOLUTION = 2 ** 10;
/** The channels in a tile of a depthwise convolution, which passes over it once for each tap. */
const DEPTHWISE_ROWS = 32;
/** Copying an element of a window takes as long as so many multiplications. */
const WINDOW_COST = 8;

const dot = (a: readonly Expression[], b: readonly Expression[]): Expression =>
  a.map((x, i) => mul(x, b[i])).reduce(add);

const isAny = (mask: Expression): Expression => intrinsic({ name: "any" }, BOOL, mask);

const matrix = (buffer: Buffer, start: Expression, rowStride: Value, columnStride: Value): Matrix => ({
  start: pointer(buffer, start),
  rowStride,
  columnStride,
});

/** Takes the vector that one channel, counted from the first, gives the places from `column` on. */
type Sink = (channel: Variable, column: Expression, window: Expression) => void;

/** Writes the code for one tile of the result. */
class ResultTile {
  readonly #sums: Buffer;
  /** For each place, the element of the input at which its window starts, and then that one's pixel along each axis. */
  readonly #corners: Buffer;
  readonly #group: Variable;
  /** The first output and the first place, and how many there are of each. */
  readonly #output: Variable;
  readonly #leftmost: Variable;
  readonly #rows: Variable;
  readonly #columns: Variable;

  constructor(
    readonly tiles: Tiles,
    readonly buffers: Record<"out" | "x" | "weight", Buffer>,
    readonly s: Record<string, Variable>,
    readonly rank: number,
    item: Variable,
  ) {
    const { b } = tiles;
    const counts = [piecesOf(s.outputs, s.tile_rows), piecesOf(s.places, s.tile_columns)];
    const [group, down, across] = unravel(b, item, ["group", "tile_row", "tile_column"], counts);
    const top = b.let("top", mul(down, s.tile_rows));
    [this.#sums, this.#group] = [tiles.tile("sums", BLOCK[0]), group];
    this.#corners = b.allocate("corners", "int32", (1 + rank) * PITCH, "scratch");
    this.#output = b.let("output", add(mul(group, s.outputs), top));
    this.#leftmost = b.let("leftmost", mul(across, s.tile_columns));
    this.#rows = b.let("rows", pieceAt(top, s.tile_rows, s.outputs));
    this.#columns = b.let("columns", pieceAt(this.#leftmost, s.tile_columns, s.places));
  }

  start(bias: Buffer | undefined): void {
    const { tiles, s } = this;
    const { b } = tiles;
    b.for(integer("row"), { end: this.#rows }, (row) => {
      const own = bias && load(at(bias, add(s.bias_offset, mul(add(this.#output, row), s.bias_step))));
      const biases = b.let("biases", own ? splat(own, tiles.lanes) : constant(0, tiles.vector));
      tiles.across(this.#wholeColumns, (column) => b.store(at(this.#sums, add(mul(row, PITCH), column)), biases));
    });
    b.for(integer("column"), { end: this.#wholeColumns }, (column) => {
      const names = ["image", ...range(this.rank).map((axis) => `place${axis}`)];
      const place = b.let("place", apply("min", add(this.#leftmost, column), sub(s.places, 1)));
      const [image, ...places] = unravel(b, place, names, this.#byAxis("count"));
      const pixel = places.map((own, axis) => sub(mul(own, s[`stride${axis}`]), s[`margin${axis}`]));
      for (const [line, value] of [add(mul(image, s.x_batch), dot(pixel, this.#byAxis("x_step"))), ...pixel].entries())
        b.store(at(this.#corners, add(column, line * PITCH)), cast(value, "int32"));
    });
  }

  /** A channel at a tap is the step `channel * channel_pitch + tap * tap_pitch`. Weights that lie so are `inPlace`. */
  addProducts(inPlace: boolean): void {
    const { tiles, s } = this;
    const [{ b }, depth, panels] = [tiles, mul(s.channels, s.taps), tiles.panels("panels")];
    const copied = inPlace ? undefined : asMatrix(tiles.tile("weights", BLOCK[0]));
    b.for(integer("first"), { end: depth, step: TILE_COLUMNS }, (first) => {
      const steps = b.let("steps", pieceAt(first, TILE_COLUMNS, depth));
      b.for(integer("tap"), { end: s.taps }, (tap) => {
        const before = b.let("before", sub(first, mul(tap, s.tap_pitch)));
        const channelAt = (step: Expression) =>
          apply("min", piecesOf(apply("max", step, 0), s.channel_pitch), s.channels);
        const channel = b.let("channel", channelAt(before));
        const count = b.let("count", sub(channelAt(add(before, steps)), channel));
        b.if(apply("lt", 0, count), () => {
          const [taps, step] = [this.#locate(tap), b.let("own_step", sub(mul(channel, s.channel_pitch), before))];
          if (copied) tiles.copy(from(copied, 0, step), from(this.#weightsAt(taps), 0, channel), this.#rows, count);
          this.#gather(taps, add(mul(this.#group, s.channels), channel), count, (done, column, window) => {
            const first = tiles.inPanels(steps, step, column);
            b.store(at(panels, add(first, mul(done, mul(s.channel_pitch, tiles.width)))), window);
          });
        });
      });
      const weights = copied ?? from({ ...this.#weightsAt([]), columnStride: 1 }, 0, first);
      tiles.multiply(this.#sums, weights, panels, [this.#rows, steps, this.#columns], constant(1, BOOL));
    });
  }

  /** For one group, in which each channel of the result has that of the input alone. */
  addDepthwise(): void {
    const { b, lanes } = this.tiles;
    const factors = this.tiles.tile("factors", 1);
    b.for(integer("tap"), { end: this.s.taps }, (tap) => {
      const taps = this.#locate(tap);
      this.tiles.copy(asMatrix(factors), swapped(this.#weightsAt(taps)), 1, this.#rows);
      this.#gather(taps, this.#output, this.#rows, (row, column, window) => {
        const sum = at(this.#sums, add(mul(row, PITCH), column));
        b.store(sum, apply("fma", window, splat(load(at(factors, row)), lanes), load(sum, lanes)));
      });
    });
  }

  finish(): void {
    const { tiles, s } = this;
    const [{ b }, done] = [tiles, tiles.b.mutable("done", constant(0, INT64))];
    b.while(apply("lt", done, this.#columns), () => {
      const [image, place] = unravel(b, add(this.#leftmost, done), ["image", "place"], [s.area]);
      const length = b.let("length", apply("min", sub(s.area, place), sub(this.#columns, done)));
      const whole = matrix(this.buffers.out, mul(image, s.out_batch), s.out_channel, s.out_place);
      tiles.unload(from(whole, this.#output, place), from(asMatrix(this.#sums), 0, done), this.#rows, length);
      b.assign(done, add(done, length));
    });
  }

  /** Those of whole panels. */
  get #wholeColumns(): Expression {
    return apply("and", add(this.#columns, this.tiles.width - 1), -this.tiles.width);
  }

  /** One of the sizes that each spatial dimension has. */
  #byAxis(name: string): Variable[] {
    return range(this.rank).map((axis) => this.s[`${name}${axis}`]);
  }

  #locate(tap: Expression): Variable[] {
    const names = range(this.rank).map((axis) => `tap${axis}`);
    return unravel(this.tiles.b, tap, names, this.#byAxis("taps").slice(1));
  }

  /** By the tile's row and the input's channel. */
  #weightsAt(taps: readonly Expression[]): Matrix {
    const { s } = this;
    const start = taps.reduce((sum, tap, axis) => add(sum, mul(tap, s[`weight_step${axis}`])), s.weight_offset);
    return from(matrix(this.buffers.weight, start, s.weight_output, s.weight_channel), this.#output, 0);
  }

  /** Hands `sink` what one tap sees of `count` channels from `channel` on. */
  #gather(taps: readonly Expression[], channel: Expression, count: Variable, sink: Sink): void {
    const [{ b, lanes }, { s }, { x }] = [this.tiles, this, this.buffers];
    const shifts = taps.map((tap, axis) => b.let(`shift${axis}`, mul(tap, s[`dilation${axis}`])));
    const origin = b.let(
      "origin",
      add(add(s.x_offset, mul(channel, s.x_channel)), dot(shifts, this.#byAxis("x_step"))),
    );
    this.tiles.across(this.#wholeColumns, (column) => {
      const moved = (line: number, shift: Expression): Expression =>
        add(load(at(this.#corners, add(column, line * PITCH)), lanes), cast(shift, "int32"));
      const bounds = shifts.flatMap((shift, axis) => {
        const pixel = b.let(`pixel${axis}`, moved(1 + axis, shift));
        return [apply("le", 0, pixel), apply("lt", pixel, cast(s[`size${axis}`], "int32"))];
      });
      const [isInside, offsets] = [
        b.let("is_inside", allOf(...bounds) as Expression),
        b.let("offsets", moved(0, origin)),
      ];
      const laneOf = (vector: Expression, lane: number) => b.let(`start${lane}`, cast(extract(vector, lane), "int64"));
      const eachChannel = (read: (line: Expression) => Expression): void =>
        b.for(integer("done"), { end: count }, (done) =>
          sink(done, column, where(isInside, read(mul(done, s.x_channel)), 0)),
        );
      // Lanes just beside the input are in the memory all the same.
      const asVector = (): void => {
        const start = laneOf(offsets, 0);
        eachChannel((line) => load(at(x, add(start, line)), lanes));
      };
      const byLanes = (): void => {
        const inside = b.let("inside", where(isInside, offsets, 0));
        const starts = range(lanes).map((lane) => laneOf(inside, lane));
        const loadsOf = (line: Expression) => starts.map((start) => load(at(x, add(start, line))));
        eachChannel((line) => shuffle(loadsOf(line), range(lanes)));
      };
      const areApart = isAny(apply("ne", sub(offsets, iota(offsets.type)), extract(offsets, 0)));
      b.if(apply("and", isAny(isInside), apply("not", areApart)), asVector, byLanes);
    });
  }
}

interface Variant {
  readonly dtype: DType;
  readonly rank: number;
  readonly hasBias: boolean;
  readonly method: "depthwise" | "weights in place" | "weights copied";
}

function sourceOf({ dtype, rank, hasBias, method }: Variant, sizes: readonly string[]): Source {
  const buffers = ["out", "x", "weight", ...(hasBias ? ["bias"] : [])].map((name) =>
    bufferParameter(name, dtype, name === "out"),
  );
  const [out, x, weight, bias] = buffers;
  const write: Source["write"] = (b, s, item) => {
    const tile = new ResultTile(new Tiles(b, realOf(dtype)), { out, x, weight }, s, rank, item);
    tile.start(bias);
    if (method === "depthwise") tile.addDepthwise();
    else tile.addProducts(method === "weights in place");
    tile.finish();
  };
  return { name: `convolution ${dtype} ${rank} ${hasBias} ${method}`, buffers, sizes, write };
}

/** Whether each output's weights lie without gaps, with the dimensions in `order`, and can be multiplied as they are. */
function liesInPlace({ dtype, shape, strides }: Strided, order: readonly number[]): boolean {
  const dense = S.contiguousStrides(pick(shape, order));
  return dtype === realOf(dtype) && order.every((dim, i) => dim === 0 || shape[dim] === 1 || strides[dim] === dense[i]);
}

const sizeOf = (shape: readonly number[]): number => S.product(shape) as number;

const FORWARD: WasmRoutine<Attributes> = {
  run(runner, { operands, results, attributes }) {
    const { slidings, layout } = attributes;
    const [x, weight, bias] = operands.map((tensor, i) => inGivenOrder(tensor, layout?.operands[i]));
    const out = inGivenOrder(results[0], layout?.results[0]);
    const isDepthwise = weight.shape[1] === 1 && out.shape[1] === attributes.groups;
    const [groups, area, channels] = [isDepthwise ? 1 : attributes.groups, sizeOf(out.shape.slice(2)), weight.shape[1]];
    const [places, outputs, taps] = [out.shape[0] * area, out.shape[1] / groups, sizeOf(weight.shape.slice(2))];
    const hasTapsLast = liesInPlace(weight, range(weight.shape.length));
    const inPlace = hasTapsLast || liesInPlace(weight, channelsLast(weight.shape.length));
    const method = isDepthwise ? "depthwise" : inPlace ? "weights in place" : "weights copied";
    const most = isDepthwise ? [DEPTHWISE_ROWS, BLOCK[1]] : BLOCK;
    const [rows, columns] = tileSizes(groups, outputs, places, runner.threads, most);
    // biome-ignore format: a list
    const sizes: Record<string, number> = {
      places, area, taps, outputs, channels, tile_rows: rows, tile_columns: columns,
      channel_pitch: hasTapsLast ? taps : 1, tap_pitch: hasTapsLast ? 1 : channels,
      x_offset: x.offset, x_batch: x.strides[0], x_channel: x.strides[1],
      weight_offset: weight.offset, weight_output: weight.strides[0], weight_channel: weight.strides[1],
      bias_offset: bias?.offset ?? 0, bias_step: bias?.strides[0] ?? 0,
      out_batch: area * out.shape[1], out_channel: layout?.results[0] ? 1 : area, out_place: layout?.results[0] ? out.shape[1] : 1,
    };
    for (const [axis, { taps, stride, dilation, margins }] of slidings.entries()) {
      const [size, count, x_step, weight_step] = [x.shape, out.shape, x.strides, weight.strides].map(
        (each) => each[2 + axis],
      );
      const own = { size, count, x_step, weight_step, taps, stride, dilation, margin: margins[0] };
      for (const [name, value] of Object.entries(own)) sizes[`${name}${axis}`] = value as number;
    }
    const products = isDepthwise ? outputs * WINDOW_COST : outputs + WINDOW_COST;
    runner.run(
      sourceOf({ dtype: x.dtype, rank: slidings.length, hasBias: bias !== undefined, method }, Object.keys(sizes)),
      {
        buffers: [...results, ...operands].map(({ memory }) => memory),
        sizes,
        items: groups * Math.ceil(outputs / rows) * Math.ceil(places / columns),
        cycles: (groups * places * products * (channels * taps + 2)) / PRODUCTS_PER_CYCLE,
      },
    );
  },
};

/** A result must lie as it is given, or with its channels last. */
export function convolution({ operands, results: [out], attributes: { isTransposed, layout } }: Signature<Attributes>) {
  const [weight, order] = [inGivenOrder(operands[1], layout?.operands[1]), layout?.results[0]];
  if (isTransposed || !isFloat(out.dtype) || (order && `${order}` !== `${channelsLast(order.length)}`))
    return undefined;
  return S.provesAtMost(S.product([...out.shape, ...weight.shape.slice(1)]), TINY_CONVOLUTION) ? undefined : FORWARD;
}
