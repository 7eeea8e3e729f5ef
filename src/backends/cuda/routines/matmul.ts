// Matmuls: GEMV and small GEMM by kernels of our own, and all others by cuBLAS.

import { memoized } from "../../../base/arrays.js";
import { bytesPerElement, type DType } from "../../../base/dtype.js";
import { allowsTf32 } from "../../../device/precision.js";
import type { Routine, Signature } from "../../../device/routine.js";
import { TYPE_NAMES } from "../../c-family/syntax.js";
import { type Matmul, type Matrices, matmulOf } from "../../calls.js";
import { type Gemm, loadGemm, type Operand } from "../api/cublas.js";
import { addressOf, type Gpu } from "../gpu.js";
import DENSE_COPY from "../native/dense-copy.cu.js";
import { isSmallGemm, smallGemm } from "./gemm.js";
import { gemv, MAX_ROWS } from "./gemv.js";
import { gridOf, type Library, THREADS, template } from "./library.js";

/** Reading `b` takes all the time then, which cuBLAS does no faster. A very deep one needs it to split the depth. */
const suitsGemv = ({ m, n, k }: Matmul): boolean => m <= 4 && (k <= 2 ** 13 || n >= 2 ** 11);

export const denseCopyFile = template(DENSE_COPY, (dtype: DType) => ({ ELEMENT: TYPE_NAMES[dtype] }));

/** The transpose of `matrices` as cuBLAS takes it, if it can: lines must be contiguous, and must not overlap. */
function transposeOf(matrices: Matrices, address: number, rows: number, columns: number): Operand | undefined {
  const { batchStride, rowStride, columnStride } = matrices;
  const stored = (transposed: boolean, lines: number, lineStride: number, length: number, stride: number) => {
    const leading = lines === 1 ? length : lineStride;
    return (stride === 1 || length === 1) && leading >= length
      ? { address, transposed, leading, batchStride }
      : undefined;
  };
  if (batchStride < 0) return undefined;
  return stored(false, rows, rowStride, columns, columnStride) ?? stored(true, columns, columnStride, rows, rowStride);
}

/** Each GPU has one handle of cuBLAS. */
const gemms = new WeakMap<Gpu, (gemm: Gemm) => void>();

class Matmuls {
  readonly #library: Library;

  constructor(library: Library) {
    this.#library = library;
  }

  multiply(work: Matmul): void {
    const { outDtype, batch, m, n, k, out, rows } = work;
    if (k === 0) this.#library.gpu.zero(addressOf(out), batch * m * n * bytesPerElement(outDtype));
    else if (rows || suitsGemv(work)) gemv(this.#library, work);
    else if (isSmallGemm(work)) smallGemm(this.#library, work);
    else this.#multiplyWithCublas(work);
  }

  /** A matrix stored by rows is its transpose stored by columns, so this asks for `outᵀ = bᵀ @ aᵀ`. */
  #multiplyWithCublas(work: Matmul): void {
    const { dtype, outDtype, batch, m, n, k, out } = work;
    const { gpu } = this.#library;
    this.#withTranspose(work, work.a, m, k, (a) => {
      this.#withTranspose(work, work.b, k, n, (b) => {
        this.#library.enqueue(() => {
          const { major } = gpu.afterLaunches();
          const gemm = memoized(gemms, gpu, () => loadGemm(major, gpu.stream));
          gemm({ dtype, outDtype, batch, m: n, n: m, k, a: b, b: a, out: addressOf(out), allowsTf32: allowsTf32() });
        });
      });
    });
  }

  /** Calls `use` with the transpose of `matrices`, or of a dense copy if their strides are not for cuBLAS. */
  #withTranspose(
    work: Matmul,
    matrices: Matrices,
    rows: number,
    columns: number,
    use: (operand: Operand) => void,
  ): void {
    const { dtype, batch } = work;
    const { memory, offset, batchStride, rowStride, columnStride } = matrices;
    const address = addressOf(memory) + offset * bytesPerElement(dtype);
    const direct = transposeOf(matrices, address, rows, columns);
    if (direct) {
      use(direct);
      return;
    }
    const size = rows * columns;
    const count = batchStride === 0 ? size : batch * size;
    this.#library.withScratch(count * bytesPerElement(dtype), (copy) => {
      const values = [address, batchStride, rowStride, columnStride, addressOf(copy), count, rows, columns];
      this.#library.launch(denseCopyFile(dtype), "dense_copy", gridOf(count / THREADS), values, {
        reads: [memory],
        writes: [copy],
      });
      use({ address: addressOf(copy), transposed: false, leading: columns, batchStride: batchStride === 0 ? 0 : size });
    });
  }
}

export function matmul(_: Signature, library: Library): Routine {
  const matmuls = new Matmuls(library);
  return { maxUncountedRows: MAX_ROWS, run: (call) => matmuls.multiply(matmulOf(call)) };
}
