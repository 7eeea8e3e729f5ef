// Matmuls, each by the function that suits its shape and strides.

import { bytesPerElement, type DType, isHalf } from "../../../base/dtype.js";
import { roundUp } from "../../../base/numbers.js";
import type { Derivation } from "../../../device/memory/derived.js";
import type { HostMemory } from "../../../device/memory/host.js";
import type { Call, Fragment, Signature } from "../../../device/routine.js";
import { estimate } from "../../../ir/node.js";
import { type Matmul, type Matrices, matmulOf, settled } from "../../calls.js";
import type { Template } from "../backend.js";
import { addressOf } from "../call.js";
import type { NativeSymbol } from "../linker.js";
import GEMM from "../native/gemm.c.js";
import GEMV_AXPY from "../native/gemv-axpy.c.js";
import GEMV_DOT from "../native/gemv-dot.c.js";
import PROLOGUE from "../native/prologue.c.js";
import type { NativeQueue } from "../queue.js";
import { type NativeRoutine, vectorTemplate, WIDEST_PANEL_BYTES } from "./routine.js";

/** From so many multiplications on, a matmul in the background is worth another thread. */
const LONG_MATMUL = 2 ** 22;
/** In JavaScript, packing the other operand takes as long as multiplying this many rows by it. */
const PACKING_ROWS = 4;
/** The most rows of `a` that a GEMV is for. */
const GEMV_MAX_ROWS = 8;

/** As in native/prologue.c. */
const MOST_ROWS_WITH_PROLOGUE = 64;
/** The arguments that `read_gemm` reads. */
const OPERAND_COUNT = 13;
/** Kept panels have whole vectors of lines, on any vector unit. */
const MOST_LANES = 16;
/** Panels are kept only where packing them again would take a noticeable share of the time. */
const [LEAST_KEPT, MOST_ROWS_FOR_KEPT] = [2 ** 14, 2048];

const gemmUnit = vectorTemplate("gemm", GEMM);
const gemvDotUnit = vectorTemplate("gemv_dot", GEMV_DOT);
const gemvAxpyUnit = vectorTemplate("gemv_axpy", GEMV_AXPY);
const prologueUnit = vectorTemplate("matmul_with_prologue", PROLOGUE);

/** For a settled matmul. */
function templateFor({ m, n, a, b }: Matmul): Template {
  if (m > GEMV_MAX_ROWS) return gemmUnit;
  if (b.rowStride === 1 && a.columnStride === 1 && (b.columnStride !== 1 || n === 1)) return gemvDotUnit;
  return b.columnStride === 1 ? gemvAxpyUnit : gemmUnit;
}

const symbolFor = (queue: NativeQueue, work: Matmul) => queue.instantiate(templateFor(work), work.dtype, work.outDtype);

function passMatrices(values: Float64Array, first: number, matrices: Matrices, dtype: DType): void {
  values[first] = addressOf(matrices.memory as HostMemory) + matrices.offset * bytesPerElement(dtype);
  values[first + 1] = matrices.batchStride;
  values[first + 2] = matrices.rowStride;
  values[first + 3] = matrices.columnStride;
}

/** `out` is an address. */
function passOperands({ arguments: values }: NativeQueue, work: Matmul, out: number): void {
  values[0] = work.batch;
  values[1] = work.m;
  values[2] = work.n;
  values[3] = work.k;
  passMatrices(values, 4, work.a, work.dtype);
  passMatrices(values, 8, work.b, work.dtype);
  values[12] = out;
}

const linesOf = ({ k }: Matmul): number => roundUp(k, MOST_LANES);

/** GEMM's panels of all of `b`, if they may be kept. Those of 16-bit floats are not, since they would be twice as large. */
function panelsOf(queue: NativeQueue, symbol: NativeSymbol, work: Matmul): Derivation<HostMemory> | undefined {
  const { dtype, batch, m, n, k, b } = work;
  if (isHalf(dtype) || n * k < LEAST_KEPT || m > MOST_ROWS_FOR_KEPT || (batch > 1 && b.batchStride !== 0))
    return undefined;
  return {
    source: b.memory,
    key: `panels ${dtype} ${b.offset} ${k} ${n} ${b.rowStride} ${b.columnStride}`,
    bytes: linesOf(work) * roundUp(n * bytesPerElement(dtype), WIDEST_PANEL_BYTES),
    fill(panels) {
      passOperands(queue, work, 0);
      queue.arguments.set([addressOf(panels), linesOf(work)], OPERAND_COUNT);
      queue.invoke(symbol, OPERAND_COUNT + 2, true);
    },
  };
}

/** It takes a `b` that is all of the prologue's elements, stored by columns. */
function tryWithPrologue(queue: NativeQueue, call: Call, prologue: Fragment): boolean {
  const work = settled(matmulOf(call));
  const { dtype, outDtype, m, n, k, b } = work;
  const { buffers, scalars, rows } = prologue.launch;
  const isWhole = b.offset === 0 && b.rowStride === 1 && b.columnStride === k && n * k === rows;
  const target = prologue.kernel.buffers.findIndex(({ written }) => written);
  if (!isWhole || buffers[target] !== b.memory || m > MOST_ROWS_WITH_PROLOGUE || rows === 0) return false;
  const { address } = symbolFor(queue, work);
  if (address === 0n || !queue.isCompiled(prologue)) return false;
  passOperands(queue, work, addressOf(work.out as HostMemory));
  queue.arguments.set([Number(address), target, buffers.length + scalars.length], OPERAND_COUNT);
  const count = queue.passFragment(prologue, OPERAND_COUNT + 3);
  if (m > 0) queue.invoke(queue.instantiate(prologueUnit, dtype, outDtype), count, m * rows >= LONG_MATMUL);
  return true;
}

export const matmul = ({ results: [{ shape }] }: Signature): NativeRoutine => ({
  likely: estimate(shape[1]) > GEMV_MAX_ROWS && shape[2] !== 1 ? gemmUnit : undefined,
  maxUncountedRows: Infinity,
  cost(call) {
    const { batch, m, n, k } = settled(matmulOf(call));
    return m === 0 ? 0 : batch * (m + PACKING_ROWS) * n * k;
  },
  tryWithPrologue,
  symbol: (queue, call) => symbolFor(queue, settled(matmulOf(call))),
  run(queue, call) {
    const work = settled(matmulOf(call));
    if (work.m === 0) return;
    const symbol = symbolFor(queue, work);
    const isGemm = templateFor(work) === gemmUnit;
    const multiply = (panels?: HostMemory): void => {
      let count = OPERAND_COUNT;
      if (isGemm) {
        queue.arguments[count] = panels ? addressOf(panels) : 0;
        queue.arguments[count + 1] = linesOf(work);
        count = queue.passEpilogue(call, count + 2);
      }
      passOperands(queue, work, addressOf(work.out as HostMemory));
      queue.invoke(symbol, count, work.batch * work.m * work.n * work.k >= LONG_MATMUL);
    };
    const panels = isGemm && panelsOf(queue, symbol, work);
    if (panels) queue.withDerived(panels, multiply);
    else multiply();
  },
});
