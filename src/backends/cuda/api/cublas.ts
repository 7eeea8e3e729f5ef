// cuBLAS's general matrix product, in its own terms: matrices are stored by columns.

import { type FloatDType, isFloat } from "../../../base/dtype.js";
import { InternalError } from "../../../base/errors.js";
import type { MatmulTypes } from "../../calls.js";
import { type Address, Binder, handleFrom } from "./binding.js";
import { type Card, type Component, loadComponent, WINDOWS } from "./libraries.js";

export const CUBLAS: Component = {
  title: "cuBLAS",
  fileName: (major) => (WINDOWS ? `cublas64_${major}.dll` : `libcublas.so.${major}`),
  companions: /^(libcublasLt\.so\.\d+|cublasLt64_\d+\.dll)$/,
  conda: "libcublas",
  pip: "nvidia-cublas",
};

export const DATA_TYPES: Record<FloatDType, number> = { float32: 0, float64: 1, float16: 2, bfloat16: 14 };
const DEFAULT_ALGORITHM = -1;
/** The default math mode, which brings no TF32 of its own, and partial sums that are never rounded to 16 bits. */
const FULL_PRECISION_REDUCTIONS = 16;

/** The type that products add up in, and the factors that scale them. */
interface Arithmetic {
  readonly computeType: number;
  readonly scaleType: number;
  readonly one: ArrayBufferView;
  readonly zero: ArrayBufferView;
}

const IN_FLOAT32 = {
  computeType: 68,
  scaleType: DATA_TYPES.float32,
  one: Float32Array.of(1),
  zero: Float32Array.of(0),
};
const IN_TF32 = { ...IN_FLOAT32, computeType: 77 };
const IN_FLOAT64 = {
  computeType: 70,
  scaleType: DATA_TYPES.float64,
  one: Float64Array.of(1),
  zero: Float64Array.of(0),
};

/** Both libraries are given a workspace of this size. With none, cuBLAS would allocate while a graph captures its work. */
export const WORKSPACE_BYTES = 2 ** 25;

export interface Operand {
  readonly address: Address;
  readonly transposed: boolean;
  /** The distance between the columns as stored: at least their length. */
  readonly leading: number;
  readonly batchStride: number;
}

/** `out[m, n] = a[m, k] @ b[k, n]` for each of a batch; `out` is dense. */
export interface Gemm extends MatmulTypes {
  readonly batch: number;
  readonly m: number;
  readonly n: number;
  readonly k: number;
  readonly a: Operand;
  readonly b: Operand;
  readonly out: Address;
  readonly allowsTf32: boolean;
}

export function arithmeticOf({ dtype, allowsTf32 }: Pick<Gemm, "dtype" | "allowsTf32">): Arithmetic {
  if (dtype === "float64") return IN_FLOAT64;
  return dtype === "float32" && allowsTf32 ? IN_TF32 : IN_FLOAT32;
}

/** Gives a function that queues matmuls on `stream`. The stream's context must be current, now and for each call. */
export function loadGemm(card: Card, stream: bigint, workspace: Address): (gemm: Gemm) => void {
  const library = loadComponent(CUBLAS, card);
  const binder = new Binder(library, library.func("str cublasGetStatusString(int)"));
  const handle = handleFrom((result) => binder.checked("cublasCreate_v2", "void *")(result));
  binder.checked("cublasSetStream_v2", "uint64, uint64")(handle, stream);
  binder.checked("cublasSetWorkspace_v2", "uint64, uint64, size_t")(handle, workspace, WORKSPACE_BYTES);
  binder.checked("cublasSetMathMode", "uint64, int")(handle, FULL_PRECISION_REDUCTIONS);

  const problem = "uint64, int, int, int64, int64, int64";
  const matrix = "uint64, int, int64";
  const matrices = `${matrix}, int64`;
  const single = binder.checked(
    "cublasGemmEx_64",
    `${problem}, void *, ${matrix}, ${matrix}, void *, ${matrix}, int, int`,
  );
  const batched = binder.checked(
    "cublasGemmStridedBatchedEx_64",
    `${problem}, void *, ${matrices}, ${matrices}, void *, ${matrices}, int64, int, int`,
  );

  return ({ dtype, outDtype, batch, m, n, k, a, b, out, allowsTf32 }) => {
    if (!isFloat(dtype) || !isFloat(outDtype)) throw new InternalError(`cuBLAS does not multiply ${dtype} matrices`);
    const [type, outType] = [DATA_TYPES[dtype], DATA_TYPES[outDtype]];
    const { computeType, one, zero } = arithmeticOf({ dtype, allowsTf32 });
    const inBatch = (value: number): number[] => (batch === 1 ? [] : [value]);
    (batch === 1 ? single : batched)(
      ...[handle, Number(a.transposed), Number(b.transposed), m, n, k],
      ...[one, a.address, type, a.leading, ...inBatch(a.batchStride)],
      ...[b.address, type, b.leading, ...inBatch(b.batchStride)],
      ...[zero, out, outType, m, ...inBatch(m * n)],
      ...[...inBatch(batch), computeType, DEFAULT_ALGORITHM],
    );
  };
}
