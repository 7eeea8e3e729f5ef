// Spells the low IR's intrinsics for CPUs.

import type { Expression, Pointer } from "../../../codegen/low/ir.js";
import type { SimdIntrinsic } from "../../../codegen/low/simd-intrinsics.js";
import type { IntrinsicCall } from "../../c-family/printer.js";
import { TYPE_NAMES } from "../../c-family/syntax.js";
import STORE_POSITIONS_H from "../native/store-positions.h.js";
import { loadEach, stream } from "../simd/memory.js";
import { limit, multiplyLowWords, scale } from "../simd/operations.js";
import { countBelow, permute, transpose } from "../simd/permutations.js";
import { bytesOf, laneOf } from "../simd/vectors.js";
import type { CPrinter } from "./printer.js";

/** Stands for the name of a kernel's function, which comes from a hash of the rest of its text. */
export const OWN_NAME = "@kernel";

export function printIntrinsic(printer: CPrinter, call: IntrinsicCall): string {
  const intrinsic = call.intrinsic as SimdIntrinsic;
  const operands = call.operands.map((operand) => printer.argument(operand));
  const [a, b, c] = operands;
  // Each is asked for only where the first operand is a value, or a pointer.
  const type = () => (call.operands[0] as Expression).type;
  const dtype = () => (call.operands[0] as Pointer).buffer.dtype;
  const vectors = () => [printer.vectors(type()), laneOf(type().element)] as const;
  const elementBytes = () => bytesOf(TYPE_NAMES[dtype()]);

  switch (intrinsic.name) {
    case "any":
      return printer.vectors(type()).any(a);
    case "atLeast":
    case "atMost":
      return limit(...vectors(), intrinsic.name === "atLeast" ? "max" : "min", operands);
    case "multiplyLowWords":
      return multiplyLowWords(printer.vectors(type()), operands);
    case "scale":
      return scale(...vectors(), operands);
    case "permute":
      return permute(...vectors(), operands);
    case "prefetch":
      return `__builtin_prefetch(${a}, 0, ${intrinsic.isNear ? 3 : 2})`;
    case "untilAligned":
      return `(i32)(-(u64)${a} / ${elementBytes()} % ${intrinsic.length})`;
    case "stream":
      return stream(printer.vectors((call.operands[1] as Expression).type), dtype(), a, b, c);
    case "streamFence":
      return '__asm__ volatile("sfence" ::: "memory")';
    case "loadEach":
      return loadEach(printer.vectors((call as Expression).type), dtype(), a, b);
    case "countBelow": {
      const lanes = printer.target.vectorBytes / bytesOf(laneOf(dtype()));
      return countBelow(printer.vectors({ lanes }), dtype(), intrinsic.orEqual, operands);
    }
    case "storePositions":
      return `${printer.definitions.define("store_positions", () => STORE_POSITIONS_H)}(${a}, ${b}, ${c})`;
    case "transpose":
      return transpose(printer.vectors({ lanes: intrinsic.side }), elementBytes(), operands);
    case "unlikely":
      return `__builtin_expect(${a}, 0)`;
    case "launchSteps":
      return "_call->steps";
    case "streamedBytes":
      return "_call->streamed_bytes";
    case "runTask":
      return `${OWN_NAME}_${intrinsic.task}(_call, 0, ${a}, _call->scratch)`;
    case "distribute": {
      const grain = intrinsic.evenly ? `even_share(_call, ${a}, ${b})` : intrinsic.grain;
      return `distribute(_call, ${OWN_NAME}_${intrinsic.task}, _call, ${a}, ${grain}, ${b})`;
    }
  }
}
