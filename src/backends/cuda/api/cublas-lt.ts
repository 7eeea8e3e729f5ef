// cuBLASLt's matrix product, which can add a bias and a matrix before it stores its result.
// Its activations are not used: some of its kernels' ReLU turns NaN into 0, and its GELU is an approximation.

import { BoundedMap } from "../../../base/bounded-map.js";
import type { DType, FloatDType } from "../../../base/dtype.js";
import { type Address, Binder, handleFrom, intFrom } from "./binding.js";
import { arithmeticOf, CUBLAS, DATA_TYPES, type Gemm, type Operand, WORKSPACE_BYTES } from "./cublas.js";
import { type Card, type Component, loadComponent, WINDOWS } from "./libraries.js";

const CUBLAS_LT: Component = {
  ...CUBLAS,
  title: "cuBLASLt",
  fileName: (major) => (WINDOWS ? `cublasLt64_${major}.dll` : `libcublasLt.so.${major}`),
};

/** The attributes of an operation, and those of a preference. */
const [TRANSPOSE_A, TRANSPOSE_B, EPILOGUE, BIAS_POINTER] = [3, 4, 7, 8];
const [MAX_WORKSPACE_BYTES, REDUCTION_SCHEMES, ALIGNMENTS] = [1, 3, [5, 6, 7, 8]];
const [PLAIN_EPILOGUE, BIAS_EPILOGUE] = [1, 4];
/** Partial sums are never rounded to 16 bits. */
const REDUCES_IN_COMPUTE_TYPE = 2;
/** Of a `cublasLtMatmulHeuristicResult_t`, which starts with its algorithm. */
const [RESULT_WORDS, WORKSPACE_WORD] = [12, 8];
/** More than any version's descriptors take. They live in our memory, and so need no destructor. */
const DESCRIPTOR_BYTES = 1024;

const ALIGNMENT = 16;
const REMEMBERED_PLANS = 512;

/** `out = a @ b + bias + addend`, with no batch. `bias` has an element for each row, and `addend` is like `out`. */
export interface FusedGemm extends Omit<Gemm, "batch"> {
  readonly bias: Address | undefined;
  readonly addend: Address | undefined;
}

/** An algorithm for the products that differ only in their addresses. */
export interface Plan {
  /** Only queues work, so a graph can record it. */
  run(gemm: FusedGemm, workspace: Address): void;
}

function keyOf({ dtype, outDtype, allowsTf32, m, n, k, a, b, bias, addend }: FusedGemm): string {
  const layouts = `${a.transposed} ${a.leading} ${b.transposed} ${b.leading}`;
  return `${dtype} ${outDtype} ${allowsTf32} ${m} ${n} ${k} ${layouts} ${bias === undefined} ${addend === undefined}`;
}

/** Gives a function that finds a product's plan, if there is one. The stream's context must be current for each call. */
export function loadPlanner(card: Card, stream: bigint): (gemm: FusedGemm) => Plan | undefined {
  const library = loadComponent(CUBLAS_LT, card);
  const binder = new Binder(library, library.func("str cublasLtGetStatusString(int)"));
  const handle = handleFrom((result) => binder.checked("cublasLtCreate", "void *")(result));
  const initializer = (kind: string, parameters: string) => {
    const initialize = binder.checked(`cublasLt${kind}Init_internal`, `void *, size_t${parameters}`);
    return (...values: number[]): Uint8Array => {
      const descriptor = new Uint8Array(DESCRIPTOR_BYTES);
      initialize(descriptor, DESCRIPTOR_BYTES, ...values);
      return descriptor;
    };
  };
  const setter = (kind: string) => {
    const set = binder.checked(`cublasLt${kind}SetAttribute`, "void *, int, void *, size_t");
    return (descriptor: Uint8Array, attribute: number, value: number | bigint): void => {
      const stored = typeof value === "bigint" ? BigUint64Array.of(value) : Int32Array.of(value);
      set(descriptor, attribute, stored, stored.byteLength);
    };
  };
  const newOperation = initializer("MatmulDesc", ", int, int");
  const newLayout = initializer("MatrixLayout", ", int, uint64, uint64, int64");
  const [setOperation, setPreference] = [setter("MatmulDesc"), setter("MatmulPreference")];
  const search = binder.unchecked(
    "cublasLtMatmulAlgoGetHeuristic",
    `uint64, ${"void *, ".repeat(6)}int, void *, void *`,
  );
  const scaled = "void *, uint64, void *, uint64, void *";
  const multiply = binder.checked(
    "cublasLtMatmul",
    `uint64, void *, ${scaled}, ${scaled}, void *, uint64, size_t, uint64`,
  );

  const preference = initializer("MatmulPreference", "")();
  setPreference(preference, MAX_WORKSPACE_BYTES, BigInt(WORKSPACE_BYTES));
  setPreference(preference, REDUCTION_SCHEMES, REDUCES_IN_COMPUTE_TYPE);
  for (const attribute of ALIGNMENTS) setPreference(preference, attribute, ALIGNMENT);

  function plan(gemm: FusedGemm): Plan | null {
    const { dtype, outDtype, m, n, k, a, b, bias } = gemm;
    const { computeType, scaleType, one, zero } = arithmeticOf(gemm);
    const operation = newOperation(computeType, scaleType);
    setOperation(operation, TRANSPOSE_A, Number(a.transposed));
    setOperation(operation, TRANSPOSE_B, Number(b.transposed));
    setOperation(operation, EPILOGUE, bias === undefined ? PLAIN_EPILOGUE : BIAS_EPILOGUE);
    // The search takes the alignment of all later biases from this.
    if (bias !== undefined) setOperation(operation, BIAS_POINTER, BigInt(ALIGNMENT));
    const layoutOf = (
      type: DType,
      { transposed, leading }: Pick<Operand, "transposed" | "leading">,
      ...shape: number[]
    ) => newLayout(DATA_TYPES[type as FloatDType], ...(transposed ? shape.reverse() : shape), leading);
    const [left, right] = [layoutOf(dtype, a, m, k), layoutOf(dtype, b, k, n)];
    const out = layoutOf(outDtype, { transposed: false, leading: m }, m, n);

    const found = new BigUint64Array(RESULT_WORDS);
    // It finds none for a product that it does not support, which is no error.
    if (intFrom((count) => search(handle, operation, left, right, out, out, preference, 1, found, count)) === 0)
      return null;
    const workspaceBytes = Number(found[WORKSPACE_WORD]);
    return {
      run(work, workspace) {
        if (work.bias !== undefined) setOperation(operation, BIAS_POINTER, BigInt(work.bias));
        multiply(
          ...[handle, operation, one, work.a.address, left, work.b.address, right],
          ...[work.addend === undefined ? zero : one, work.addend ?? work.out, out, work.out, out],
          ...[found, workspace, workspaceBytes, stream],
        );
      },
    };
  }

  const plans = new BoundedMap<string, Plan | null>(REMEMBERED_PLANS);
  return (gemm) => {
    const { a, b, out, bias = 0, addend = 0 } = gemm;
    if ([a.address, b.address, out, bias, addend].some((address) => address % ALIGNMENT !== 0)) return undefined;
    const key = keyOf(gemm);
    const known = plans.get(key);
    return (known === undefined ? plans.set(key, plan(gemm)) : known) ?? undefined;
  };
}
