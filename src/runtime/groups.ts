// A grouped product as one matmul for each group. The host reads the offsets, and hands each group's rows to the
// backend's `matmul`, whose result is that group's part of the whole.

import { bytesPerElement } from "../base/dtype.js";
import { bytesOf } from "../base/elements.js";
import { counters } from "../base/metrics.js";
import type { Backend, Memory } from "../device/backend.js";
import type { Call, Routine, Strided } from "../device/routine.js";
import type { Stream } from "../device/stream.js";
import type { Grouped } from "../primitives/index.js";
import type { ActionOf, BufferId } from "../schedule/plan.js";
import { contiguousStrides, type Shape } from "../sizes/index.js";
import type { RunState } from "./actions.js";
import type { Running } from "./drivers.js";

/** The operands of one group's matmul, and the element of a result at which its product starts. */
type GroupMatmul = [a: Strided, b: Strided, out: Memory, start: number];

interface Form {
  shapes(operands: readonly Shape[]): [a: Shape, b: Shape];
  matmul(call: Call, group: number, first: number, count: number): GroupMatmul | undefined;
}

function rowsOf({ dtype, memory, offset, shape, strides }: Strided, first: number, count: number): Strided {
  return { dtype, memory, offset: offset + first * strides[0], shape: [1, count, shape[1]], strides: [0, ...strides] };
}

function transposed({ dtype, memory, offset, shape, strides }: Strided): Strided {
  return { dtype, memory, offset, shape: [1, shape[2], shape[1]], strides: [0, strides[2], strides[1]] };
}

function matrixOf({ dtype, memory, offset, shape, strides }: Strided, at: number): Strided {
  return { dtype, memory, offset: offset + at * strides[0], shape: shape.with(0, 1), strides };
}

const FORMS: Readonly<Record<string, Form | undefined>> = {
  groupedMatmul: {
    shapes: ([rows, , stack]) => [[1, ...rows], stack.with(0, 1)],
    matmul({ operands, results: [out] }, group, first, count) {
      if (count === 0) return undefined;
      const matrix = operands.length > 3 ? operands[2 + group] : matrixOf(operands[2], group);
      return [rowsOf(operands[0], first, count), matrix, out.memory, first * out.shape[1]];
    },
  },
  groupedOuter: {
    shapes: ([left, , right]) => [
      [1, left[1], left[0]],
      [1, ...right],
    ],
    matmul({ operands: [left, , right], results }, group, first, count) {
      const [out, start] = results.length > 1 ? [results[group], 0] : [results[0], group * results[0].strides[0]];
      return [transposed(rowsOf(left, first, count)), rowsOf(right, first, count), out.memory, start];
    },
  },
};

/** Whether `backend` can run the operation `name` group by group. */
export const runsByGroups = (backend: Pick<Backend, "partOf">, name: string): boolean =>
  FORMS[name] !== undefined && backend.partOf !== undefined;

/** Stands for the routine of a backend that has none. */
export const DECLINES_ALL: Routine = { maxUncountedRows: Infinity, accepts: () => false, run() {} };

export class GroupByGroup {
  readonly #form: Form;
  readonly #backend: Backend;
  readonly #matmul: Routine;
  readonly #buffer: BufferId;
  readonly #offsets: BigInt64Array;

  constructor({ name, operands, attributes }: ActionOf<"call">, backend: Backend, stream: Stream) {
    const [{ dtype }] = operands;
    this.#buffer = operands[1].buffer;
    this.#form = FORMS[name] as Form;
    this.#backend = backend;
    this.#offsets = new BigInt64Array((attributes as Grouped).groups + 1);
    const [a, b] = this.#form.shapes(operands.map(({ shape }) => shape));
    const like = (shape: Shape) => ({ dtype, buffer: 0, shape, strides: contiguousStrides(shape) });
    const planned = { operands: [like(a), like(b)], results: [like(a.with(2, b[2]))], attributes: undefined };
    this.#matmul = backend.routine("matmul", planned) as Routine;
    // A device with a queue has routines of its own for most calls.
    if (backend.synchronous) this.#matmul.prepare?.(stream, planned);
  }

  /** The products of one routing share their offsets, which a run waits for once. */
  *run(call: Call, { tables }: RunState, then: () => void): Running<void> {
    const [backend, { memory }, target] = [this.#backend, call.operands[1], bytesOf(this.#offsets)];
    let offsets = tables.get(this.#buffer);
    if (!offsets) {
      if (backend.synchronous) backend.read(memory, 0, target);
      else yield { kind: "read", backend, memory, target, toMark: false };
      offsets = Array.from(this.#offsets, Number);
      tables.set(this.#buffer, offsets);
    }
    for (let group = 0; group + 1 < offsets.length; group++) {
      const matmul = this.#form.matmul(call, group, offsets[group], offsets[group + 1] - offsets[group]);
      if (matmul) this.#multiply(call, ...matmul);
    }
    then();
  }

  #multiply({ stream }: Call, ...[a, b, out, start]: GroupMatmul): void {
    const [{ dtype }, m, n] = [a, a.shape[1], b.shape[2]];
    const bytes = bytesPerElement(dtype);
    const memory = this.#backend.partOf?.(out, start * bytes, m * n * bytes) as Memory;
    const result = { dtype, memory, offset: 0, shape: [1, m, n], strides: [0, n, 1] };
    this.#matmul.run({ stream, operands: [a, b], results: [result], attributes: undefined });
    counters.kernelLaunches++;
  }
}
