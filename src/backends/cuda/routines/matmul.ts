// Matmuls: GEMV and small GEMM by kernels of our own, and all others by cuBLAS, or by cuBLASLt with what they add.

import { memoized } from "../../../base/arrays.js";
import { bytesPerElement, type DType } from "../../../base/dtype.js";
import { OutOfMemoryError } from "../../../base/errors.js";
import type { Memory } from "../../../device/backend.js";
import { allowsTf32 } from "../../../device/precision.js";
import type { Addend, Epilogue, Routine, Signature } from "../../../device/routine.js";
import { TYPE_NAMES } from "../../c-family/syntax.js";
import { type Matmul, type Matrices, matmulOf } from "../../calls.js";
import { type Gemm, loadGemm, type Operand, WORKSPACE_BYTES } from "../api/cublas.js";
import { type FusedGemm, loadPlanner, type Plan } from "../api/cublas-lt.js";
import { addressOf, type DeviceMemory, type Gpu } from "../gpu.js";
import DENSE_COPY from "../native/dense-copy.cu.js";
import { gemmFile, isSmallGemm, smallGemm } from "./gemm.js";
import { gemv, MAX_ROWS } from "./gemv.js";
import { gridOf, type Library, THREADS, template } from "./library.js";

/** Reading `b` takes all the time then, which cuBLAS does no faster. A very deep one needs it to split the depth. */
const suitsGemv = ({ m, n, k }: Pick<Matmul, "m" | "n" | "k">): boolean => m <= 4 && (k <= 2 ** 13 || n >= 2 ** 11);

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

/** `gemm` with its `addends`, if those are at most a bias and a whole matrix. */
function withAddends(gemm: Gemm, addends: readonly Addend[]): FusedGemm | undefined {
  const { outDtype, batch, m, n } = gemm;
  const [bias, addend] = [m, m * n].map((wanted) => {
    const found = addends.find(({ dtype, length }) => dtype === outDtype && length === wanted);
    return found && addressOf(found.memory) + found.offset * bytesPerElement(outDtype);
  });
  const taken = [bias, addend].filter((address) => address !== undefined);
  return batch === 1 && n > 1 && taken.length === addends.length ? { ...gemm, bias, addend } : undefined;
}

/** Each GPU has one handle of each library. */
const gemms = new WeakMap<Gpu, (gemm: Gemm) => void>();
const planners = new WeakMap<Gpu, (gemm: FusedGemm) => Plan | undefined>();
const workspaces = new WeakMap<Gpu, DeviceMemory>();

function newWorkspace(gpu: Gpu): DeviceMemory {
  const workspace = gpu.allocate(WORKSPACE_BYTES);
  if (!workspace) throw new OutOfMemoryError(`the GPU is out of memory: cuBLAS needs ${WORKSPACE_BYTES} bytes`);
  return workspace;
}

function formOf({ dtype, outDtype, allowsTf32, batch, m, n, k, a, b }: Gemm): string {
  const layouts = [a, b].map(({ transposed, leading, batchStride }) => `${transposed} ${leading} ${batchStride}`);
  return `gemm ${dtype} ${outDtype} ${allowsTf32} ${batch} ${m} ${n} ${k} ${layouts}`;
}

class Matmuls {
  readonly #library: Library;

  constructor(library: Library) {
    this.#library = library;
  }

  multiply(work: Matmul, epilogue: Epilogue | undefined): void {
    const { outDtype, batch, m, n, k, out, rows } = work;
    if (k === 0) this.#library.gpu.zero(addressOf(out), batch * m * n * bytesPerElement(outDtype));
    else if (rows || suitsGemv(work)) gemv(this.#library, work);
    else if (isSmallGemm(work)) smallGemm(this.#library, work);
    else this.#multiplyWithCublas(work, epilogue);
  }

  /** A matrix stored by rows is its transpose stored by columns, so this asks for `outᵀ = bᵀ @ aᵀ`. */
  #multiplyWithCublas(work: Matmul, epilogue: Epilogue | undefined): void {
    const { dtype, outDtype, batch, m, n, k, out } = work;
    this.#withTranspose(work, work.a, m, k, (a, left) => {
      this.#withTranspose(work, work.b, k, n, (b, right) => {
        const gemm = {
          dtype,
          outDtype,
          batch,
          m: n,
          n: m,
          k,
          a: b,
          b: a,
          out: addressOf(out),
          allowsTf32: allowsTf32(),
        };
        if (epilogue?.addends && this.#tryFused(gemm, epilogue.addends, [left, right], out)) epilogue.isApplied = true;
        else this.#plain(gemm, [left, right], out);
      });
    });
  }

  #plain(gemm: Gemm, reads: readonly Memory[], out: Memory): void {
    const { gpu } = this.#library;
    const workspace = memoized(workspaces, gpu, newWorkspace);
    gpu.enter();
    const run = memoized(gemms, gpu, () => loadGemm(gpu, gpu.stream, workspace.address));
    const addresses = [gemm.a.address, gemm.b.address, gemm.out];
    this.#library.call(formOf(gemm), addresses, { reads, writes: [out, workspace] }, () => run(gemm));
  }

  /** Says whether cuBLASLt can add the `addends` to the product, and if so has it do both. */
  #tryFused(gemm: Gemm, addends: readonly Addend[], operands: readonly Memory[], out: Memory): boolean {
    const { gpu } = this.#library;
    const fused = withAddends(gemm, addends);
    gpu.enter();
    const plan = fused && memoized(planners, gpu, () => loadPlanner(gpu, gpu.stream))(fused);
    if (!plan) return false;
    const { bias = 0, addend = 0 } = fused;
    const reads = [...operands, ...addends.map(({ memory }) => memory)];
    const workspace = memoized(workspaces, gpu, newWorkspace);
    const addresses = [gemm.a.address, gemm.b.address, gemm.out, bias, addend];
    const form = `${formOf(gemm)}, adding ${bias > 0} ${addend > 0}`;
    this.#library.call(form, addresses, { reads, writes: [out, workspace] }, () => plan.run(fused, workspace.address));
    return true;
  }

  /** Calls `use` with the transpose of `matrices`, or of a dense copy if their strides are not for cuBLAS. */
  #withTranspose(
    work: Matmul,
    matrices: Matrices,
    rows: number,
    columns: number,
    use: (operand: Operand, memory: Memory) => void,
  ): void {
    const { dtype, batch } = work;
    const { memory, offset, batchStride, rowStride, columnStride } = matrices;
    const address = addressOf(memory) + offset * bytesPerElement(dtype);
    const direct = transposeOf(matrices, address, rows, columns);
    if (direct) {
      use(direct, memory);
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
      use(
        { address: addressOf(copy), transposed: false, leading: columns, batchStride: batchStride === 0 ? 0 : size },
        copy,
      );
    });
  }
}

/** A small GEMM whose sizes are known compiles beside the rest of the program. */
function prefetch(library: Library, { operands: [a], results: [out] }: Signature): void {
  const sizes = [...out.shape, a.shape[2]];
  if (!sizes.every((size): size is number => typeof size === "number" && size > 0)) return;
  const [batch, m, n, k] = sizes;
  if (!suitsGemv({ m, n, k }) && isSmallGemm({ batch, m, n, k })) library.prefetch(gemmFile(a.dtype, out.dtype));
}

export function matmul(signature: Signature, library: Library): Routine {
  const matmuls = new Matmuls(library);
  return {
    maxUncountedRows: MAX_ROWS,
    prepare: () => prefetch(library, signature),
    run: (call) => matmuls.multiply(matmulOf(call), call.epilogue),
  };
}
