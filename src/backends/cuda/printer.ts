// Prints the low IR as CUDA C. What the text calls and does not define is in native/preamble.cuh.

import type { HalfDType } from "../../base/dtype.js";
import { elementOf } from "../../codegen/low/expressions.js";
import type { Buffer, Pointer, Statement } from "../../codegen/low/ir.js";
import { halfOf } from "../../codegen/low/ir.js";
import type { SimtIntrinsic } from "../../codegen/low/simt-intrinsics.js";
import type { Combiner, ValueType } from "../../kernel/scalar-ops.js";
import { Definitions } from "../c-family/definitions.js";
import { type IntrinsicCall, Printer, type StatementOf } from "../c-family/printer.js";
import { type Dialect, TYPE_NAMES } from "../c-family/syntax.js";

const CUDA: Dialect = {
  qualifier: "INLINE",
  mathPrefix: "",
  bitCount: "__popc",
  infinity: "F32_INFINITY",
  nan: "F32_NAN",
  functions: { "max float32": "max_or_nan", "min float32": "min_or_nan" },
};

/** The combinations that the hardware does atomically, with the type that it knows them by. */
const NATIVE_ATOMICS: Partial<Record<`${Combiner} ${Buffer["dtype"]}`, readonly [name: string, type: string]>> = {
  "add float32": ["atomicAdd", "f32"],
  "add float64": ["atomicAdd", "f64"],
  "add int32": ["atomicAdd", "i32"],
  "add int64": ["atomicAdd", "u64"],
  "max int32": ["atomicMax", "i32"],
  "max int64": ["atomicMax", "i64"],
  "min int32": ["atomicMin", "i32"],
  "min int64": ["atomicMin", "i64"],
};

const GEOMETRY = { threadIndex: "threadIdx", blockSize: "blockDim", blockIndex: "blockIdx", gridSize: "gridDim" };

const IN_PART = { blockIndex: "part.block", gridSize: "part.blocks" };

const SHUFFLES = { shuffleFrom: "__shfl_sync", shuffleXor: "__shfl_xor_sync", shuffleUp: "__shfl_up_sync" };

export class CudaPrinter extends Printer {
  /** `isOfPart` says that blocks count within the `part` of their launch. */
  constructor(readonly isOfPart = false) {
    super(CUDA, new Definitions());
  }

  override statement(statement: Statement): string[] {
    switch (statement.kind) {
      case "barrier":
        return ["__syncthreads();"];
      case "fail":
        return [`fail(failure, first_site + ${statement.site}, ${this.converted(statement.witness)});`];
      case "allocate": {
        const { buffer, length, lanes } = statement;
        if (lanes) return [`Vectors<${TYPE_NAMES[buffer.dtype]}, ${lanes}, ${length / lanes}> ${buffer.name};`];
        return [`${buffer.space === "shared" ? "__shared__ " : ""}${super.statement(statement)}`];
      }
      default:
        return super.statement(statement);
    }
  }

  protected override loopHead(loop: StatementOf<"for">): string {
    return `${loop.unrolled ? "UNROLL " : ""}${super.loopHead(loop)}`;
  }

  protected override store(store: StatementOf<"store">): string {
    const { buffer, combiner } = store;
    if (!combiner) return super.store(store);
    const [target, value, half] = [`&${this.element(store)}`, this.operand(store.value), halfOf(buffer)];
    const native = NATIVE_ATOMICS[`${combiner} ${buffer.dtype}`];
    if (native) return `${native[0]}((${native[1]}*)${target}, (${native[1]})${value})`;
    if (half && combiner === "add") return `add_${half}(${target}, ${value})`;
    const type = elementOf(buffer) as ValueType;
    const combined = this.scalar.apply(combiner, type, [half ? this.decode(half, "old") : "old", value]);
    const update = `[&](${TYPE_NAMES[buffer.dtype]} old) { return ${half ? this.encode(half, combined) : combined}; }`;
    return `update_atomically(${target}, ${update})`;
  }

  protected intrinsic(call: IntrinsicCall): string {
    const intrinsic = call.intrinsic as SimtIntrinsic;
    const operands = call.operands.map((operand) => this.argument(operand));
    switch (intrinsic.name) {
      case "blockIndex":
      case "gridSize":
        return this.isOfPart ? IN_PART[intrinsic.name] : `${GEOMETRY[intrinsic.name]}.${intrinsic.axis}`;
      case "threadIndex":
      case "blockSize":
        return `${GEOMETRY[intrinsic.name]}.${intrinsic.axis}`;
      case "shuffleFrom":
      case "shuffleXor":
      case "shuffleUp":
        // The plus widens what is narrower than an int.
        return `${SHUFFLES[intrinsic.name]}(~0u, +${operands[0]}, ${operands[1]})`;
      case "blockAny":
        return `__syncthreads_or(${operands[0]})`;
      case "assume":
        return `__builtin_assume(${operands[0]})`;
      case "loadVector": {
        // The alignment is tested on the index, about which the compiler knows more than about an address.
        const places = (call.operands.slice(0, 2) as Pointer[]).flatMap(({ buffer, index }) => [
          this.name(buffer.name),
          this.converted(index),
        ]);
        return `load_vector(${[...places, ...operands.slice(2)].join(", ")})`;
      }
      case "addVector":
        return `add_vector_${(call.operands[0] as Pointer).buffer.dtype}<${intrinsic.lanes}>(${operands.join(", ")})`;
      case "storeVector": {
        const half = halfOf((call.operands[0] as Pointer).buffer);
        return `store_${half ?? "vector"}<${intrinsic.lanes}>(${operands.join(", ")})`;
      }
    }
  }

  protected decode(dtype: HalfDType, bits: string): string {
    return `from_${dtype}(${bits})`;
  }

  protected encode(dtype: HalfDType, value: string): string {
    return `to_${dtype}(${value})`;
  }

  protected override round(dtype: HalfDType, value: string): string {
    return `round_to_${dtype}(${value})`;
  }
}
