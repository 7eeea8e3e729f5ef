// Matmuls, and grouped products whose offsets stay on the device.

import { UsageError } from "../../../base/errors.js";
import type { Call, Routine, Signature, Strided } from "../../../device/routine.js";
import type { Grouped } from "../../../primitives/index.js";
import { matmulOf, settled } from "../../calls.js";
import type { Gpu } from "../gpu.js";
import GROUPED from "../native/grouped.wgsl.js";
import MATMUL from "../native/matmul.wgsl.js";
import { type Factor, multiply, withAddends } from "./product.js";
import { type Queue, routineOf } from "./queue.js";

const SOURCES = { matmul: { name: "matmul", text: MATMUL }, grouped: { name: "grouped", text: GROUPED } };

/** A result with more rows than this may be far larger than it needs to be, so the count is worth a wait. */
const MOST_UNCOUNTED_ROWS = 4096;

function requireNarrow({ operands: [{ dtype }] }: Signature): void {
  if (dtype === "float64") throw new UsageError("webgpu has no float64, so it can't multiply matrices of that dtype");
}

function runMatmul(queue: Queue, call: Call): void {
  const { dtype, outDtype, batch, m, n, k, a, b, out, rows } = call.rows ? matmulOf(call) : settled(matmulOf(call));
  const factor = ({ memory, offset, batchStride }: typeof a, lines: number, line: number, depth: number): Factor => {
    return { dtype, memories: [memory], offset, strides: [batchStride, lines === 1 ? 0 : line, depth] };
  };
  multiply(queue, {
    source: SOURCES.matmul,
    batch,
    m,
    n,
    k,
    a: { ...factor(a, m, a.rowStride, a.columnStride), isAlongDepth: rows ? true : undefined },
    b: factor(b, n, b.columnStride, b.rowStride),
    out: [out],
    outDtype,
    addends: withAddends([], call.epilogue, n),
    mostTiles: rows && ((tile) => Math.ceil(m / tile)),
    buffers: { count: { memories: rows ? [rows.memory] : [] } },
    args: { count_offset: rows?.offset ?? 0 },
  });
}

export function matmul(signature: Signature, gpu: Gpu): Routine {
  requireNarrow(signature);
  return { ...routineOf(gpu, runMatmul), maxUncountedRows: MOST_UNCOUNTED_ROWS };
}

/** Runs of stacks that lie alike in their memory, and that one launch can bind beside three other buffers. */
function* launchesOf({ adapter }: Queue, stacks: readonly Strided[]): Generator<[first: number, own: Strided[]]> {
  const most = adapter.limits.maxStorageBuffersPerShaderStage - 3;
  const liesAs = ({ offset, strides }: Strided, other: Strided): boolean =>
    offset === other.offset && strides[1] === other.strides[1] && strides[2] === other.strides[2];
  for (let first = 0, end = 1; first < stacks.length; first = end++) {
    while (end < stacks.length && end - first < most && liesAs(stacks[end], stacks[first])) end++;
    yield [first, stacks.slice(first, end)];
  }
}

function runGrouped(queue: Queue, { operands, results, attributes }: Call<Grouped>): void {
  const [[left, offsets, right], isOuter] = [operands, results[0].shape.length === 3];
  const [stacks, { dtype }, [rows, width]] = [isOuter ? results : operands.slice(2), left, left.shape];
  const [average, n] = [Math.ceil(rows / attributes.groups), right.shape[right.shape.length - 1]];
  const ofRows = ({ memory, offset, strides: [pitch] }: Strided): Factor => {
    return {
      dtype,
      memories: [memory],
      offset,
      strides: isOuter ? [0, 1, pitch] : [0, pitch, 1],
      isAlongDepth: !isOuter,
    };
  };
  for (const [first, own] of launchesOf(queue, stacks)) {
    const [{ offset, strides }, memories] = [own[0], own.map(({ memory }) => memory)];
    const [groups, spacing] = stacks.length === 1 ? [attributes.groups, strides[0]] : [own.length, 0];
    multiply(queue, {
      source: SOURCES.grouped,
      batch: groups,
      m: isOuter ? width : average,
      n,
      k: isOuter ? average : width,
      a: ofRows(left),
      b: isOuter ? ofRows(right) : { dtype, memories, offset, strides: [spacing, strides[2], strides[1]] },
      out: isOuter ? memories : [results[0].memory],
      outDtype: dtype,
      addends: [],
      mostTiles: (tile) =>
        isOuter ? groups * Math.ceil(width / tile) : Math.min(rows, Math.floor((rows + groups * (tile - 1)) / tile)),
      constants: { IS_OUTER: isOuter },
      buffers: { offsets: { memories: [offsets.memory] } },
      args: { groups, first_group: offsets.offset + first, out_stride: spacing },
    });
  }
}

/** For `groupedMatmul` and `groupedOuter`. */
export function grouped(signature: Signature<Grouped>, gpu: Gpu): Routine {
  requireNarrow(signature);
  return { ...routineOf(gpu, runGrouped), maxUncountedRows: Infinity };
}
