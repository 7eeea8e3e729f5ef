// Factorizations and triangular systems, for float32 and float64. All take the arguments of native/linalg/batch.h.

import { bytesPerElement } from "../../../base/dtype.js";
import type { HostMemory } from "../../../device/memory/host.js";
import type { Call } from "../../../device/routine.js";
import { addressOf, SCRATCH_BYTES, startOf } from "../call.js";
import CHOLESKY from "../native/linalg/cholesky.c.js";
import EIGENPAIRS from "../native/linalg/eigenpairs.c.js";
import LQ from "../native/linalg/lq.c.js";
import LU from "../native/linalg/lu.c.js";
import SINGULAR_TRIPLES from "../native/linalg/singular-triples.c.js";
import SOLVE_LOWER from "../native/linalg/solve-lower.c.js";
import { type NativeRoutine, vectorTemplate } from "./routine.js";

/** From so many cycles on, a call in the background is worth another thread. */
const LONG_CALL = 2 ** 20;
/** The nanoseconds that the decompositions take as JavaScript: for each step of a loop, and for each element in it. */
const [STEP_COST, ELEMENT_COST] = [10_000, 5];
/** A bound on what a routine takes beside its matrices: so many more rows, bytes for each row, and bytes to align. */
const [SPARE_ROWS, BYTES_PER_ROW, SLACK_BYTES] = [3, 256, 1024];
/** What native/linalg/rotations.h takes for each row of vectors. */
const NOTE_BYTES = 16 * 68 + 4;

interface Method<Attributes> {
  readonly source: string;
  /** How many copies of the matrix it works on, beside one for each matrix of singular vectors or eigenvectors. */
  readonly copies: number;
  /** How many times the decomposition goes over all rows. */
  readonly sweeps?: number;
  option?(attributes: Attributes): boolean;
}

/** The sizes are those of the last operand. */
function sizesOf({ operands }: Call) {
  const { shape } = operands[operands.length - 1];
  const [rows, columns] = shape.slice(-2);
  return { batch: shape.slice(0, -2).reduce((a, b) => a * b, 1), rows, columns };
}

function routine<Attributes>({ source, copies, sweeps = 1, option }: Method<Attributes>) {
  const template = vectorTemplate("linalg", source);
  const native: NativeRoutine<Attributes> = {
    template,
    cost(call) {
      const { batch, rows, columns } = sizesOf(call);
      return (
        sweeps *
        call.operands[0].shape.slice(-2).reduce((a, b) => Math.min(a, b)) *
        (STEP_COST + batch * rows * columns * ELEMENT_COST)
      );
    },
    run(queue, call) {
      const { batch, rows, columns } = sizesOf(call);
      const tensors = [...call.operands, ...call.results];
      const { dtype } = tensors[0];
      const bases = sweeps > 1 ? call.results.length - 1 : 0;
      const rowBytes = (Math.ceil(columns / 16) | 1) * 16 * bytesPerElement(dtype);
      const bytes =
        ((copies + bases) * rows + SPARE_ROWS) * rowBytes + rows * (BYTES_PER_ROW + bases * NOTE_BYTES) + SLACK_BYTES;
      const cycles = sweeps * rows * (100 + (columns * Math.min(rows, columns)) / 8);
      const symbol = queue.instantiate(template, dtype);
      const invoke = (workspace?: HostMemory): void => {
        const flag = Number(option?.(call.attributes) ?? false);
        const values = [
          batch,
          rows,
          columns,
          flag,
          cycles,
          workspace ? addressOf(workspace) : 0,
          ...tensors.map(startOf),
        ];
        queue.arguments.set(values);
        queue.invoke(symbol, values.length, batch * cycles >= LONG_CALL);
      };
      if (batch > 1 && bytes <= SCRATCH_BYTES / 2) invoke();
      else queue.withScratch(bytes, invoke);
    },
  };
  return () => native;
}

const withVectors = ({ vectors }: { vectors: boolean }): boolean => vectors;

export const LINALG_ROUTINES = {
  solveLower: routine({ source: SOLVE_LOWER, copies: 0, option: ({ unit }: { unit: boolean }) => unit }),
  cholesky: routine({ source: CHOLESKY, copies: 1 }),
  lu: routine({ source: LU, copies: 1, option: ({ pivoting }: { pivoting: boolean }) => pivoting }),
  lq: routine({ source: LQ, copies: 1 }),
  eigenpairs: routine({ source: EIGENPAIRS, copies: 1, sweeps: 10, option: withVectors }),
  singularTriples: routine({ source: SINGULAR_TRIPLES, copies: 2, sweeps: 10, option: withVectors }),
};
