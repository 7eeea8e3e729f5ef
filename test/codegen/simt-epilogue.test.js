// An epilogue that is lowered for a GPU routine's threads leaves what its kernel leaves.

import assert from "node:assert/strict";
import { test } from "node:test";
import { cpu } from "../../dist/backends/cpu/device-node.js";
import { TARGET } from "../../dist/backends/cuda/target.js";
import { bytesPerElement } from "../../dist/base/dtype.js";
import { checkSubroutine } from "../../dist/codegen/low/check.js";
import { lowerEpilogue } from "../../dist/codegen/simt/epilogue.js";
import { defaultStream } from "../../dist/device/stream.js";
import * as torch from "../../dist/index.js";
import { launchOf, runOn, smallNumbers } from "../backends/cases/compare.js";
import { planOf } from "../support/plans.js";
import { Elements, Pointer } from "./simt/memory.js";
import { threadOf } from "./simt/thread.js";

const [ROWS, COLUMNS, UNROLL] = [42, 24, 4];

/** Of a product, and of tensors with a value for each column, for each row and for each element. */
const EPILOGUES = {
  "a residual": (y, _, __, all) => y.add(all).relu(),
  "a norm": (y, columns, _, all) => y.sub(columns).mul(columns.float().abs()).to(y.dtype).add(all),
  "a factor for each row": (y, columns, rows) => y.mul(rows).add(columns),
  "two results": (y, columns, _, all) => [y.add(columns), y.add(columns).gt(all)],
};

/** Each thread has a column, and rows that lie apart. The last rows leave some of its vectors empty. */
function simulate(kernel, schedule, arrays, scalars, source) {
  const { width } = schedule;
  const lowered = lowerEpilogue(kernel, schedule, TARGET);
  checkSubroutine(lowered);
  const start = threadOf(lowered);
  const pointerTo = (buffer, data) => new Pointer(new Elements(buffer, data));
  const [result, apart] = [arrays[source].data.slice(), Math.ceil(ROWS / UNROLL)];
  // The routine does not store a result that the epilogue overwrites.
  if (kernel.buffers[source].written) arrays[source].data.fill(0);
  const given = [...kernel.buffers.map((buffer, i) => pointerTo(buffer, arrays[i].data)), ...scalars.map(BigInt)];
  for (let first = 0; first < apart; first++)
    for (let column = 0; column < COLUMNS; column += width) {
      const rows = Array.from({ length: UNROLL }, (_, i) => first + i * apart);
      const places = rows.map((row) => (row < ROWS ? (row * COLUMNS + column) / width : -1));
      const elements = places.flatMap((place) =>
        Array.from({ length: width }, (_, i) => result[place * width + i] ?? 0),
      );
      const own = [pointerTo({ dtype: "int32" }, places), BigInt(column), pointerTo(kernel.buffers[source], elements)];
      assert.ok(start({}, ...given, ...own).next().done);
    }
  return arrays;
}

for (const [name, finish] of Object.entries(EPILOGUES))
  for (const dtype of ["bfloat16", "float32"])
    test(`${name} in ${dtype}`, () => {
      const shapes = [[ROWS, 64], [64, COLUMNS], [COLUMNS], [ROWS, 1], [ROWS, COLUMNS]];
      const operands = shapes.map((shape) => torch.zeros(shape, { dtype, device: "cpu" }));
      const { steps } = planOf((a, b, ...others) => finish(a.matmul(b), ...others), ...operands);
      const { epilogue, results } = steps.find(({ action }) => action.epilogue).action;
      const { kernel, buffers, scalars } = epilogue;
      const arrays = () => kernel.buffers.map((buffer, i) => smallNumbers(buffer.dtype, ROWS * COLUMNS, 1000 * i));
      const expected = runOn(cpu.javascript, arrays(), (backend, memories) =>
        backend.compile([kernel], defaultStream)[0](launchOf(memories, { scalars, rows: ROWS * COLUMNS })),
      );
      const source = buffers.indexOf(results[0].buffer);
      const width = TARGET.vectorBytes / bytesPerElement(dtype);
      const multiples = kernel.scalars.flatMap((scalar, i) => (scalars[i] % width === 0 ? scalar.name : []));
      for (const sharesColumn of kernel.axes.length > 1 ? [false, true] : [false]) {
        const schedule = { width, unroll: UNROLL, source: kernel.buffers[source].name, sharesColumn, multiples };
        assert.deepEqual(simulate(kernel, schedule, arrays(), scalars, source), expected);
      }
    });
