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
  mul,
  pointer,
  sub,
  where,
} from "../../../codegen/low/expressions.js";
import type { Buffer, Expression, Variable } from "../../../codegen/low/ir.js";
import type { ConvolutionAttributes } from "../../../composites/convolution.js";
import { inGivenOrder, type LaidOut, type Signature } from "../../../device/routine.js";
import * as S from "../../../sizes/index.js";
import { integer, pieceAt, piecesOf, realOf, type Source, unravel, type WasmRoutine } from "./routine.js";
import { asMatrix, from, type Matrix, PRODUCTS_PER_CYCLE, swapped, TILE_COLUMNS, Tiles, tileSizes } from "./tiles.js";

type Attributes = LaidOut<ConvolutionAttributes>;
type Sizes = Record<string, Variable>;

/** With no more multiplications than this, the decomposition is as fast, and fuses with its neighbours. */
const TINY_CONVOLUTION = 2 ** 10;
/** With fewer channels in a group, as in a depthwise convolution, most of a tile's work would be wasted. */
const LEAST_GROUP = 4;

/** One of the sizes that each spatial dimension has. */
const byAxis = (s: Sizes, name: string, rank: number): Variable[] => range(rank).map((axis) => s[`${name}${axis}`]);

const dot = (a: readonly Expression[], b: readonly Expression[]): Expression =>
  a.map((x, i) => mul(x, b[i])).reduce(add);

/** Goes through `count` positions from `first` on, in runs that cross no multiple of `period`. `done` precede a run. */
function inRuns(
  b: Builder,
  name: string,
  [first, count, period]: readonly Expression[],
  write: (done: Variable, length: Variable) => void,
): void {
  const done = b.mutable(`${name}_done`, constant(0, INT64));
  b.while(apply("lt", done, count), () => {
    const length = b.let(
      `${name}_length`,
      pieceAt(done, sub(period, apply("remainder", add(first, done), period)), count),
    );
    write(done, length);
    b.assign(done, add(done, length));
  });
}

/** Fills `target` with what one tap sees of some channels, from the place `top` on. `x` starts at the first of those. */
function gather(
  tiles: Tiles,
  s: Sizes,
  target: Matrix,
  x: Matrix,
  taps: readonly Expression[],
  [top, rows, channels]: readonly Expression[],
): void {
  const { b } = tiles;
  const last = taps.length - 1;
  const [counts, strides, sizes, dilations, margins, steps] = [
    "count",
    "stride",
    "size",
    "dilation",
    "margin",
    "x_step",
  ].map((name) => byAxis(s, name, taps.length));
  inRuns(b, "line", [top, rows, counts[last]], (done, length) => {
    const [image, ...places] = unravel(
      b,
      b.let("place", add(top, done)),
      ["image", ...taps.map((_, axis) => `place${axis}`)],
      counts,
    );
    const at = places.map((place, axis) =>
      b.let(`at${axis}`, sub(add(mul(place, strides[axis]), mul(taps[axis], dilations[axis])), margins[axis])),
    );
    const isInside = allOf(
      ...at.slice(0, last).flatMap((each, axis) => [apply("le", 0, each), apply("lt", each, sizes[axis])]),
    );
    const before = (edge: Expression | number) =>
      apply("min", piecesOf(apply("max", sub(edge, at[last]), 0), strides[last]), length);
    const start = b.let("start", before(0));
    const end = b.let("end", isInside ? where(isInside, before(sizes[last]), start) : before(sizes[last]));
    const line = pointer(x.start.buffer, add(add(x.start.index, mul(image, s.x_batch)), dot(at, steps)));
    tiles.clear(from(target, done, 0), start, channels);
    tiles.copy(from(target, add(done, start), 0), from({ ...x, start: line }, start, 0), sub(end, start), channels);
    tiles.clear(from(target, add(done, end), 0), sub(length, end), channels);
  });
}

function sourceOf(dtype: DType, rank: number, hasBias: boolean, sizes: readonly string[]): Source {
  const out = bufferParameter("out", dtype, true);
  const [x, weight, bias] = ["x", "weight", "bias"].map((name) => bufferParameter(name, dtype));

  function write(b: Builder, s: Sizes, item: Variable): void {
    const tiles = new Tiles(b, realOf(dtype));
    const [sums, windows, panels] = [tiles.tile("sums"), tiles.tile("windows"), tiles.panels("panels")];
    const counts = [
      b.let("across_outputs", piecesOf(s.outputs, s.tile_columns)),
      b.let("down_places", piecesOf(s.places, s.tile_rows)),
    ];
    const [group, across, down] = unravel(b, item, ["group", "tile_column", "tile_row"], counts);
    const [top, leftmost] = [b.let("top", mul(down, s.tile_rows)), b.let("leftmost", mul(across, s.tile_columns))];
    const [rows, columns] = [
      b.let("rows", pieceAt(top, s.tile_rows, s.places)),
      b.let("columns", pieceAt(leftmost, s.tile_columns, s.outputs)),
    ];
    const output = b.let("output", add(mul(group, s.outputs), leftmost));
    const matrix = (
      buffer: Buffer,
      start: Expression,
      rowStride: Expression | number,
      columnStride: Expression,
    ): Matrix => ({
      start: pointer(buffer, start),
      rowStride,
      columnStride,
    });

    if (hasBias)
      tiles.copy(asMatrix(sums), from(matrix(bias, s.bias_offset, 0, s.bias_step), 0, output), rows, columns);
    else tiles.clear(asMatrix(sums), rows, columns);
    b.for(integer("first"), { end: s.depth, step: TILE_COLUMNS }, (first) => {
      const steps = b.let("steps", pieceAt(first, TILE_COLUMNS, s.depth));
      inRuns(b, "tap", [first, steps, s.channels], (done, length) => {
        const names = [...range(rank).map((axis) => `tap${axis}`), "channel"];
        const position = unravel(b, b.let("step", add(first, done)), names, [
          ...byAxis(s, "taps", rank).slice(1),
          s.channels,
        ]);
        const [taps, channel] = [position.slice(0, rank), position[rank]];
        const weights = matrix(
          weight,
          add(s.weight_offset, dot(taps, byAxis(s, "weight_step", rank))),
          s.weight_channel,
          s.weight_output,
        );
        tiles.pack(panels, from(weights, channel, output), length, columns, done);
        const images = matrix(x, s.x_offset, mul(s[`x_step${rank - 1}`], s[`stride${rank - 1}`]), s.x_channel);
        gather(
          tiles,
          s,
          from(asMatrix(windows), 0, done),
          from(images, 0, add(mul(group, s.channels), channel)),
          taps,
          [top, rows, length],
        );
      });
      tiles.multiply(sums, windows, panels, [rows, steps, columns], constant(1, BOOL));
    });
    inRuns(b, "image", [top, rows, s.area], (done, length) => {
      const [image, place] = unravel(b, b.let("flat", add(top, done)), ["image", "place"], [s.area]);
      const [target, source] = [
        from(matrix(out, mul(image, s.out_batch), s.out_place, s.out_channel), place, output),
        from(asMatrix(sums), done, 0),
      ];
      b.if(
        apply("eq", s.out_channel, 1),
        () => tiles.copy(target, source, length, columns),
        () => tiles.copy(swapped(target), swapped(source), columns, length),
      );
    });
  }
  return {
    name: `convolution ${dtype} ${rank} ${hasBias}`,
    buffers: [out, x, weight, ...(hasBias ? [bias] : [])],
    sizes,
    write,
  };
}

const FORWARD: WasmRoutine<Attributes> = {
  run(runner, { operands, results, attributes: { groups, slidings, layout } }) {
    const [x, weight, bias] = operands.map((tensor, i) => inGivenOrder(tensor, layout?.operands[i]));
    const out = inGivenOrder(results[0], layout?.results[0]);
    const [[area, depth], outputs] = [
      [out.shape.slice(2), weight.shape.slice(1)].map((shape) => S.product(shape) as number),
      out.shape[1] / groups,
    ];
    const places = out.shape[0] * area;
    const [rows, columns] = tileSizes(groups, places, outputs, runner.threads);
    // biome-ignore format: a list
    const sizes: Record<string, number> = {
      places, area, depth, outputs, channels: weight.shape[1], tile_rows: rows, tile_columns: columns,
      x_offset: x.offset, x_batch: x.strides[0], x_channel: x.strides[1],
      weight_offset: weight.offset, weight_output: weight.strides[0], weight_channel: weight.strides[1],
      bias_offset: bias?.offset ?? 0, bias_step: bias?.strides[0] ?? 0,
      out_batch: area * out.shape[1], out_channel: layout?.results[0] ? 1 : area, out_place: layout?.results[0] ? out.shape[1] : 1,
    };
    for (const [axis, { taps, stride, dilation, margins }] of slidings.entries()) {
      const ofTensors = { size: x.shape, count: out.shape, x_step: x.strides, weight_step: weight.strides };
      for (const [name, values] of Object.entries(ofTensors)) sizes[`${name}${axis}`] = values[2 + axis];
      for (const [name, value] of Object.entries({ taps, stride, dilation, margin: margins[0] }))
        sizes[`${name}${axis}`] = value as number;
    }
    runner.run(sourceOf(x.dtype, slidings.length, bias !== undefined, Object.keys(sizes)), {
      buffers: [...results, ...operands].map(({ memory }) => memory),
      sizes,
      items: groups * Math.ceil(places / rows) * Math.ceil(outputs / columns),
      cycles: (groups * places * (outputs + 8) * (depth + 2)) / PRODUCTS_PER_CYCLE,
    });
  },
};

/** A result must lie as it is given, or with its channels last. */
export function convolution({ operands, results: [out], attributes }: Signature<Attributes>) {
  const { isTransposed, groups, layout } = attributes;
  const weight = inGivenOrder(operands[1], layout?.operands[1]);
  const order = layout?.results[0];
  if (isTransposed || !isFloat(out.dtype)) return undefined;
  if (order?.some((dim, i) => dim !== (i === 0 ? 0 : i === order.length - 1 ? 1 : i + 1))) return undefined;
  if (groups > 1 && S.provesAtMost(weight.shape[0], groups * (LEAST_GROUP - 1))) return undefined;
  return S.provesAtMost(S.product([...out.shape, ...weight.shape.slice(1)]), TINY_CONVOLUTION) ? undefined : FORWARD;
}
