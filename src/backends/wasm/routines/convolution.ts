// Convolution as a product whose left operand, the windows, exists only tile by tile. Its rows are the places of the
// result, over the whole batch, and its columns are the taps, each with the channels of a group.

import { range } from "../../../base/arrays.js";
import { type DType, isFloat } from "../../../base/dtype.js";
import { type Builder, bufferParameter } from "../../../codegen/low/builder.js";
import {
  add,
  allOf,
  apply,
  BOOL,
  constant,
  INT64,
  load,
  mul,
  pointer,
  sub,
  type Value,
  where,
} from "../../../codegen/low/expressions.js";
import type { Buffer, Expression, Variable } from "../../../codegen/low/ir.js";
import { at } from "../../../codegen/simd/lower/search.js";
import { type ConvolutionAttributes, channelsLast } from "../../../composites/convolution.js";
import { inGivenOrder, type LaidOut, type Signature } from "../../../device/routine.js";
import * as S from "../../../sizes/index.js";
import { integer, pieceAt, piecesOf, realOf, type Source, unravel, type WasmRoutine } from "./routine.js";
import {
  asMatrix,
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
const DEPTHWISE_COLUMNS = 32;
/** Copying an element of a window takes as long as so many multiplications. */
const WINDOW_COST = 8;

const dot = (a: readonly Expression[], b: readonly Expression[]): Expression =>
  a.map((x, i) => mul(x, b[i])).reduce(add);

const matrix = (buffer: Buffer, start: Expression, rowStride: Value, columnStride: Value): Matrix => ({
  start: pointer(buffer, start),
  rowStride,
  columnStride,
});

/** Goes through `count` positions from `first` on, in runs that cross no multiple of `period`. `done` precede a run. */
function inRuns(
  b: Builder,
  name: string,
  [first, count, period]: readonly Expression[],
  write: (done: Variable, length: Variable) => void,
): void {
  const done = b.mutable(`${name}_done`, constant(0, INT64));
  b.while(apply("lt", done, count), () => {
    const rest = sub(period, apply("remainder", add(first, done), period));
    const length = b.let(`${name}_length`, apply("min", rest, sub(count, done)));
    write(done, length);
    b.assign(done, add(done, length));
  });
}

/** Writes the code for one tile of the result, whose columns are channels. */
class ResultTile {
  readonly #sums: Buffer;
  readonly #windows: Buffer;
  readonly #group: Variable;
  /** The first place and the first channel, and how many there are of each. */
  readonly #top: Variable;
  readonly #output: Variable;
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
    const counts = [piecesOf(s.outputs, s.tile_columns), piecesOf(s.places, s.tile_rows)];
    const [group, across, down] = unravel(b, item, ["group", "tile_column", "tile_row"], counts);
    const leftmost = b.let("leftmost", mul(across, s.tile_columns));
    [this.#sums, this.#windows, this.#group] = [tiles.tile("sums"), tiles.tile("windows"), group];
    this.#top = b.let("top", mul(down, s.tile_rows));
    this.#output = b.let("output", add(mul(group, s.outputs), leftmost));
    this.#rows = b.let("rows", pieceAt(this.#top, s.tile_rows, s.places));
    this.#columns = b.let("columns", pieceAt(leftmost, s.tile_columns, s.outputs));
  }

  start(bias: Buffer | undefined): void {
    const { tiles, s } = this;
    const biases = bias && from(matrix(bias, s.bias_offset, 0, s.bias_step), 0, this.#output);
    if (biases) tiles.copy(asMatrix(this.#sums), biases, this.#rows, this.#columns);
    else tiles.clear(asMatrix(this.#sums), this.#rows, this.#columns);
  }

  addProducts(): void {
    const { tiles, s } = this;
    const { b } = tiles;
    const panels = tiles.panels("panels");
    b.for(integer("first"), { end: s.depth, step: TILE_COLUMNS }, (first) => {
      const steps = b.let("steps", pieceAt(first, TILE_COLUMNS, s.depth));
      inRuns(b, "tap", [first, steps, s.channels], (done, length) => {
        const [tap, channel] = unravel(b, add(first, done), ["tap", "channel"], [s.channels]);
        const taps = this.#locate(tap);
        tiles.pack(panels, from(this.#weightsAt(taps), channel, 0), length, this.#columns, done);
        this.#gather(from(asMatrix(this.#windows), 0, done), taps, add(mul(this.#group, s.channels), channel), length);
      });
      tiles.multiply(this.#sums, this.#windows, panels, [this.#rows, steps, this.#columns], constant(1, BOOL));
    });
  }

  /** For one group, in which each channel of the result has that of the input alone. */
  addDepthwise(): void {
    const { b, lanes } = this.tiles;
    const factors = this.tiles.tile("factors", 1);
    b.for(integer("tap"), { end: this.s.depth }, (tap) => {
      const taps = this.#locate(tap);
      this.tiles.copy(asMatrix(factors), this.#weightsAt(taps), 1, this.#columns);
      this.#gather(asMatrix(this.#windows), taps, this.#output, this.#columns);
      b.for(integer("row"), { end: this.#rows }, (row) =>
        this.tiles.across(this.#columns, (column) => {
          const [window, sum] = [this.#windows, this.#sums].map((tile) => at(tile, add(mul(row, PITCH), column)));
          b.store(sum, apply("fma", load(window, lanes), load(at(factors, column), lanes), load(sum, lanes)));
        }),
      );
    });
  }

  finish(): void {
    const { tiles, s } = this;
    const { b } = tiles;
    inRuns(b, "image", [this.#top, this.#rows, s.area], (done, length) => {
      const [image, place] = unravel(b, add(this.#top, done), ["image", "place"], [s.area]);
      const whole = matrix(this.buffers.out, mul(image, s.out_batch), s.out_place, s.out_channel);
      const [target, source] = [from(whole, place, this.#output), from(asMatrix(this.#sums), done, 0)];
      b.if(
        apply("eq", s.out_channel, 1),
        () => tiles.copy(target, source, length, this.#columns),
        () => tiles.copy(swapped(target), swapped(source), this.#columns, length),
      );
    });
  }

  /** One of the sizes that each spatial dimension has. */
  #byAxis(name: string): Variable[] {
    return range(this.rank).map((axis) => this.s[`${name}${axis}`]);
  }

  #locate(tap: Expression): Variable[] {
    const names = range(this.rank).map((axis) => `tap${axis}`);
    return unravel(this.tiles.b, tap, names, this.#byAxis("taps").slice(1));
  }

  /** By the input's channel and the tile's column. */
  #weightsAt(taps: readonly Expression[]): Matrix {
    const { s } = this;
    const start = add(s.weight_offset, dot(taps, this.#byAxis("weight_step")));
    return from(matrix(this.buffers.weight, start, s.weight_channel, s.weight_output), 0, this.#output);
  }

  /** Fills `target` with what one tap sees of `count` channels, from `channel` on. */
  #gather(target: Matrix, taps: readonly Expression[], channel: Expression, count: Expression): void {
    const { tiles, s } = this;
    const [{ b }, last] = [tiles, this.rank - 1];
    const [counts, strides, sizes, steps] = ["count", "stride", "size", "x_step"].map((name) => this.#byAxis(name));
    inRuns(b, "line", [this.#top, this.#rows, counts[last]], (done, length) => {
      const names = ["image", ...taps.map((_, axis) => `place${axis}`)];
      const [image, ...places] = unravel(b, add(this.#top, done), names, counts);
      const pixel = places.map((place, axis) => {
        const padded = add(mul(place, strides[axis]), mul(taps[axis], s[`dilation${axis}`]));
        return b.let(`pixel${axis}`, sub(padded, s[`margin${axis}`]));
      });
      const bounds = range(last).flatMap((axis) => [
        apply("le", 0, pixel[axis]),
        apply("lt", pixel[axis], sizes[axis]),
      ]);
      const placesBefore = (edge: Value): Expression =>
        apply("min", piecesOf(apply("max", sub(edge, pixel[last]), 0), strides[last]), length);
      const start = b.let("start", placesBefore(0));
      const end = b.let("end", where(allOf(...bounds) ?? constant(1, BOOL), placesBefore(sizes[last]), start));
      const first = add(add(s.x_offset, mul(image, s.x_batch)), dot(pixel, steps));
      const line = matrix(this.buffers.x, first, mul(steps[last], strides[last]), s.x_channel);
      tiles.clear(from(target, done, 0), start, count);
      tiles.copy(from(target, add(done, start), 0), from(line, start, channel), sub(end, start), count);
      tiles.clear(from(target, add(done, end), 0), sub(length, end), count);
    });
  }
}

interface Variant {
  readonly dtype: DType;
  readonly rank: number;
  readonly hasBias: boolean;
  readonly isDepthwise: boolean;
}

function sourceOf({ dtype, rank, hasBias, isDepthwise }: Variant, sizes: readonly string[]): Source {
  const buffers = ["out", "x", "weight", ...(hasBias ? ["bias"] : [])].map((name) =>
    bufferParameter(name, dtype, name === "out"),
  );
  const [out, x, weight, bias] = buffers;
  const write: Source["write"] = (b, s, item) => {
    const tile = new ResultTile(new Tiles(b, realOf(dtype)), { out, x, weight }, s, rank, item);
    tile.start(bias);
    if (isDepthwise) tile.addDepthwise();
    else tile.addProducts();
    tile.finish();
  };
  return { name: `convolution ${dtype} ${rank} ${hasBias} ${isDepthwise}`, buffers, sizes, write };
}

const sizeOf = (shape: readonly number[]): number => S.product(shape) as number;

const FORWARD: WasmRoutine<Attributes> = {
  run(runner, { operands, results, attributes }) {
    const { slidings, layout } = attributes;
    const [x, weight, bias] = operands.map((tensor, i) => inGivenOrder(tensor, layout?.operands[i]));
    const out = inGivenOrder(results[0], layout?.results[0]);
    const isDepthwise = weight.shape[1] === 1 && out.shape[1] === attributes.groups;
    const [groups, area, depth] = [
      isDepthwise ? 1 : attributes.groups,
      sizeOf(out.shape.slice(2)),
      sizeOf(weight.shape.slice(1)),
    ];
    const [places, outputs] = [out.shape[0] * area, out.shape[1] / groups];
    const [rows, columns] = tileSizes(
      groups,
      places,
      outputs,
      runner.threads,
      isDepthwise ? DEPTHWISE_COLUMNS : undefined,
    );
    // biome-ignore format: a list
    const sizes: Record<string, number> = {
      places, area, depth, outputs, channels: weight.shape[1], tile_rows: rows, tile_columns: columns,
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
      sourceOf({ dtype: x.dtype, rank: slidings.length, hasBias: bias !== undefined, isDepthwise }, Object.keys(sizes)),
      {
        buffers: [...results, ...operands].map(({ memory }) => memory),
        sizes,
        items: groups * Math.ceil(places / rows) * Math.ceil(outputs / columns),
        cycles: (groups * places * products * (depth + 2)) / PRODUCTS_PER_CYCLE,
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
